"""Records one run of `opprof try`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

from opprof.analysis.advice import Setting
from opprof.analysis.profile import Profile
from opprof.instrument.options import Options
from opprof.session.launched import LaunchedSession
from opprof.target.launch.contained import ContainedProgram

_TICK_S = 0.5


class TrialRun(NamedTuple):
    profile: Profile
    exit_code: int | None  # None, like the next, if the program was stopped
    elapsed_ns: int | None  # from its launch to its exit
    last_output: str


def run_once(
    command: Sequence[str], setting: Setting, duration_s: float | None, on_tick: Callable[[], None]
) -> TrialRun:
    """Runs the command to its end, or for the duration. None of its processes is left."""
    session = LaunchedSession(
        ContainedProgram, command, Options(), duration_s=duration_s, variables=setting
    )
    with contextlib.closing(session.child) as program:
        session.start()
        with contextlib.closing(session):
            while not session.wait_until_counted(_TICK_S):
                on_tick()
        ending = program.exit_code, program.elapsed_ns, program.last_output()
    return TrialRun(session.latest.profile(), *ending)

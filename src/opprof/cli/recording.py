"""Runs a session without the screen, for `record` and for `top` with no terminal."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from opprof.analysis.profile import Profile
from opprof.cli.console import FAILURE, say
from opprof.errors import OpprofError
from opprof.formats import text
from opprof.formats.output_file import is_page_name
from opprof.instrument.options import Options
from opprof.session.attached import AttachedSession
from opprof.session.launched import LaunchedSession
from opprof.session.session import Session
from opprof.session.sinks.snapshot_file import SnapshotFile
from opprof.target.launch.command import runnable
from opprof.target.launch.foreground import ForegroundProgram

_WAITING_PERIOD_S = 0.2
_DETACHING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True)
class Plan:
    """What to record, and where to write it."""

    options: Options
    sinks: Sequence[SnapshotFile]
    duration_s: float | None = None
    on_start: Callable[[Session], object] = lambda session: None

    def exit_status(self, status: int) -> int:
        """Prints what went wrong with the closed sinks, and returns opprof's exit status."""
        for sink in self.sinks:
            say(*sink.messages)
        return status or (FAILURE if any(sink.error for sink in self.sinks) else 0)


def sinks_for(output: str | None, target: Sequence[str] | int) -> list[SnapshotFile]:
    """Reserves the output for a command or a pid. A command that cannot run is reported first."""
    if output is not None and is_page_name(output):
        raise OpprofError(
            f"{output} would hold a snapshot, not a page. Use `-o run.opprof`, and then "
            "`opprof report run.opprof --format html > report.html`."
        )
    if not isinstance(target, int):
        runnable(target)
        target = os.getpid()
    return [] if output is None else [SnapshotFile(output, job_pid=target)]


def record_command(command: Sequence[str], plan: Plan) -> tuple[Profile, int]:
    """Runs a command on opprof's own streams. Returns its profile and opprof's exit status."""
    session = LaunchedSession(
        ForegroundProgram, command, plan.options, sinks=plan.sinks, duration_s=plan.duration_s
    )
    with contextlib.closing(session.child):
        session.tell_of_hangs(say)
        session.start()
        plan.on_start(session)
        return_code = session.child.wait()
        session.close()
        return session.latest.profile(), plan.exit_status(return_code)


def record_process(pid: int, plan: Plan) -> tuple[Profile, int]:
    """Attaches until the job ends, the duration is over or a signal comes. Returns the same."""
    session = AttachedSession(pid, plan.options, sinks=plan.sinks, on_slow_answer=say)
    session.tell_of_hangs(say)
    session.start()
    plan.on_start(session)
    with _collecting_signals() as signals, contextlib.closing(session):
        session.wait_for_descendants(lambda: bool(signals))
        duration_s = math.inf if plan.duration_s is None else plan.duration_s
        deadline = time.monotonic() + plan.options.warmup_s + duration_s
        others = session.descendant_count
        under = f" and {text.plural(others, 'process', 'es')} under it" if others else ""
        say(f"attached to process {pid}{under}. Ctrl-C detaches.")
        while not signals and (left_s := deadline - time.monotonic()) > 0:
            if session.wait_until_counted(min(left_s, _WAITING_PERIOD_S)):
                break
    return session.latest.profile(), plan.exit_status(0)


@contextlib.contextmanager
def _collecting_signals() -> Iterator[list[int]]:
    received: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in _DETACHING_SIGNALS
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

"""The small programs that `opprof doctor` tries things with, and what it finds."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from opprof.analysis.profile import Profile
from opprof.instrument.options import Options
from opprof.session.launched import Plan, Session

_LONGEST_PROBE_S = 120


State = Literal["ok", "FAIL", "warn", "-"]


class Finding(NamedTuple):
    state: State
    subject: str
    detail: str


class Probe(subprocess.Popen[str]):
    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str] | None = None
    ) -> None:
        pipe = subprocess.PIPE
        super().__init__(
            command,
            env=environment,
            cwd="/",  # a adapters/torch/__init__.py in the working folder is not the framework
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            errors="backslashreplace",
        )


def launch(code: str, *, gpu: bool = True) -> tuple[Profile, str]:
    """The profile of a small program, and its last words if it failed."""
    session = Session(Plan([sys.executable, "-c", code], Options(gpu=gpu)), Probe)
    try:
        _, errors = session.program.communicate(timeout=_LONGEST_PROBE_S)
    except subprocess.TimeoutExpired:
        session.program.kill()
        errors = f"{session.program.communicate()[1]}\nit took over {_LONGEST_PROBE_S} s"
    session.finish(status := session.program.returncode)
    last_words = (errors.strip().splitlines() or [f"exit status {status}"])[-1]
    return session.profile(), last_words if status else ""

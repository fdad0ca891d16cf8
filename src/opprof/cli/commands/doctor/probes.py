"""The small programs that `opprof doctor` tries things with, and what it finds."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from opprof.analysis.profile import Profile
from opprof.instrument.options import Options
from opprof.session.launched import LaunchedSession

_PROBE_TIMEOUT_S = 120


State = Literal["ok", "FAIL", "warn", "-"]


class Check(NamedTuple):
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
            cwd="/",  # a torch.py in the working folder is not the framework
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            errors="backslashreplace",
        )

    @property
    def has_ended(self) -> bool:
        return self.returncode is not None

    @property
    def exit_code(self) -> int | None:
        return self.returncode


def launch(code: str, *, gpu: bool = True) -> tuple[Profile, str]:
    """Records a small program. Returns its profile, and its last line of errors if it failed."""
    session = LaunchedSession(Probe, [sys.executable, "-c", code], Options(gpu=gpu))
    session.start()
    try:
        _, errors = session.child.communicate(timeout=_PROBE_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        session.child.kill()
        errors = f"{session.child.communicate()[1]}\nit took over {_PROBE_TIMEOUT_S} s"
    session.close()
    status = session.child.returncode
    last_line = (errors.strip().splitlines() or [f"exit status {status}"])[-1]
    return session.latest.profile(), last_line if status else ""

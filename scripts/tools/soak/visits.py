"""The ways in which a viewer comes and goes."""

import contextlib
import random
import signal
import time
from collections.abc import Callable
from pathlib import Path

import psutil

import opprof
from tools.soak.subject import HarmError, Subject
from tools.soak.viewer import Viewer


class Visit:
    """One `opprof record --pid`."""

    usual_s = 0.5  # from its start to "attached", as last seen

    def __init__(self, subject: Subject, snapshot: Path, chance: random.Random) -> None:
        self._subject, self._snapshot, self._chance = subject, snapshot, chance
        self._began = time.monotonic()
        record = ["record", "-o", str(snapshot), "--pid", str(subject.pid)]
        self.viewer = Viewer([*record, *chance.choice([[], ["--nested"]])])

    def leaves(self) -> None:
        while "attached to" not in (line := self.viewer.stderr.readline()):
            if "waiting for" not in line:
                raise HarmError(f"attaching to {self._subject.name} failed: {line}")
        if self._subject.name != "importing":
            Visit.usual_s = time.monotonic() - self._began
        self._subject.check()
        self._subject.check()
        self.viewer.send_signal(signal.SIGINT)
        status, said = self.viewer.wait(), self.viewer.stderr.read()
        if status:
            raise HarmError(f"the viewer of {self._subject.name} failed: {said}")
        uses_torch = self._subject.name in ("matmul", "importing")
        if uses_torch and "aten::relu" not in opprof.load(self._snapshot).ops:
            raise HarmError(f"no op of {self._subject.name} was recorded: {said}")

    def is_killed(self) -> None:
        self._pause()
        self.viewer.kill()

    def is_interrupted(self) -> None:
        self._pause()
        self.viewer.send_signal(signal.SIGINT)

    def is_stopped_then_killed(self) -> None:
        self._pause()
        self.viewer.send_signal(signal.SIGSTOP)
        self._subject.check()
        self.viewer.kill()

    def is_killed_with_its_helper(self) -> None:
        """At the worst moment: while the helper has the program's main thread in hand."""
        deadline = time.monotonic() + 2 * Visit.usual_s + 1
        while not (tracer := self._subject.tracer) and time.monotonic() < deadline:
            time.sleep(0.0001)
        with contextlib.suppress(psutil.Error):
            if tracer and (helper := psutil.Process(tracer)).ppid() == self.viewer.pid:
                time.sleep(self._chance.uniform(0, 0.002))
                helper.kill()
        self.viewer.kill()

    def _pause(self) -> None:
        time.sleep(self._chance.uniform(0.1, 1.2) * Visit.usual_s)


Way = Callable[[Visit], None]
WAYS: tuple[Way, ...] = (
    Visit.leaves,
    Visit.is_killed,
    Visit.leaves,
    Visit.is_killed_with_its_helper,
    Visit.is_interrupted,
    Visit.leaves,
    Visit.is_stopped_then_killed,
)

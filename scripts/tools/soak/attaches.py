"""One attach, and the ways in which it can end."""

import contextlib
import random
import signal
import time
from collections.abc import Callable
from pathlib import Path

import psutil

import opprof
from tools.soak.target import HarmError, Target
from tools.soak.viewer import Viewer


class Attach:
    """One `opprof record --pid`."""

    usual_s = 0.5  # how long the latest attach took

    def __init__(self, target: Target, snapshot: Path, generator: random.Random) -> None:
        self._target, self._snapshot, self._generator = target, snapshot, generator
        self._began = time.monotonic()
        record = ["record", "-o", str(snapshot), "--pid", str(target.pid)]
        self.viewer = Viewer([*record, *generator.choice([[], ["--nested"]])])

    def detaches(self) -> None:
        while "attached to" not in (line := self.viewer.stderr.readline()):
            if "waiting for" not in line:
                raise HarmError(f"attaching to {self._target.name} failed: {line}")
        if self._target.name != "importing":
            Attach.usual_s = time.monotonic() - self._began
        self._target.check()
        self._target.check()
        self.viewer.send_signal(signal.SIGINT)
        status, said = self.viewer.wait(), self.viewer.stderr.read()
        if status:
            raise HarmError(f"the viewer of {self._target.name} failed: {said}")
        uses_torch = self._target.name in ("matmul", "importing")
        if uses_torch and "aten::relu" not in opprof.load(self._snapshot).ops:
            raise HarmError(f"no op of {self._target.name} was recorded: {said}")

    def is_killed(self) -> None:
        self._pause()
        self.viewer.kill()

    def is_interrupted(self) -> None:
        self._pause()
        self.viewer.send_signal(signal.SIGINT)

    def is_stopped_then_killed(self) -> None:
        self._pause()
        self.viewer.send_signal(signal.SIGSTOP)
        self._target.check()
        self.viewer.kill()

    def is_killed_with_its_helper(self) -> None:
        """Kills both at the worst moment, while the helper is tracing the main thread."""
        deadline = time.monotonic() + 2 * Attach.usual_s + 1
        while not (tracer := self._target.tracer) and time.monotonic() < deadline:
            time.sleep(0.0001)
        with contextlib.suppress(psutil.Error):
            if tracer and (helper := psutil.Process(tracer)).ppid() == self.viewer.pid:
                time.sleep(self._generator.uniform(0, 0.002))
                helper.kill()
        self.viewer.kill()

    def _pause(self) -> None:
        time.sleep(self._generator.uniform(0.1, 1.2) * Attach.usual_s)


Ending = Callable[[Attach], None]
ENDINGS: tuple[Ending, ...] = (
    Attach.detaches,
    Attach.is_killed,
    Attach.detaches,
    Attach.is_killed_with_its_helper,
    Attach.is_interrupted,
    Attach.detaches,
    Attach.is_stopped_then_killed,
)

"""Starts the program, under opprof or not, and talks to it."""

import contextlib
import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from gpu_checks.program import PATIENCE_S

OPPROF = (sys.executable, "-m", "opprof")


class Running:
    def __init__(self, process: subprocess.Popen[bytes], requests: int, answers: int) -> None:
        self.process, self._requests, self._answers = process, requests, answers

    def ask(self, name: str) -> Any:  # noqa: ANN401
        os.write(self._requests, f"{name}\n".encode())
        for _ in range(PATIENCE_S):
            if select.select([self._answers], [], [], 1)[0]:
                return json.loads(os.read(self._answers, 1 << 16))
            if self.process.poll() is not None:
                raise RuntimeError(f"the program ended with {self.process.returncode} in {name}")
        raise RuntimeError(f"the program hangs in {name}")


@contextlib.contextmanager
def running(
    backend: str, prefix: Sequence[object] = (), terminal: int | None = None
) -> Iterator[Running]:
    """On leaving, the program ends in good order. On a terminal, its screen is killed instead."""
    with tempfile.TemporaryDirectory() as folder:
        pipes = [Path(folder, name) for name in ("requests", "answers")]
        for pipe in pipes:
            os.mkfifo(pipe)
        requests, answers = (os.open(pipe, os.O_RDWR) for pipe in pipes)
        command = [*prefix, sys.executable, "-m", "gpu_checks.program", backend, *pipes]
        process = subprocess.Popen(
            list(map(str, command)),
            stdin=terminal or subprocess.DEVNULL,
            stdout=terminal,
            stderr=terminal,
            start_new_session=True,
            preexec_fn=None if terminal is None else _take_the_terminal,
        )
        try:
            try:
                program = Running(process, requests, answers)
                program.ask("ops")
                yield program
            finally:
                os.close(requests)
            if terminal is None and (status := process.wait(PATIENCE_S)):
                raise RuntimeError(f"the program ended with status {status}")
        finally:
            os.close(answers)
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def _take_the_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


@contextlib.contextmanager
def attached(program: Running, snapshot: Path) -> Iterator[None]:
    snapshot.unlink(missing_ok=True)  # a run that records nothing would leave the last one's
    command = [*OPPROF, "record", "-o", str(snapshot), "--pid", str(program.process.pid)]
    with tempfile.NamedTemporaryFile() as log:
        viewer, deadline = subprocess.Popen(command, stderr=log), time.monotonic() + PATIENCE_S
        try:
            while "attached to process" not in (said := Path(log.name).read_text()):
                if viewer.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"opprof did not attach: {said}")
                time.sleep(0.05)
            yield
            viewer.send_signal(signal.SIGINT)
            viewer.wait(PATIENCE_S)
        finally:
            viewer.kill()
            viewer.wait()
            print(Path(log.name).read_text(), end="", file=sys.stderr)


def recording(snapshot: Path) -> tuple[object, ...]:
    snapshot.unlink(missing_ok=True)
    return *OPPROF, "record", "-o", snapshot, "--"

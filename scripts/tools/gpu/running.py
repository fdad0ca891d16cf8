"""Starts the program, under opprof or not, and talks to it."""

import contextlib
import fcntl
import itertools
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
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import psutil

import opprof
from tools.gpu.stacks import describe_threads

OPPROF = (sys.executable, "-m", "opprof")


class HangError(Exception):
    pass


@dataclass
class Running:
    process: subprocess.Popen[bytes]  # the program, or the opprof that launched it
    log: Path
    timeout_s: float
    requests: int
    answers: int

    def ask(self, name: str, timeout_scale: float = 1) -> Any:  # noqa: ANN401
        os.write(self.requests, f"{name}\n".encode())
        deadline = time.monotonic() + self.timeout_s * timeout_scale
        while time.monotonic() < deadline:
            if select.select([self.answers], [], [], 0.2)[0]:
                return json.loads(os.read(self.answers, 1 << 16))
            if self.process.poll() is not None:
                last_line = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise RuntimeError(f"status {self.process.returncode} in {name}: {last_line}")
        self.give_up(name)

    def give_up(self, where: str) -> NoReturn:
        """Saves the native stacks, and has the program write its Python ones to its log."""
        for process in self.process_tree():
            with contextlib.suppress(psutil.Error):
                if process.cmdline()[1:3] == ["-m", "tools.gpu.program"]:
                    self.log.with_suffix(".stacks").write_text(describe_threads(process.pid))
                    process.send_signal(signal.SIGUSR1)
                    time.sleep(0.3)
        raise HangError(f"the program hangs in {where}")

    def process_tree(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            if self.process.poll() is None:
                first = psutil.Process(self.process.pid)
                return [first, *first.children(recursive=True)]
        return []


@dataclass
class Harness:
    """What one check works with. Its folder is kept if it fails."""

    framework: str
    folder: Path
    timeout_s: float
    _numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def profile(self, name: str = "recorded") -> opprof.Profile:
        return opprof.load(self.folder / f"{name}.opprof")

    def recorder(self, *flags: str, name: str = "recorded") -> tuple[str, ...]:
        return *OPPROF, "record", *flags, "-o", str(self.folder / f"{name}.opprof"), "--"

    @contextlib.contextmanager
    def running(
        self, prefix: Sequence[str] = (), terminal: int | None = None, framework: str = ""
    ) -> Iterator[Running]:
        """Runs the program for the length of the block. On a terminal, it is killed at the end."""
        log = self.folder / f"program{next(self._numbers)}.log"
        with tempfile.TemporaryDirectory() as folder, log.open("ab") as output:
            pipes = [Path(folder, name) for name in ("requests", "answers")]
            for pipe in pipes:
                os.mkfifo(pipe)
            requests, answers = (os.open(pipe, os.O_RDWR) for pipe in pipes)
            command = [*prefix, sys.executable, "-m", "tools.gpu.program"]
            process = subprocess.Popen(
                list(map(str, [*command, framework or self.framework, *pipes, log])),
                stdin=terminal or subprocess.DEVNULL,
                stdout=terminal or output,
                stderr=terminal or output,
                cwd=self.folder,
                start_new_session=True,
                preexec_fn=None if terminal is None else _take_the_terminal,
            )
            program = Running(process, log, self.timeout_s, requests, answers)
            try:
                program.ask("start")
                yield program
                if terminal is None:
                    _end(program)
            finally:
                _kill(program)
                os.close(requests)
                os.close(answers)

    @contextlib.contextmanager
    def attached(self, program: Running, name: str = "recorded") -> Iterator[None]:
        command = [*self.recorder(name=name)[:-1], "--pid", str(program.process.pid)]
        log, deadline = self.folder / f"{name}.log", time.monotonic() + self.timeout_s
        with log.open("wb") as output:
            viewer = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=output)
        try:
            while "attached to process" not in (said := log.read_text()):
                if viewer.poll() is not None:
                    raise RuntimeError(f"opprof did not attach: {said}")
                if time.monotonic() > deadline:
                    program.give_up("the attach")
                time.sleep(0.05)
            yield
            viewer.send_signal(signal.SIGINT)
            viewer.wait(self.timeout_s)
        except subprocess.TimeoutExpired:
            program.give_up("the detach")
        finally:
            viewer.kill()
            viewer.wait()


def _end(program: Running) -> None:
    os.write(program.requests, b"end\n")
    try:
        status = program.process.wait(program.timeout_s)
    except subprocess.TimeoutExpired:
        program.give_up("its exit")
    if status:
        raise RuntimeError(f"the program ended with status {status}")


def _kill(program: Running) -> None:
    """Kills the program, and gives its recorder a moment to save before killing that too."""
    others = program.process_tree()[1:]
    for process in others:
        with contextlib.suppress(psutil.Error):
            process.kill()
    if others:
        with contextlib.suppress(subprocess.TimeoutExpired):
            program.process.wait(3)
    program.process.kill()
    program.process.wait()


def _take_the_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)

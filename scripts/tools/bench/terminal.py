"""Runs opprof on a real terminal, and counts the CPU time of all that it starts."""

import contextlib
import ctypes
import fcntl
import os
import signal
import struct
import sys
import termios
import threading
import time
from collections.abc import Iterator, Sequence

import psutil

from opprof import procfs

COLUMNS, LINES = 200, 50
_PTRACE_DETACH, _PTRACE_SEIZE, _PTRACE_INTERRUPT = 17, 0x4206, 0x4207
_ANY_THREAD = 0x40000000


class Terminal:
    """Stores output with its arrival times. Emulating it at once would hold up the viewer."""

    def __init__(self) -> None:
        self._descriptor, self._other_end = os.openpty()
        size = struct.pack("HHHH", LINES, COLUMNS, 0, 0)
        fcntl.ioctl(self._other_end, termios.TIOCSWINSZ, size)
        self.chunks: list[tuple[float, bytes]] = []
        threading.Thread(target=self._drain, daemon=True).start()

    def press(self, key: bytes) -> float:
        pressed_s = time.monotonic()
        os.write(self._descriptor, key)
        return pressed_s

    @contextlib.contextmanager
    def running(
        self, command: Sequence[str], pass_fds: Sequence[int] = ()
    ) -> Iterator[psutil.Popen]:
        """Runs a command, and kills it and its descendants at the end of the block."""
        process = psutil.Popen(
            ["setsid", "--ctty", "env", "TERM=xterm-256color", *command],
            stdin=self._other_end,
            stdout=self._other_end,
            stderr=self._other_end,
            pass_fds=pass_fds,
        )
        os.close(self._other_end)
        try:
            yield process
        finally:
            for each in (*process.children(recursive=True), process):
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.send_signal(signal.SIGKILL)
            process.wait()

    def _drain(self) -> None:
        with contextlib.suppress(OSError):
            while chunk := os.read(self._descriptor, 1 << 16):
                self.chunks.append((time.monotonic(), chunk))
        os.close(self._descriptor)


def opprof_command(*arguments: str) -> list[str]:
    """The variable OPPROF names another installation's command, to measure that instead."""
    other = os.environ.get("OPPROF")
    return [*([other] if other else [sys.executable, "-m", "opprof"]), *arguments]


@contextlib.contextmanager
def frozen(pid: int) -> Iterator[None]:
    """Holds a child's threads still. It would notice a SIGCONT, and redraw or pass that on."""
    ptrace = ctypes.CDLL(None).ptrace
    tids = [tid for tid in procfs.threads(pid) if ptrace(_PTRACE_SEIZE, tid, None, None) == 0]
    for tid in tids:
        ptrace(_PTRACE_INTERRUPT, tid, None, None)
        os.waitpid(tid, _ANY_THREAD)
    try:
        yield
    finally:
        for tid in tids:
            ptrace(_PTRACE_DETACH, tid, None, None)


def observer_cpu_s(viewer: psutil.Process, program: Sequence[str]) -> float:
    """Returns the CPU time of opprof and of its helpers, living or ended, but not the program's."""
    family = (viewer, *viewer.children(recursive=True))
    return sum(sum(each.cpu_times()[:4]) for each in family if each.cmdline() != list(program))

"""A program on a pty of its own, which a supervisor keeps drained."""

from __future__ import annotations

import fcntl
import json
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import termios
import threading
import time
from collections.abc import Mapping, Sequence

from opprof import log
from opprof.target.launch import supervisor
from opprof.target.launch.command import exit_status, launch_error

# Children that outlive the program keep the terminal open, so end-of-file may never come.
_LAST_OUTPUT_GRACE_S = 0.3
_TYPING_TIMEOUT_S = 0.2
_PASSED_ON = (
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGQUIT, signal.SIGABRT),
    *(signal.SIGPWR, *range(signal.SIGRTMIN, signal.SIGRTMAX + 1)),
)


class Transcript:
    """The program's most recent output. Readers keep their own positions."""

    def __init__(self, limit: int = supervisor.MAX_BACKLOG_BYTES) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._data = bytearray()
        self._start = 0

    def add(self, data: bytes) -> None:
        with self._lock:
            self._data += data
            excess = max(len(self._data) - self._limit, 0)
            del self._data[:excess]
            self._start += excess

    def since(self, position: int, at_most: int | None = None) -> tuple[bytes, int]:
        """Returns the newest bytes after `position`, and the position of their end."""
        with self._lock:
            first = max(position - self._start, len(self._data) - (at_most or self._limit), 0)
            return bytes(self._data[first:]), self._start + len(self._data)


class TerminalProgram:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        """Starts the program. Redirected standard streams go to it as they are."""
        self.transcript = Transcript()
        self.return_code: int | None = None  # -N for signal N
        self._ended = threading.Event()
        self._output_ended = threading.Event()
        self._output_came_at = 0.0
        self._master, slave = os.openpty()
        os.set_blocking(self._master, False)
        with log.suppress(termios.error):
            termios.tcsetattr(slave, termios.TCSANOW, termios.tcgetattr(sys.stdout))
        self.resize(*os.get_terminal_size())

        output, control = self._start_supervisor(slave)
        with control:
            request = {"command": list(command), "environment": dict(environment)}
            control.sendall(json.dumps(request).encode() + b"\n")
            self._events = control.makefile("rb")
        started = self._next_event()
        if not isinstance(pid := started.get("pid"), int):
            self._supervisor.wait()
            raise launch_error(command, str(started.get("error", "its supervisor did not start")))
        self.pid = pid
        threading.Thread(target=self._read_output, args=(output,), daemon=True).start()
        threading.Thread(target=self._await_exit, daemon=True).start()

    @property
    def exit_code(self) -> int | None:
        return None if self.return_code is None else exit_status(self.return_code)

    @property
    def has_ended(self) -> bool:
        """Whether the program has ended. `exit_code` stays None if the supervisor was killed."""
        return self._ended.is_set()

    def wait(self, timeout_s: float | None = None) -> bool:
        return self._ended.wait(timeout_s)

    def wait_for_last_output(self) -> None:
        deadline = time.monotonic() + 10 * _LAST_OUTPUT_GRACE_S
        while not self._output_ended.wait(_LAST_OUTPUT_GRACE_S):
            now = time.monotonic()
            if now - self._output_came_at > _LAST_OUTPUT_GRACE_S or now > deadline:
                return

    def output_since(self, position: int, at_most: int | None = None) -> tuple[bytes, int]:
        return self.transcript.since(position, at_most)

    def type(self, keys: bytes) -> bool:
        """Sends keys to the program. Returns False if its input buffer is full."""
        with log.suppress(OSError):
            while keys and select.select([], [self._master], [], _TYPING_TIMEOUT_S)[1]:
                keys = keys[os.write(self._master, keys) :]
        return not keys

    def resize(self, columns: int, lines: int) -> None:
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))

    def send_signal(self, number: int) -> None:
        """Signals the program's whole process group, as Ctrl-C does."""
        if not self.has_ended:
            with log.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    def pass_signals_on(self) -> None:
        """Forwards the signals that would otherwise kill the screen. For the main thread."""
        for number in _PASSED_ON:
            signal.signal(number, self._pass_on)

    def _pass_on(self, number: int, frame: object) -> None:
        if not self.has_ended:
            with log.suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, number)

    def _start_supervisor(self, slave: int) -> tuple[int, socket.socket]:
        output, supervisors_output = os.pipe()
        control, supervisors_control = socket.socketpair()
        handed_over = (slave, supervisors_output, supervisors_control.detach())
        descriptors = (self._master, *handed_over)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, True)
        stdin, stdout, stderr = (slave if os.isatty(stream) else None for stream in (0, 1, 2))
        self._supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", supervisor.__file__, *map(str, descriptors)],
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            close_fds=False,
            start_new_session=True,
        )
        os.set_inheritable(self._master, False)
        for descriptor in handed_over:
            os.close(descriptor)
        return output, control

    def _next_event(self) -> dict[str, object]:
        try:
            event: dict[str, object] = json.loads(self._events.readline())
        except (OSError, ValueError):
            return {}
        return event

    def _read_output(self, output: int) -> None:
        with open(output, "rb", buffering=0) as pipe:
            while data := pipe.read(1 << 16):
                self.transcript.add(data)
                self._output_came_at = time.monotonic()
        self._output_ended.set()

    def _await_exit(self) -> None:
        if isinstance(return_code := self._next_event().get("return_code"), int):
            self.return_code = return_code
        self._ended.set()
        self._supervisor.wait()

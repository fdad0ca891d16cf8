"""A program with no input and hidden output, none of whose processes outlives opprof."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from opprof.target.launch import keeper
from opprof.target.launch.command import exit_status, launch_error

_TAIL_BYTES = 8192


class ContainedProgram:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.exit_code: int | None = None  # stays None if the keeper was killed
        self.elapsed_ns: int | None = None
        self.has_ended = False
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._control, theirs = socket.socketpair()
        self._events = self._control.makefile("rb")
        with theirs:
            self._keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", keeper.__file__],
                stdin=theirs.fileno(),
                stdout=self._output,
                stderr=self._output,
            )
        request = {"command": list(command), "environment": dict(environment)}
        with contextlib.suppress(OSError):
            self._control.sendall(json.dumps(request).encode() + b"\n")
        started = self._next_event()
        if "pid" not in started:
            self.close()
            raise launch_error(command, started.get("error", "its keeper did not start"))
        self.pid: int = started["pid"]
        threading.Thread(target=self._await_exit, daemon=True).start()

    def last_output(self) -> str:
        """Returns the end of what the program has printed, on either stream."""
        descriptor = self._output.fileno()
        offset = max(os.fstat(descriptor).st_size - _TAIL_BYTES, 0)
        return os.pread(descriptor, _TAIL_BYTES, offset).decode(errors="replace")

    def close(self) -> None:
        """Ends the program and all the processes under it, and waits for that."""
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        self._keeper.wait()
        for each in (self._events, self._control, self._output):
            each.close()

    def _await_exit(self) -> None:
        if ended := self._next_event():
            self.exit_code = exit_status(ended["return_code"])
            self.elapsed_ns = ended["elapsed_ns"]
        self.has_ended = True

    def _next_event(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._events.readline()))
        except (OSError, ValueError):
            return {}

"""A program that shares opprof's standard streams and process group."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Mapping, Sequence

from opprof.target.command import exit_status, launch_error
from opprof.target.signals import SignalRelay


class ForegroundProgram:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._relay = SignalRelay()
        try:
            # Descriptors that we inherited, as from `3<file`, are the program's.
            # With a preexec_fn Popen avoids posix_spawn, which leaves two signals ignored.
            self._process = subprocess.Popen(
                command, env=environment, close_fds=False, preexec_fn=lambda: None
            )
        except OSError as error:
            self._relay.close()
            raise launch_error(command, error.strerror) from error
        self.pid = self._process.pid

    def wait(self) -> int:
        """Passes signals on meanwhile. Call it from the main thread."""
        while self._process.poll() is None:
            for number in self._relay.take(_shares_our_group(self.pid)):
                self._process.send_signal(number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(0.02)
        return exit_status(self._process.returncode)

    def close(self) -> None:
        """Until now a late signal cannot end opprof, which has a snapshot to write."""
        self._relay.close()


def _shares_our_group(pid: int) -> bool:
    try:
        return os.getpgid(pid) == os.getpgrp()
    except ProcessLookupError:
        return False

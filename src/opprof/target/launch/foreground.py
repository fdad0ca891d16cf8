"""A program that shares opprof's standard streams and process group."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

from opprof.target.launch.command import exit_status, launch_error
from opprof.target.launch.signals import STOPPING, SignalRelay, take_default_action

# No SIGCHLD comes where opprof was started with that signal ignored.
_LONGEST_WAIT_S = 0.5


class ForegroundProgram:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._relay = SignalRelay()
        self._is_asked_to_stop = False
        umask = os.umask(0o077)  # the only way to read it
        os.umask(umask)
        try:
            # Descriptors that we inherited, as from `3<file`, are the program's.
            # With a umask Popen avoids posix_spawn, which leaves two signals ignored.
            with self._relay.launching():
                self._process = subprocess.Popen(
                    command, env=environment, close_fds=False, umask=umask
                )
        except OSError as error:
            self._relay.close()
            raise launch_error(command, error.strerror) from error
        self.pid = self._process.pid

    @property
    def has_ended(self) -> bool:
        return self._process.returncode is not None

    @property
    def exit_code(self) -> int | None:
        return exit_status(self._process.returncode) if self.has_ended else None

    def wait(self) -> int:
        """Relays signals until the program ends, and returns its code. For the main thread."""
        while True:
            self._pass_signals_on()
            self._stop_with_the_program()
            # A SIGCHLD that comes after this check ends the wait below.
            if (return_code := self._process.poll()) is not None:
                return return_code
            self._relay.wait(_LONGEST_WAIT_S)

    def close(self) -> None:
        """Unblocks signals. Call this after the last save, which a late signal could prevent."""
        self._relay.close()

    def _pass_signals_on(self) -> None:
        for number, was_sent_to_group in self._relay.take():
            if not (was_sent_to_group and _shares_our_group(self.pid)):
                self._process.send_signal(number)
            if number in STOPPING or number == signal.SIGCONT:
                self._is_asked_to_stop = number in STOPPING

    def _stop_with_the_program(self) -> None:
        """Stops opprof when a relayed signal has stopped the program, as the shell sees only us.

        A program may handle SIGTSTP and run on. If only the program was signalled, opprof runs on,
        because the sender would not know to continue it.
        """
        if not self._is_asked_to_stop:
            return
        with contextlib.suppress(ChildProcessError):
            if stop := os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WNOHANG):
                self._is_asked_to_stop = False
                take_default_action(stop.si_status)


def _shares_our_group(pid: int) -> bool:
    try:
        return os.getpgid(pid) == os.getpgrp()
    except ProcessLookupError:
        return False

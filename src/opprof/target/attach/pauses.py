"""Pauses a process's main thread at a safe moment, and leaves its system call unharmed."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from opprof.errors import OpprofError
from opprof.procfs import Memory
from opprof.target.attach import permissions
from opprof.target.attach.interpreter import Interpreter, NotNowError
from opprof.target.attach.ptrace import Tracee
from opprof.target.attach.stub import Stub
from opprof.target.attach.x86_64 import seccomp
from opprof.target.attach.x86_64.calls import name_of
from opprof.target.attach.x86_64.event_loops import EventLoops
from opprof.target.attach.x86_64.main_thread import MainThread, ReturnPath
from opprof.target.attach.x86_64.moments import SafeMomentWatcher

_SAFE_MOMENT_TIMEOUT_S = 50.0  # the viewer gives up a little later
_POLL_PERIOD_S = 0.002
_STOP_TIMEOUT_S = 10.0


class Pauses:
    def __init__(
        self,
        pid: int,
        memory: Memory,
        interpreter: Interpreter,
        stub: Stub,
        sleep: Callable[[float], bool],
    ) -> None:
        """`sleep` waits for some seconds, and returns False if the injection was cancelled."""
        self._pid = pid
        self._memory = memory
        self._stub = stub
        self._sleep = sleep
        self._return_path = ReturnPath.find(interpreter, memory)
        self._event_loops = EventLoops(interpreter, memory)

    def run(self, work: Callable[[MainThread], None]) -> bool:
        """Runs `work` on the paused thread. Returns False if cancelled before a safe moment."""
        seccomp.require_readable_filters(self._pid)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD})  # which Tracee waits for
        with ThreadPoolExecutor(1) as tracer:
            return tracer.submit(self._run_when_safe, work).result()

    def _run_when_safe(self, work: Callable[[MainThread], None]) -> bool:
        if not self._wait_for_safe_moment():
            return False
        tracee = self._interrupt()
        try:
            thread = MainThread(tracee, self._memory, self._return_path, self._event_loops)
        except OSError:
            tracee.detach()
            raise
        try:
            self._prepare(tracee, thread)
            work(thread)
        finally:
            thread.restore()
        return True

    def _wait_for_safe_moment(self) -> bool:
        watcher = SafeMomentWatcher(self._pid, self._memory, self._event_loops)
        deadline = time.monotonic() + _SAFE_MOMENT_TIMEOUT_S
        while not watcher.is_safe():
            if time.monotonic() > deadline and watcher.call is not None:
                raise OpprofError(
                    f"process {self._pid} has been in {name_of(watcher.call.number)} for "
                    f"{_SAFE_MOMENT_TIMEOUT_S:.0f} s, and attaching would cut that call short "
                    "or prolong it. Attach when it has returned."
                )
            if not self._sleep(_POLL_PERIOD_S):
                return False
        return True

    def _interrupt(self) -> Tracee:
        try:
            tracee = Tracee(self._pid)
        except PermissionError:
            # Another opprof may have been just ahead of us.
            raise NotNowError(str(permissions.refusal(self._pid))) from None
        if tracee.interrupt(_STOP_TIMEOUT_S) == "stopped":
            tracee.detach()
            raise permissions.stopped(self._pid)
        return tracee

    def _prepare(self, tracee: Tracee, thread: MainThread) -> None:
        """Checks the paused thread. A cut transfer is resumed first, as a check may still fail."""
        # This read fails if the addresses are from before an exec.
        self._memory.read(self._return_path.getpid, 1)
        if thread.is_in_restartable_sequence:
            raise NotNowError(f"process {self._pid} was never at a safe place. Attach again.")
        filters = seccomp.read_filters(self._pid, tracee)
        if thread.is_cut_short:
            seccomp.require_harmless(self._pid, filters, seccomp.STUBS_CALLS)
            self._stub.resume_transfer(thread)
        seccomp.require_harmless(self._pid, filters, seccomp.AGENTS_CALLS)

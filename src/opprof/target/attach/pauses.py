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
from opprof.target.attach.x86_64.main_thread import MainThread, WayBack
from opprof.target.attach.x86_64.moments import Lookout

LONGEST_WAIT_S = 50.0  # the viewer gives up a little later
_LOOKING_PERIOD_S = 0.002
_LONGEST_STOPPING_S = 10.0


class Pauses:
    def __init__(
        self,
        pid: int,
        memory: Memory,
        interpreter: Interpreter,
        stub: Stub,
        sleep: Callable[[float], bool],
    ) -> None:
        """`sleep` returns whether to go on waiting."""
        self._pid, self._memory, self._stub, self._sleep = pid, memory, stub, sleep
        self._way_back = WayBack.find(interpreter, memory)
        self._event_loops = EventLoops(interpreter, memory)

    def run(self, work: Callable[[MainThread], None]) -> bool:
        """Returns False if it was told to give up before a safe moment came."""
        seccomp.require_readable_filters(self._pid)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD})  # which Tracee waits for
        with ThreadPoolExecutor(1) as tracer:
            return tracer.submit(self._run_when_safe, work).result()

    def _run_when_safe(self, work: Callable[[MainThread], None]) -> bool:
        if not self._wait_for_safe_moment():
            return False
        tracee = self._interrupt()
        try:
            thread = MainThread(tracee, self._memory, self._way_back, self._event_loops)
        except OSError:
            tracee.detach()
            raise
        try:
            self._prepare(tracee, thread)
            work(thread)
        finally:
            thread.put_back()
        return True

    def _wait_for_safe_moment(self) -> bool:
        lookout = Lookout(self._pid, self._memory, self._event_loops)
        deadline = time.monotonic() + LONGEST_WAIT_S
        while not lookout.is_safe():
            if time.monotonic() > deadline and lookout.call is not None:
                raise OpprofError(
                    f"process {self._pid} has been in {name_of(lookout.call.number)} for "
                    f"{LONGEST_WAIT_S:.0f} s, and attaching would cut that call short or prolong "
                    "it. Attach when it has returned."
                )
            if not self._sleep(_LOOKING_PERIOD_S):
                return False
        return True

    def _interrupt(self) -> Tracee:
        try:
            tracee = Tracee(self._pid)
        except PermissionError:
            # Another opprof may have been just ahead of us.
            raise NotNowError(str(permissions.refusal(self._pid))) from None
        if tracee.interrupt(_LONGEST_STOPPING_S) == "stopped":
            tracee.detach()
            raise permissions.stopped(self._pid)
        return tracee

    def _prepare(self, tracee: Tracee, thread: MainThread) -> None:
        """A transfer that was cut short is mended first, as the process may yet be refused."""
        self._memory.read(
            self._way_back.getpid, 1
        )  # fails if the addresses are from before an exec
        if thread.is_in_restartable_sequence:
            raise NotNowError(f"process {self._pid} was never at a safe place. Attach again.")
        filters = seccomp.read_filters(self._pid, tracee)
        if thread.is_cut_short:
            seccomp.require_harmless(self._pid, filters, seccomp.STUBS_CALLS)
            self._stub.mend_transfer(thread)
        seccomp.require_harmless(self._pid, filters, seccomp.AGENTS_CALLS)

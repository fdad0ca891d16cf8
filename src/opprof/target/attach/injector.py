"""The process that does the attaching: the only part of opprof that uses ptrace.

It has a session of its own, so that stopping the viewer cannot leave the target stopped. It reads
its orders from stdin, prints the cause of a failure, and gives up when stdin is closed.
"""

from __future__ import annotations

import contextlib
import marshal
import os
import select
import signal
import sys
import time
from collections.abc import Iterator

from opprof.errors import OpprofError
from opprof.target.attach import access, procfs
from opprof.target.attach.interpreter import Interpreter, NotNowError, NotPythonError
from opprof.target.attach.main_thread_x86_64 import WAITING_CALLS, MainThread, WayBack
from opprof.target.attach.ptrace import Tracee
from opprof.target.attach.seccomp_x86_64 import require_harmless_filters
from opprof.target.attach.stub import RAISED, TRY_LATER, Errand, Stub
from opprof.target.attach.transfers_x86_64 import WRITING_CALLS

FAILED, NOT_PYTHON = 2, 3

_PATIENCE_S = 2.0
_RETRY_PERIOD_S = 0.05
_LONGEST_STOPPING_S = 10.0
# Until it execs, a child of vfork runs in its parent's memory, and must be left alone.
YOUNGEST_FORK_S = 0.5


def main() -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    pid, *errand = marshal.load(sys.stdin.buffer)
    try:
        _inject_patiently(pid, Errand(*errand))
    except OpprofError as error:
        sys.stdout.buffer.write(str(error).encode("utf-8", "backslashreplace"))
        return NOT_PYTHON if isinstance(error, NotPythonError) else FAILED
    return 0


def _inject_patiently(pid: int, errand: Errand) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        try:
            return _inject_or_explain(pid, errand)
        except NotNowError:
            if time.monotonic() > deadline or not _pause():
                raise


def _inject_or_explain(pid: int, errand: Errand) -> None:
    access.require_supported_machine()
    before = access.require_fit(pid)
    try:
        _inject(pid, errand)
    except PermissionError:
        raise access.refusal(pid) from None
    except TimeoutError:
        raise OpprofError(
            f"process {pid} does not respond: its main thread is frozen, or stuck in the kernel. "
            "Attach when it runs again."
        ) from None
    except OSError as error:
        is_changing = access.require_fit(pid).stack != before.stack or before.age_s < _PATIENCE_S
        raise (NotNowError if is_changing else OpprofError)(
            f"cannot attach to process {pid}: {error.strerror or error}. Start the program with "
            "`opprof top -- COMMAND` instead."
        ) from None


def _inject(pid: int, errand: Errand) -> None:
    with procfs.Memory(pid, writable=True) as memory:
        if (stat := procfs.stat(pid)).has_not_execed and stat.age_s < YOUNGEST_FORK_S:
            raise NotNowError(f"process {pid} has only just been forked. Attach again.")
        try:
            interpreter = Interpreter(pid, memory)
        except NotPythonError as error:
            if stat.age_s < YOUNGEST_FORK_S:  # the loader may not have got to libpython yet
                raise NotNowError(str(error)) from None
            raise
        way_back, stub = WayBack.find(interpreter, memory), Stub(errand, interpreter, memory)
        while procfs.system_call(pid) in WRITING_CALLS:
            if not _pause():
                return
        with _borrowed(pid, memory, way_back) as thread:
            stub.install(thread)
            stub.mend_transfer(thread)
            stub.enter(thread)
        # A busy thread may go to sleep without passing through Python, which would start the stub.
        while stub.is_queued and _pause():
            if stub.is_queued and procfs.system_call(pid) in WAITING_CALLS:
                with contextlib.suppress(NotNowError), _borrowed(pid, memory, way_back) as thread:
                    stub.mend_transfer(thread)
                    if thread.is_parked:
                        stub.enter(thread)
        try:
            while stub.is_running and _pause():
                pass
            _require_success(pid, stub.failure)
        except OSError:  # its memory is gone, perhaps before it has answered
            raise NotNowError(
                f"process {pid} has begun to run another program. Attach again."
            ) from None


@contextlib.contextmanager
def _borrowed(pid: int, memory: procfs.Memory, way_back: WayBack) -> Iterator[MainThread]:
    try:
        tracee = Tracee(pid)
    except PermissionError:
        refusal = access.refusal(pid)
        raise NotNowError(str(refusal)) from None  # another opprof may have been just ahead of us
    if tracee.interrupt(_LONGEST_STOPPING_S) == "stopped":
        tracee.detach()
        raise access.stopped(pid)
    try:
        thread = MainThread(tracee, memory, way_back)
    except OSError:
        tracee.detach()
        raise
    try:
        memory.read(way_back.getpid, 1)  # fails if the addresses are those from before an exec
        require_harmless_filters(pid, tracee)
        if thread.is_in_restartable_sequence:
            raise NotNowError(f"process {pid} was never at a safe place. Attach again.")
        yield thread
    finally:
        thread.put_back()


def _require_success(pid: int, failure: int) -> None:
    if failure == TRY_LATER:
        raise NotNowError(f"the Python in process {pid} is starting or exiting. Attach again.")
    if failure == RAISED:
        raise OpprofError(
            f"process {pid} cannot connect to opprof: it has too many open files, may not use "
            "Unix sockets, or has an audit hook that refuses. Raise its limit (`prlimit "
            "--nofile`), or allow what is forbidden."
        )
    if failure:
        raise OpprofError(
            f"process {pid} cannot start a thread: {os.strerror(failure)}. Raise its limits on "
            "threads and memory."
        )


def _pause() -> bool:
    """Returns whether the viewer still wants this."""
    return not select.select([sys.stdin], [], [], _RETRY_PERIOD_S)[0]

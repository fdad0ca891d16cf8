"""The helper process that injects the agent. No other part of opprof uses ptrace.

The injector has a session of its own, so that stopping the viewer cannot leave the target stopped.
It reads its request from stdin, prints the cause of a failure, and gives up when stdin is closed.
"""

from __future__ import annotations

import marshal
import os
import select
import signal
import sys
import time

from opprof import log, procfs
from opprof.errors import OpprofError
from opprof.target.attach import permissions
from opprof.target.attach.interpreter import Interpreter, NotNowError, NotPythonError
from opprof.target.attach.pauses import Pauses
from opprof.target.attach.stub import RAISED, TRY_LATER, Stub, StubInput
from opprof.target.attach.x86_64.calls import WAITING
from opprof.target.attach.x86_64.main_thread import MainThread

FAILED, NOT_PYTHON = 2, 3

_RETRY_TIMEOUT_S = 2.0
_RETRY_PERIOD_S = 0.05
# A child of vfork runs in its parent's memory until it calls exec, and must be left alone.
MIN_FORK_AGE_S = 0.5


def main() -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    pid, *fields = marshal.load(sys.stdin.buffer)
    try:
        log.start()
        _inject_with_retries(pid, StubInput(*fields))
    except OpprofError as error:
        log.exception(error)
        sys.stdout.buffer.write(str(error).encode("utf-8", "backslashreplace"))
        return NOT_PYTHON if isinstance(error, NotPythonError) else FAILED
    return 0


def _inject_with_retries(pid: int, stub_input: StubInput) -> None:
    deadline = time.monotonic() + _RETRY_TIMEOUT_S
    while True:
        try:
            return _inject_or_explain(pid, stub_input)
        except NotNowError as error:
            log.exception(error)
            if time.monotonic() > deadline or not _sleep():
                raise


def _inject_or_explain(pid: int, stub_input: StubInput) -> None:
    permissions.require_supported_machine()
    before = permissions.require_attachable(pid)
    try:
        _inject(pid, stub_input)
    except PermissionError:
        raise permissions.refusal(pid) from None
    except TimeoutError:
        raise OpprofError(
            f"process {pid} does not respond: its main thread is frozen, or stuck in the kernel. "
            "Attach when it runs again."
        ) from None
    except OSError as error:
        log.exception(error)
        is_changing = (
            permissions.require_attachable(pid).stack != before.stack
            or before.age_s < _RETRY_TIMEOUT_S
        )
        raise (NotNowError if is_changing else OpprofError)(
            f"cannot attach to process {pid}: {error.strerror or error}. Start the program with "
            "`opprof top -- COMMAND` instead."
        ) from None


def _inject(pid: int, stub_input: StubInput) -> None:
    with procfs.Memory(pid, writable=True) as memory:
        if (stat := procfs.stat(pid)).has_not_execed and stat.age_s < MIN_FORK_AGE_S:
            raise NotNowError(f"process {pid} has only just been forked. Attach again.")
        try:
            interpreter = Interpreter(pid, memory)
        except NotPythonError as error:
            if stat.age_s < MIN_FORK_AGE_S:  # the loader may not have got to libpython yet
                raise NotNowError(str(error)) from None
            raise
        if _is_to_attach(stub_input):
            permissions.require_unlimited_memory(pid)
        stub = Stub(stub_input, interpreter, memory)
        if not _start(pid, stub, Pauses(pid, memory, interpreter, stub, _sleep)):
            return
        try:
            while stub.is_running and _sleep():
                pass
            _require_success(pid, stub.failure)
        except OSError:  # exec has replaced the memory, perhaps before the agent answered
            raise NotNowError(
                f"process {pid} has begun to run another program. Attach again."
            ) from None


def _is_to_attach(stub_input: StubInput) -> bool:
    """Returns False for a request that wakes an existing agent, so that it detaches."""
    return "contact" in marshal.loads(stub_input.payload)


def _start(pid: int, stub: Stub, pauses: Pauses) -> bool:
    """Starts the stub. Returns False if the viewer gave up before the process was touched."""

    def load_and_enter(thread: MainThread) -> None:
        stub.load(thread)
        stub.enter(thread)

    def enter_if_idle(thread: MainThread) -> None:
        if thread.is_idle:
            stub.enter(thread)

    if not pauses.run(load_and_enter):
        return False
    # A busy thread may go to sleep without passing through Python, which would start the stub.
    while stub.is_queued and _sleep():
        if stub.is_queued and (call := procfs.blocked_call(pid)) and call.number in WAITING:
            with log.suppress(NotNowError):
                pauses.run(enter_if_idle)
    return True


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


def _sleep(seconds: float = _RETRY_PERIOD_S) -> bool:
    """Sleeps, and returns False if the viewer has cancelled the injection."""
    return not select.select([sys.stdin], [], [], seconds)[0]

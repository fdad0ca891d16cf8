"""Gets each signal to the program exactly once.

Ctrl-C and `kill -- -PGID` reach the whole process group, the program included; `kill PID` reaches
opprof alone. A signal does not say which it was, and a second SIGINT would break into the program's
clean-up. So an idle child, the witness, sits in the group with its signals blocked. If a signal is
pending in the witness, the program has had it too.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal
import subprocess
import time
from collections.abc import Iterator

from opprof import log, procfs

STOPPING = frozenset({signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU})

_RELAYED = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
# `timeout` and service managers signal one process first, and the others a moment later.
_GRACE_S = 0.05
_PR_SET_DUMPABLE = 4
_FULL_SIGNAL_SET = b"\xff" * 128


class SignalRelay:
    """Collects signals with sigtimedwait, which reports each sender and each queued signal.

    Every other thread must block the signals too. Threads that start later inherit the mask.
    """

    def __init__(self) -> None:
        self._received: list[int] = []
        self._due_at: float | None = None
        self._usual_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _RELAYED)
        self._witness: subprocess.Popen[bytes] | None = None
        # It is readable while any signal is pending, and is never read.
        self._pending = ctypes.CDLL(None).signalfd(-1, _FULL_SIGNAL_SET, os.O_CLOEXEC)

    @contextlib.contextmanager
    def launching(self) -> Iterator[None]:
        """Lets the program inherit the usual mask, and what is ignored, as under nohup."""
        previous_handlers = {
            number: signal.signal(number, lambda number, _: self._note(number))
            for number in _RELAYED - {signal.SIGCHLD}
            if signal.getsignal(number) not in (signal.SIG_IGN, None)
        }
        signal.pthread_sigmask(signal.SIG_SETMASK, self._usual_mask)
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_BLOCK, _RELAYED)
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)
        # Started any earlier, the witness could catch a signal that the program never got.
        self._witness = _start_witness()

    def wait(self, timeout_s: float) -> None:
        """Sleeps until a signal comes, a child's SIGCHLD included, or until `take` is due."""
        if self._due_at is not None:
            timeout_s = min(timeout_s, max(self._due_at - time.monotonic(), 0))
        # Python's sigtimedwait makes up a signal if opprof was stopped until after its timeout.
        poller = select.poll()
        poller.register(self._pending, select.POLLIN)
        poller.poll(timeout_s * 1000)

    def take(self) -> list[tuple[int, bool]]:
        """Returns the received signals, and whether each was sent to the whole group."""
        self._collect()
        if self._due_at is None or time.monotonic() < self._due_at:
            return []
        old_witness = self._witness
        self._witness = _start_witness()
        sent_to_group = _pending_signals(old_witness)
        self._collect()
        received = self._received
        self._received = []
        sent_to_group |= _pending_signals(old_witness)  # SIGCONT removes a stopping signal there
        _end(old_witness)
        # Replace the new witness too if it caught the same signal, or a later one would be lost.
        is_stale = self._witness is not None and bool(_pending_signals(self._witness))
        self._due_at = time.monotonic() + _GRACE_S if is_stale else None
        return [(number, number in sent_to_group) for number in received]

    def close(self) -> None:
        _end(self._witness)
        os.close(self._pending)
        self._collect()
        signal.pthread_sigmask(signal.SIG_SETMASK, self._usual_mask)

    def _collect(self) -> None:
        while info := signal.sigtimedwait(_RELAYED, 0):
            if not _is_our_own(info):
                self._note(info.si_signo)

    def _note(self, number: int) -> None:
        """Queues a signal as the kernel does: only real-time ones repeat; stop and CONT cancel."""
        if number == signal.SIGCONT:
            self._received = [each for each in self._received if each not in STOPPING]
        elif number in STOPPING:
            self._received = [each for each in self._received if each != signal.SIGCONT]
        if number >= signal.SIGRTMIN or number not in self._received:
            self._received.append(number)
        self._due_at = self._due_at or time.monotonic() + _GRACE_S


def take_default_action(number: int) -> None:
    """Stops or ends opprof by this signal, whether it is blocked, ignored or handled."""
    if number not in _RELAYED:
        os.kill(os.getpid(), number)
        return
    handler = signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    signal.signal(number, handler)


def end_by(number: int) -> None:
    """Ends opprof by a signal, with no core dump over the program's. Returns only in pid 1."""
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))
    take_default_action(number)


def _is_our_own(info: signal.struct_siginfo) -> bool:
    if info.si_code > 0:  # from the kernel
        return info.si_signo in (signal.SIGCHLD, signal.SIGXCPU)
    return info.si_pid == os.getpid()  # as with the SIGPIPE of a failed write


def _start_witness() -> subprocess.Popen[bytes] | None:
    """Starts a witness, which inherits our signal mask and exits when opprof closes its stdin."""
    try:
        silent = subprocess.DEVNULL
        return subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE, stdout=silent, stderr=silent)
    except OSError:
        return None


def _pending_signals(witness: subprocess.Popen[bytes] | None) -> set[int]:
    """Returns the witness's pending signals, or without one, those that a terminal sends."""
    if witness is not None:
        with log.suppress(OSError, KeyError):
            return procfs.signals_in(procfs.status(witness.pid)["ShdPnd"])
    return {signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH, signal.SIGTSTP}


def _end(witness: subprocess.Popen[bytes] | None) -> None:
    if witness is not None:
        witness.kill()
        witness.communicate()

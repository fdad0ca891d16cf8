"""Finds a moment at which the main thread can be paused without the program noticing.

A pause ends the system call that the thread is blocked in. Most waits then go on as if nothing had
happened. Others forget how long they have waited, and can only begin again with their whole
timeout, so they are paused just after they have begun. The rest are not paused at all.
"""

from __future__ import annotations

import contextlib
import ctypes
import enum
import os
import socket
import termios
from collections.abc import Iterator

from opprof import log, procfs
from opprof.procfs import BlockedCall, Memory
from opprof.target.attach.x86_64 import transfers
from opprof.target.attach.x86_64.calls import RECEIVING, WAITING, Call
from opprof.target.attach.x86_64.event_loops import EventLoops, is_timed_epoll

# Which argument points to the timeout.
_TIMEOUT_POINTERS: dict[int, int] = {
    Call.SIGTIMEDWAIT: 2,
    Call.SEMTIMEDOP: 3,
    Call.EPOLL_PWAIT2: 3,
    Call.IO_GETEVENTS: 4,
    Call.IO_PGETEVENTS: 4,
}
_IORING_ENTER_EXT_ARG = 8
_TIMEVAL_BYTES = 16
_SOCKETS_AND_TERMINALS = ("socket:", "/dev/pts/", "/dev/tty")


class _Safe(enum.Enum):
    ALWAYS = enum.auto()
    AT_ITS_START = enum.auto()
    NEVER = enum.auto()


class SafeMomentWatcher:
    """Watches the main thread. Poll `is_safe` often: a timeout grows by the time between polls."""

    def __init__(self, pid: int, memory: Memory, event_loops: EventLoops) -> None:
        self._pid = pid
        self._memory = memory
        self._event_loops = event_loops
        self.call: BlockedCall | None = None  # the last call that the thread was seen in
        self._safety = _Safe.ALWAYS
        self._progress: procfs.Progress | None = None

    def is_safe(self) -> bool:
        progress, call = procfs.progress(self._pid), procfs.blocked_call(self._pid)
        if call is None:
            # A thread that was woken is still in its call until it is scheduled.
            return progress != self._progress
        has_just_begun = self._progress is not None and progress.sleeps != self._progress.sleeps
        if call != self.call or has_just_begun:
            self._safety = self._safety_of(call)
        self.call = call
        self._progress = progress
        return self._safety == _Safe.ALWAYS or (
            self._safety == _Safe.AT_ITS_START and has_just_begun
        )

    def _safety_of(self, call: BlockedCall) -> _Safe:
        if call.number not in WAITING or self._could_return_a_part(call):
            return _Safe.NEVER
        if call.number in RECEIVING or call.number == Call.CONNECT:
            # If the descriptor cannot be copied, assume that it has no timeout, as most have none.
            with log.suppress(OSError), _copy_of(self._pid, call.arguments[0]) as copy:
                return _safety_on_descriptor(call.number, copy)
        return _Safe.AT_ITS_START if self._forgets_its_timeout(call) else _Safe.ALWAYS

    def _could_return_a_part(self, call: BlockedCall) -> bool:
        """Returns whether a pause could cause a partial result that cannot be completed."""
        if call.number == Call.RECVMSG and call.arguments[2] & socket.MSG_WAITALL:
            with log.suppress(OSError):  # the call may be over, and its memory gone
                return bool(transfers.Message.read(self._memory, call.arguments[1]).control)
        if call.number in (Call.IO_GETEVENTS, Call.IO_PGETEVENTS):
            return call.arguments[1] > 1  # the least number of events
        if call.number == Call.IO_URING_ENTER:
            to_submit, to_complete = call.arguments[1:3]
            return to_submit > 0 or to_complete > 1
        return False

    def _forgets_its_timeout(self, call: BlockedCall) -> bool:
        if is_timed_epoll(call.number, call.arguments[3]):
            return not self._event_loops.is_caller(call.stack)
        if call.number == Call.IO_URING_ENTER:
            return bool(call.arguments[3] & _IORING_ENTER_EXT_ARG)
        index = _TIMEOUT_POINTERS.get(call.number)
        return index is not None and call.arguments[index] != 0


def _safety_on_descriptor(number: int, descriptor: int) -> _Safe:
    if os.isatty(descriptor):
        with log.suppress(termios.error):
            *_, local_modes, _, _, characters = termios.tcgetattr(descriptor)
            if not local_modes & termios.ICANON and characters[termios.VMIN] > 1:
                return _Safe.NEVER
            if not local_modes & termios.ICANON and characters[termios.VTIME]:
                return _Safe.AT_ITS_START
        return _Safe.ALWAYS
    sock = socket.socket(fileno=descriptor)  # raises OSError unless it is a socket
    try:
        option = socket.SO_SNDTIMEO if number == Call.CONNECT else socket.SO_RCVTIMEO
        has_timeout = any(sock.getsockopt(socket.SOL_SOCKET, option, _TIMEVAL_BYTES))
        least_bytes = sock.getsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT)
    finally:
        sock.detach()
    if least_bytes > 1 and number not in (Call.CONNECT, Call.ACCEPT, Call.ACCEPT4):
        return _Safe.NEVER
    return _Safe.AT_ITS_START if has_timeout else _Safe.ALWAYS


@contextlib.contextmanager
def _copy_of(pid: int, descriptor: int) -> Iterator[int]:
    """Duplicates a socket or a terminal. Closing a copy of any other file could flush it."""
    if not procfs.read_link(f"{pid}/fd/{descriptor}").startswith(_SOCKETS_AND_TERMINALS):
        raise OSError("it has no timeout")
    with contextlib.ExitStack() as opened:
        # conda's builds of Python have no os.pidfd_open.
        process = _new_descriptor(Call.PIDFD_OPEN, pid, 0)
        opened.callback(os.close, process)
        copy = _new_descriptor(Call.PIDFD_GETFD, process, descriptor, 0)
        opened.callback(os.close, copy)
        yield copy


def _new_descriptor(*call: int) -> int:
    descriptor: int = ctypes.CDLL(None).syscall(*map(ctypes.c_long, call))
    if descriptor < 0:
        raise OSError("it cannot be copied")
    return descriptor

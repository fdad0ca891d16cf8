"""Works out the system call that completes a read or a write which a pause has cut short.

Much code ignores short transfers, including Python's text streams under `python -u`. Checking
before the pause is not enough: the thread may enter a call just after the check, and a thread that
is copying data looks the same as one that is running Python.
"""

from __future__ import annotations

import os
import socket
import stat
import struct
from typing import NamedTuple

from opprof import procfs
from opprof.procfs import Memory
from opprof.target.attach.x86_64.calls import ARGUMENT_REGISTERS, Call
from opprof.target.attach.x86_64.frame import RED_ZONE, Registers

_STREAM_PROTOCOLS = ("TCP", "TCPv6", "MPTCP", "MPTCPv6", "UNIX-STREAM")
_ENDLESS_DEVICES = ("/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_MAX_TRANSFER_BYTES = 0x7FFFF000  # the kernel stops there by itself
_MAX_VECTORS = 1024
_MSG_WAITFORONE = 0x10000
_VECTOR = struct.Struct("<QQ")
_MESSAGE = struct.Struct("<QI4xQQQQi4x")
_BATCHED_MESSAGE_BYTES = _MESSAGE.size + 8  # with the count of its bytes
# What finish_transfer in the stub takes from the stack.
_SAVED = ("orig_rax", "rax", *ARGUMENT_REGISTERS, "eflags", "rip", "rsp")


class Message(NamedTuple):
    """A struct msghdr."""

    name: int
    name_length: int
    vectors: int
    vector_count: int
    control: int
    control_length: int
    flags: int

    @classmethod
    def read(cls, memory: Memory, address: int) -> Message:
        return cls(*_MESSAGE.unpack(memory.read(address, _MESSAGE.size)))


class Remainder(NamedTuple):
    registers: Registers  # with the arguments for the rest
    stack: bytes  # to be put at their rsp


def remainder_of(pid: int, memory: Memory, at: Registers) -> Remainder | None:
    """Returns the call that completes a transfer, or None if no transfer was cut short."""
    if at.orig_rax < 0 or not 0 < at.rax < _MAX_TRANSFER_BYTES:
        return None
    transfer = _Transfer(pid, memory, at)
    try:
        changes = transfer.arguments_for_the_rest()
    except OSError:  # another thread has closed the descriptor
        return None
    if changes is None:
        return None
    saved = struct.pack(f"<{len(_SAVED)}q", *(getattr(at, name) for name in _SAVED))
    return Remainder(at.changed(rsp=transfer.top - len(saved), **changes), saved + transfer.pushed)


class _Transfer:
    """A system call that has returned. Methods give the changed registers, or None if it is done.

    The program's own vectors and headers stay as they are. The new ones go on its stack.
    """

    def __init__(self, pid: int, memory: Memory, at: Registers) -> None:
        self._pid = pid
        self._memory = memory
        self._at = at
        self._descriptor = at.rdi & 0xFFFFFFFF
        self._done = int(at.rax)
        self.top: int = (at.rsp - RED_ZONE) & -8
        self.pushed = b""

    def arguments_for_the_rest(self) -> dict[str, int] | None:
        at = self._at
        match at.orig_rax:
            case Call.WRITE:
                return self._buffer("rsi", "rdx")
            case Call.WRITEV:
                return self._vectors()
            case Call.PWRITEV2 if at.r10 == -1:
                return self._vectors()
            case Call.SENDTO:
                return self._buffer("rsi", "rdx", r10=at.r10 & ~socket.MSG_FASTOPEN, r8=0, r9=0)
            case Call.SENDMSG:
                return self._message(rdx=at.rdx & ~socket.MSG_FASTOPEN)
            case Call.SENDMMSG if self._is_last_message_whole():
                return self._batch()
            case Call.SENDFILE if not self._is_pipe(at.rdi):
                return self._length("r10")
            case Call.SPLICE if not self._is_pipe(at.rdx):
                # The source is a pipe, and splice never waits for that to fill again.
                return self._length("r8", r9=at.r9 | os.SPLICE_F_NONBLOCK)
            case Call.COPY_FILE_RANGE:
                return self._length("r8")
            case Call.RECVFROM if self._waits_for_all(at.r10):
                return self._buffer("rsi", "rdx", r8=0, r9=0)
            case Call.RECVMSG if self._waits_for_all(at.rdx) and not self._takes_control():
                return self._message()
            case Call.RECVMMSG if not at.r10 & _MSG_WAITFORONE:
                return self._batch()
            case Call.READ | Call.PREAD if self._is_endless():
                return self._buffer("rsi", "rdx")
            case Call.READV | Call.PREADV | Call.PREADV2 if self._is_endless():
                return self._vectors()
            case Call.GETRANDOM:
                return self._buffer("rdi", "rsi")
        return None

    def _length(self, length: str, **others: int) -> dict[str, int] | None:
        wanted = min(getattr(self._at, length) % (1 << 64), _MAX_TRANSFER_BYTES)
        return {length: wanted - self._done, **others} if self._done < wanted else None

    def _buffer(self, start: str, length: str, **others: int) -> dict[str, int] | None:
        return self._length(length, **{start: getattr(self._at, start) + self._done}, **others)

    def _vectors(self) -> dict[str, int] | None:
        count = self._push_vectors_left(self._at.rsi, self._at.rdx & 0xFFFFFFFF)
        return {"rsi": self.top, "rdx": count} if count else None

    def _message(self, **others: int) -> dict[str, int] | None:
        """Builds a new header without the address and control data, which were already sent."""
        message = Message.read(self._memory, self._at.rsi)
        if not (count := self._push_vectors_left(message.vectors, message.vector_count)):
            return None
        self._push(_MESSAGE.pack(*Message(0, 0, self.top, count, 0, 0, 0)))
        return {"rsi": self.top, **others}

    def _batch(self) -> dict[str, int] | None:
        left = min(self._at.rdx & 0xFFFFFFFF, _MAX_VECTORS) - self._done
        first = self._at.rsi + self._done * _BATCHED_MESSAGE_BYTES
        return {"rsi": first, "rdx": left} if left > 0 else None

    def _push_vectors_left(self, address: int, count: int) -> int:
        left, done = [], self._done
        for start, length in self._read_vectors(address, count):
            if done < length:
                left.append(_VECTOR.pack(start + done, length - done))
            done = max(done - length, 0)
        self._push(b"".join(left))
        return len(left)

    def _push(self, content: bytes) -> None:
        self.top -= len(content)
        self.pushed = content + self.pushed

    def _read_vectors(self, address: int, count: int) -> list[tuple[int, int]]:
        content = self._memory.read(address, min(count, _MAX_VECTORS) * _VECTOR.size)
        return list(_VECTOR.iter_unpack(content))

    def _is_last_message_whole(self) -> bool:
        address = self._at.rsi + (self._done - 1) * _BATCHED_MESSAGE_BYTES
        last = Message.read(self._memory, address)
        size = sum(length for _, length in self._read_vectors(last.vectors, last.vector_count))
        return self._memory.number(address + _MESSAGE.size, 4) == size

    def _waits_for_all(self, flags: int) -> bool:
        wants_all = flags & (socket.MSG_WAITALL | socket.MSG_PEEK) == socket.MSG_WAITALL
        return (
            wants_all and procfs.socket_protocol(self._pid, self._descriptor) in _STREAM_PROTOCOLS
        )

    def _takes_control(self) -> bool:
        """Whether the call has a control buffer, whose size the kernel has overwritten."""
        return bool(Message.read(self._memory, self._at.rsi).control)

    def _is_endless(self) -> bool:
        return procfs.read_link(f"{self._pid}/fd/{self._descriptor}") in _ENDLESS_DEVICES

    def _is_pipe(self, descriptor: int) -> bool:
        """Whether it is a pipe. A transfer into a full pipe is short even without a pause."""
        path = procfs.path(f"{self._pid}/fd/{descriptor & 0xFFFFFFFF}")
        return stat.S_ISFIFO(os.stat(path).st_mode)

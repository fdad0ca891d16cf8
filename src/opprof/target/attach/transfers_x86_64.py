"""Blocking calls that a pause cuts short. Careless code takes the part for the whole.

Python's own text streams are among it when they are unbuffered, as under `python -u`.
"""

from __future__ import annotations

import socket
import struct

from opprof.target.attach import procfs
from opprof.target.attach.frame_x86_64 import RED_ZONE, Registers

_WRITE, _SENDTO, _RECVFROM = 1, 44, 45
# Also pwrite, writev, sendfile, sendmsg and sendmmsg. It is best not to pause a thread in any.
WRITING_CALLS = (_WRITE, _SENDTO, 18, 20, 40, 46, 307)
_STREAM_PROTOCOLS = ("TCP", "TCPv6", "MPTCP", "MPTCPv6", "UNIX-STREAM")


def is_cut_short(pid: int, at: Registers) -> bool:
    """Whether the call has dealt with a part of its one buffer, and can be made for the rest."""
    if not 0 < at.rax < at.rdx:
        return False
    if at.orig_rax == _RECVFROM:
        wants_all = at.r10 & (socket.MSG_WAITALL | socket.MSG_PEEK) == socket.MSG_WAITALL
        return wants_all and procfs.socket_protocol(pid, at.rdi & 0xFFFFFFFF) in _STREAM_PROTOCOLS
    return at.orig_rax in (_WRITE, _SENDTO)


def continuation(at: Registers, finish_transfer: int) -> tuple[Registers, bytes]:
    """The registers for that routine of the stub, and what it expects on the stack."""
    stack = struct.pack("<qq", at.rax, at.rip)
    rest = at.changed(rax=at.orig_rax, orig_rax=-1, rsi=at.rsi + at.rax, rdx=at.rdx - at.rax)
    return rest.changed(rip=finish_transfer, rsp=at.rsp - RED_ZONE - len(stack)), stack

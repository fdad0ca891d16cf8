"""A thread's registers, and the signal frame from which the kernel can restore them."""

from __future__ import annotations

import ctypes
import errno
import struct

GENERAL_REGISTERS, VECTOR_REGISTERS = 1, 0x202  # NT_PRSTATUS and NT_X86_XSTATE

_IN_PTRACE_ORDER = (
    "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp ss "
    "fs_base gs_base ds es fs gs"
)
_IN_FRAME_ORDER = "r8 r9 r10 r11 r12 r13 r14 r15 rdi rsi rbp rbx rdx rax rcx rsp rip eflags"

# What the kernel leaves in rax while a system call is interrupted.
RESTART_UNLESS_HANDLED = -514
_RESTARTS_AS_IT_WAS = (-512, -513, RESTART_UNLESS_HANDLED)
_RESTARTS_FROM_KERNEL_STATE = -516
INTERRUPTED = (*_RESTARTS_AS_IT_WAS, _RESTARTS_FROM_KERNEL_STATE, -errno.EINTR)

SYSCALL_INSTRUCTION_BYTES = 2
RED_ZONE = 128
_CONTEXT_BYTES = 512
_HAS_XSTATE_AND_SS = 7
_INVALID_STACK_FLAGS = 0x7F  # which sigreturn ignores, so the program's alternate stack stays
_SOFTWARE_AREA, _FEATURES_IN_USE = 464, 512
_XSTATE_MAGIC, _XSTATE_END_MAGIC = 0x46505853, 0x46505845
_AMX_TILES, _SIZE_WITHOUT_TILES = 1 << 18, 2816


class Registers(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int64) for name in _IN_PTRACE_ORDER.split())

    def changed(self, **values: int) -> Registers:
        copy = Registers.from_buffer_copy(self)
        for name, value in values.items():
            setattr(copy, name, value)
        return copy


def signal_frame(
    registers: Registers, below: int, vectors: bytes, signal_mask: int, sigreturn: int
) -> tuple[int, bytes]:
    """Returns an address on the thread's stack, under `below`, and the frame to put there.

    A `ret` with the stack pointer at that address takes the thread back to where it was.
    """
    xstate = _with_frame_markers(vectors)
    xstate_address = (below - len(xstate)) & -64
    resumed = _as_after_a_signal(registers)
    context = struct.pack(
        "<QQQQQQ18qHHHH32xQ64xQ",
        *(sigreturn, _HAS_XSTATE_AND_SS, 0),
        *(0, _INVALID_STACK_FLAGS, 0),
        *(getattr(resumed, name) for name in _IN_FRAME_ORDER.split()),
        *(resumed.cs, resumed.gs, resumed.fs, resumed.ss),
        *(xstate_address, signal_mask),
    )
    return xstate_address - _CONTEXT_BYTES, context.ljust(_CONTEXT_BYTES, b"\0") + xstate


def _as_after_a_signal(registers: Registers) -> Registers:
    """Restarts an interrupted system call as the kernel would, since sigreturn does not."""
    if registers.orig_rax >= 0 and registers.rax in _RESTARTS_AS_IT_WAS:
        rip = registers.rip - SYSCALL_INSTRUCTION_BYTES
        return registers.changed(rax=registers.orig_rax, rip=rip)
    if registers.orig_rax >= 0 and registers.rax == _RESTARTS_FROM_KERNEL_STATE:
        return registers.changed(rax=-errno.EINTR)
    return registers


def _with_frame_markers(vectors: bytes) -> bytes:
    # Given more than the thread has room for, the kernel would restore the SSE registers alone.
    (supported,) = struct.unpack_from("<Q", vectors, _SOFTWARE_AREA)
    (in_use,) = struct.unpack_from("<Q", vectors, _FEATURES_IN_USE)
    has_idle_tiles = supported & ~in_use & _AMX_TILES
    size = _SIZE_WITHOUT_TILES if has_idle_tiles else len(vectors)
    xstate = bytearray(vectors) + bytes(4)
    features = supported ^ has_idle_tiles
    struct.pack_into("<IIQI", xstate, _SOFTWARE_AREA, _XSTATE_MAGIC, size + 4, features, size)
    struct.pack_into("<I", xstate, size, _XSTATE_END_MAGIC)
    return bytes(xstate)

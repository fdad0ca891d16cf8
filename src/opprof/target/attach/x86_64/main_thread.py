"""Borrows a process's main thread for a few calls, and puts it back exactly as it was.

The injector may be killed at any moment, so the thread must always be able to recover alone. Before
the first call, the thread's whole state goes onto its stack as a signal frame. Every call returns
through getpid into sigreturn, which restores that frame, unless the injector takes over at getpid.
"""

from __future__ import annotations

import errno
import signal
import struct
import time
from typing import NamedTuple

from opprof.procfs import Mapping, Memory
from opprof.target.attach.interpreter import Interpreter
from opprof.target.attach.ptrace import FAULTS, Tracee
from opprof.target.attach.x86_64 import frame, transfers
from opprof.target.attach.x86_64.calls import ARGUMENT_REGISTERS, WAITING, Call
from opprof.target.attach.x86_64.event_loops import EventLoops, is_timed_epoll
from opprof.target.attach.x86_64.frame import GENERAL_REGISTERS, VECTOR_REGISTERS, Registers

# Conditions, semaphores and joins use this futex command. libc's own locks, as in malloc, do not.
_FUTEX_WAIT_BITSET, _FUTEX_COMMAND = 9, 0x7F

_GETPID_CODE = bytes.fromhex("b8270000000f05")  # mov $39, %eax; syscall
_SIGRETURN_CODES = (bytes.fromhex("48c7c00f0000000f05"), bytes.fromhex("b80f0000000f05"))
_DIRECTION_FLAG = 1 << 10
_C_LIBRARYS_SIGNALS = (32, 33)
_ALL_BUT_FAULTS = sum(
    1 << number - 1
    for number in range(1, 65)
    if number not in (*FAULTS, signal.SIGTRAP, *_C_LIBRARYS_SIGNALS)
)
_CALL_TIMEOUT_S = 5.0
_MAX_C_LIBRARY_BYTES = 1 << 24


class ReturnPath(NamedTuple):
    """The addresses in the C library through which each injected call returns."""

    code: Mapping
    getpid: int
    after_its_syscall: int
    sigreturn: int

    @classmethod
    def find(cls, interpreter: Interpreter, memory: Memory) -> ReturnPath:
        getpid = interpreter.c_function("getpid")
        for code in (each for each in interpreter.maps if each.start <= getpid < each.end):
            text = memory.read(code.start, min(code.end - code.start, _MAX_C_LIBRARY_BYTES))
            sigreturn = max(text.find(each) for each in _SIGRETURN_CODES)
            opening = memory.read(getpid, 4 + len(_GETPID_CODE)).find(_GETPID_CODE)
            if sigreturn >= 0 and opening in (0, 4):  # getpid may begin with endbr64
                end = getpid + opening + len(_GETPID_CODE)
                return cls(code, getpid, end, code.start + sigreturn)
        raise OSError("its C library is not a glibc from 2.25 on")


class MainThread:
    """A paused main thread. Call `restore` whatever happens."""

    def __init__(
        self, tracee: Tracee, memory: Memory, return_path: ReturnPath, event_loops: EventLoops
    ) -> None:
        self._tracee = tracee
        self._memory = memory
        self._return_path = return_path
        self._original = _without_early_return(self._registers(), event_loops)
        self._resumed = self._original
        self._remainder = transfers.remainder_of(tracee.pid, memory, self._original)
        self._vectors = tracee.registers(VECTOR_REGISTERS)
        self._signal_mask = tracee.signal_mask()
        self._frame = 0
        self._is_running = False

    @property
    def is_idle(self) -> bool:
        """Whether the thread waits at a place where it holds no lock of malloc or the loader."""
        at, code = self._original, self._return_path.code
        if at.orig_rax not in WAITING or at.rax not in frame.INTERRUPTED:
            return False
        if at.orig_rax == Call.FUTEX:
            return bool(at.rsi & _FUTEX_COMMAND == _FUTEX_WAIT_BITSET)
        # The loader reads too.
        return bool(at.orig_rax != Call.READ or code.start <= at.rip < code.end)

    @property
    def is_cut_short(self) -> bool:
        return self._remainder is not None

    @property
    def is_in_restartable_sequence(self) -> bool:
        """Whether the thread is in an rseq section, whose abort the kernel would then miss."""
        area = self._tracee.restartable_sequence_area()
        if not area or not (sequence := self._memory.number(area + 8)):
            return False
        start, length = struct.unpack("<QQ", self._memory.read(sequence + 8, 16))
        return bool(start <= self._original.rip < start + length)

    def system_call(self, number: int, *arguments: int) -> int:
        values = dict(zip(ARGUMENT_REGISTERS, arguments, strict=False))
        instruction = self._return_path.after_its_syscall - frame.SYSCALL_INSTRUCTION_BYTES
        result = self._run(rip=instruction, rsp=self._frame_address(), rax=number, **values)
        if -4096 < result < 0:
            raise OSError(f"a system call failed there with {errno.errorcode.get(-result)}")
        return result

    def call(self, function: int, argument: int) -> None:
        return_slot = self._frame_address() - 8
        self._memory.write(return_slot, struct.pack("<Q", self._return_path.getpid))
        self._run(rip=function, rsp=return_slot, rax=0, rdi=argument)

    def finish_transfer_through(self, routine: int) -> None:
        """Arranges for the thread to finish a read or a write that the pause has cut short.

        The thread resumes as if the call were interrupted, so a signal that has come still ends it.
        """
        if self._remainder is None:
            return
        self._memory.write(self._remainder.registers.rsp, self._remainder.stack)
        self._resumed = self._remainder.registers.changed(
            rip=routine + frame.SYSCALL_INSTRUCTION_BYTES, rax=frame.RESTART_UNLESS_HANDLED
        )
        if self._frame:
            self._write_frame()

    def restore(self) -> None:
        if self._is_running:
            return  # a call that is stuck has its frame to return through
        if self._frame:
            self._tracee.set_registers(VECTOR_REGISTERS, self._vectors)
            self._tracee.set_signal_mask(self._signal_mask)
        self._tracee.set_registers(GENERAL_REGISTERS, bytes(self._resumed))
        self._tracee.detach()

    def _frame_address(self) -> int:
        if not self._frame:
            self._write_frame()
        return self._frame

    def _write_frame(self) -> None:
        below = (
            self._remainder.registers.rsp
            if self._remainder
            else self._original.rsp - frame.RED_ZONE
        )
        address, content = frame.signal_frame(
            self._resumed, below, self._vectors, self._signal_mask, self._return_path.sigreturn
        )
        self._memory.write(address, content)
        self._frame = address

    def _run(self, **values: int) -> int:
        if self._is_running:
            raise TimeoutError
        flags = self._original.eflags & ~_DIRECTION_FLAG
        start = self._original.changed(orig_rax=-1, eflags=flags, **values)
        self._tracee.set_registers(GENERAL_REGISTERS, bytes(start))
        self._tracee.set_signal_mask(self._signal_mask | _ALL_BUT_FAULTS)
        deadline = time.monotonic() + _CALL_TIMEOUT_S
        has_begun = False
        while True:
            self._is_running = True
            has_no_fault = self._tracee.run_to_system_call(deadline)
            self._is_running = False
            if not has_no_fault:
                raise OSError("a call in it was refused by a fault or by its seccomp filter")
            now = self._registers()
            if (now.rip, now.rsp) == (self._return_path.after_its_syscall, self._frame):
                if has_begun:
                    return int(now.rax)
                has_begun = True

    def _registers(self) -> Registers:
        return Registers.from_buffer_copy(self._tracee.registers(GENERAL_REGISTERS))


def _without_early_return(at: Registers, event_loops: EventLoops) -> Registers:
    """Restarts a wait that the pause ended with EINTR, unless a signal handler runs.

    A wait with a timeout has only just begun, which moments.py has made sure of.
    """
    if at.rax != -errno.EINTR or at.orig_rax < 0 or at.orig_rax == Call.CLOSE:
        return at
    if is_timed_epoll(at.orig_rax, at.r10) and event_loops.is_caller(at.rsp):
        return at
    return at.changed(rax=frame.RESTART_UNLESS_HANDLED)

"""The ptrace requests that opprof uses, on a process's main thread."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import struct
import time
from typing import Literal

from opprof import procfs
from opprof.target.attach import stray_signals

_CONT, _DETACH, _SYSCALL = 7, 17, 24
_GETSIGINFO, _GETREGSET, _SETREGSET, _SEIZE, _INTERRUPT = 0x4202, 0x4204, 0x4205, 0x4206, 0x4207
_GETSIGMASK, _SETSIGMASK, _GET_RSEQ_CONFIGURATION = 0x420A, 0x420B, 0x420F
_GET_SECCOMP_FILTER, _MAX_FILTER_BYTES, _FILTER_STEP_BYTES = 0x420C, 1 << 15, 8
_MARK_SYSCALL_STOPS = 1
_SYSCALL_STOP = signal.SIGTRAP | 0x80
_EVENT_STOP = 128
_ANY_KIND_OF_CHILD = 0x40000000
_MAX_REGISTER_SET_BYTES = 1 << 16
_SIGINFO_BYTES = 128
_RESUME_TIMEOUT_S, _RESUMING_POLL_S = 0.5, 0.001

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_libc.ptrace.restype = ctypes.c_long

FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGSYS)


class Tracee:
    """A traced main thread. If the injector dies, the kernel detaches and the thread runs on.

    The other threads are traced too, to redirect their signals, but are not interrupted. They are
    detached only when the tracing thread ends, so use this class on a thread of its own.
    """

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._request(_SEIZE, 0, _MARK_SYSCALL_STOPS)
        self._status = procfs.status(pid)
        for thread in procfs.threads(pid):
            if thread != pid:
                with contextlib.suppress(OSError):  # the thread may have ended
                    self._request(_SEIZE, thread=thread)

    def interrupt(self, timeout_s: float) -> Literal["interrupted", "stopped"]:
        """Pauses the thread. Returns "stopped" if job control had already stopped it."""
        self._request(_INTERRUPT)
        deadline = time.monotonic() + timeout_s
        while True:
            number, event = self._wait(deadline)
            if event == _EVENT_STOP:
                return "interrupted" if number == signal.SIGTRAP else "stopped"
            self._request(_INTERRUPT)  # before the thread can return from an interrupted call
            self._request(_CONT, 0, number)  # a signal that came first is the program's

    def run_to_system_call(self, deadline: float) -> bool:
        """Runs the thread until a system call begins or ends. Returns False if it faults."""
        passed_on = 0
        while True:
            self._request(_SYSCALL, 0, passed_on)
            number, event = self._wait(deadline)
            if number == _SYSCALL_STOP or number in FAULTS:
                return number == _SYSCALL_STOP
            passed_on = 0 if event else number  # a SIGSTOP takes effect again when we detach

    def detach(self) -> None:
        """Detaches, and keeps redirecting signals until the main thread has been scheduled."""
        paused_at = procfs.progress(self.pid)
        self._request(_DETACH)
        deadline = time.monotonic() + _RESUME_TIMEOUT_S
        with contextlib.suppress(OSError):  # the process may end
            while procfs.progress(self.pid) == paused_at and time.monotonic() < deadline:
                self._serve_other_threads()
                signal.sigtimedwait({signal.SIGCHLD}, _RESUMING_POLL_S)
        self._serve_other_threads()

    def registers(self, kind: int) -> bytes:
        buffer = ctypes.create_string_buffer(_MAX_REGISTER_SET_BYTES)
        vector = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(buffer))
        self._request(_GETREGSET, kind, vector)
        return buffer.raw[: vector[1]]

    def set_registers(self, kind: int, content: bytes) -> None:
        buffer = ctypes.create_string_buffer(content, len(content))
        self._request(
            _SETREGSET, kind, (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(buffer))
        )

    def signal_mask(self) -> int:
        mask = ctypes.c_uint64()
        self._request(_GETSIGMASK, ctypes.sizeof(mask), ctypes.byref(mask))
        return mask.value

    def set_signal_mask(self, mask: int) -> None:
        self._request(_SETSIGMASK, 8, ctypes.byref(ctypes.c_uint64(mask)))

    def restartable_sequence_area(self) -> int:
        configuration = ctypes.create_string_buffer(24)
        try:
            self._request(_GET_RSEQ_CONFIGURATION, len(configuration), configuration)
        except OSError:  # before Linux 5.13
            return 0
        return int(struct.unpack_from("<Q", configuration)[0])

    def seccomp_filters(self) -> list[bytes]:
        """Returns the thread's filters. The caller needs CAP_SYS_ADMIN, and no filter itself."""
        buffer = ctypes.create_string_buffer(_MAX_FILTER_BYTES)
        filters: list[bytes] = []
        with contextlib.suppress(FileNotFoundError):
            while True:
                steps = self._request(_GET_SECCOMP_FILTER, len(filters), buffer)
                filters.append(buffer.raw[: steps * _FILTER_STEP_BYTES])
        return filters

    def _wait(self, deadline: float) -> tuple[int, int]:
        """Waits for the next stop, and returns its signal and its ptrace event."""
        while True:
            self._serve_other_threads()
            pid, status = os.waitpid(self.pid, os.WNOHANG | _ANY_KIND_OF_CHILD)
            if pid and not os.WIFSTOPPED(status):
                raise ProcessLookupError
            if pid:
                return os.WSTOPSIG(status), status >> 16
            if not signal.sigtimedwait({signal.SIGCHLD}, max(deadline - time.monotonic(), 0)):
                raise TimeoutError

    def _serve_other_threads(self) -> None:
        # With WNOWAIT the signal stays with its thread, should this process die now.
        options = os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT | _ANY_KIND_OF_CHILD
        with contextlib.suppress(ChildProcessError):
            while (change := os.waitid(os.P_ALL, 0, options)) and change.si_pid != self.pid:
                if change.si_code != os.CLD_TRAPPED:
                    os.waitpid(
                        change.si_pid, os.WNOHANG | _ANY_KIND_OF_CHILD
                    )  # the thread has ended
                    continue
                with contextlib.suppress(ProcessLookupError):
                    self._resume_other_thread(change.si_pid, change.si_status)

    def _resume_other_thread(self, thread: int, status: int) -> None:
        if status >> 8 == _EVENT_STOP:  # by job control, which keeps it stopped
            self._request(_DETACH, thread=thread)
            return
        siginfo = ctypes.create_string_buffer(_SIGINFO_BYTES)
        self._request(_GETSIGINFO, 0, siginfo, thread)
        is_redirected = stray_signals.redirect_to_main_thread(self.pid, self._status, siginfo.raw)
        self._request(_CONT, 0, 0 if is_redirected else status, thread)

    def _request(
        self, request: int, address: int = 0, data: object = 0, thread: int | None = None
    ) -> int:
        if (result := int(_libc.ptrace(request, thread or self.pid, address, data))) == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result

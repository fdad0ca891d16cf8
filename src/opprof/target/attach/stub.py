"""Puts instrument/native/attach_stub_x86_64.S, and what it is to run, into a process."""

from __future__ import annotations

import enum
import mmap
import struct
from typing import NamedTuple

from opprof.target.attach.interpreter import Interpreter
from opprof.target.attach.main_thread_x86_64 import MMAP, MUNMAP, MainThread
from opprof.target.attach.procfs import Mapping, Memory

# In the order of the stub's data.
_C_FUNCTIONS = ("__errno_location", "pthread_sigmask", "pthread_create", "pthread_detach")
_PYTHON_FUNCTIONS = (
    *("Py_IsInitialized", "Py_AddPendingCall", "PyInterpreterState_Main", "PyThreadState_New"),
    *("PyEval_RestoreThread", "PyDict_New", "PyBytes_FromStringAndSize", "PyDict_SetItemString"),
    *("PyRun_StringFlags", "Py_DecRef", "PyErr_Clear", "PyThreadState_Clear"),
    *("PyThreadState_DeleteCurrent", "PyGC_Disable", "PyGC_Enable"),
)
_PAGE = 4096
_STATE, _FAILURE, _TEXTS, _PAYLOAD = _PAGE, _PAGE + 8, _PAGE + 1024, 8 * _PAGE
_FINISH_TRANSFER = 2048
_MAP_FIXED = 0x10
# Always the same, so that a later attach can use the place again. Only touched pages take memory.
_SIZE = 8 << 20
TRY_LATER, RAISED = 0xFFFFFFFF, 0xFFFFFFFE


class State(enum.IntEnum):
    FREE = 0
    QUEUED = 1
    STARTING = 2
    RUNNING = 3


class Errand(NamedTuple):
    code: bytes  # the stub
    source: bytes  # Python
    payload: bytes
    prelude: bytes = b""  # Python that runs first, with the garbage collector off


class Stub:
    def __init__(self, errand: Errand, interpreter: Interpreter, memory: Memory) -> None:
        """Does all that can be done before the process is paused."""
        self._texts = errand.prelude + b"\0" + errand.source + b"\0"
        if len(errand.payload) > _SIZE - _PAYLOAD or len(self._texts) > _PAYLOAD - _TEXTS:
            raise OSError("this build of opprof's agent is too large")
        self._errand, self._memory = errand, memory
        self._functions = [
            *map(interpreter.c_function, _C_FUNCTIONS),
            *map(interpreter.python_function, _PYTHON_FUNCTIONS),
        ]
        self._earlier_places = [each.start for each in interpreter.maps if _could_be_stub(each)]
        self._address = 0

    @property
    def is_queued(self) -> bool:
        return self._memory.number(self._address + _STATE, 4) == State.QUEUED

    @property
    def is_running(self) -> bool:
        return self._memory.number(self._address + _STATE, 4) in (State.STARTING, State.RUNNING)

    @property
    def failure(self) -> int:
        """0, TRY_LATER, RAISED by the Python text, or the errno of pthread_create."""
        return self._memory.number(self._address + _FAILURE, 4)

    def install(self, thread: MainThread) -> None:
        """Having the thread stopped keeps other opprofs from choosing the same place."""
        address = next(filter(self._is_free, self._earlier_places), 0) or self._map(thread)
        self._earlier_places.insert(0, address)
        self._address = address
        payload, prelude = self._errand.payload, address + _TEXTS
        source = prelude + len(self._errand.prelude) + 1
        self._memory.write(prelude, self._texts)
        self._memory.write(address + _PAYLOAD, payload)
        words = (State.QUEUED, 0, prelude, source, address + _PAYLOAD, len(payload))
        data = struct.pack(f"<{len(words) + len(self._functions)}Q", *words, *self._functions)
        self._memory.write(address + _STATE, data)

    def enter(self, thread: MainThread) -> None:
        thread.call(self._address, thread.is_parked)

    def mend_transfer(self, thread: MainThread) -> None:
        thread.finish_transfer_through(self._address + _FINISH_TRANSFER)

    def _is_free(self, address: int) -> bool:
        code = self._errand.code
        try:
            is_stub = self._memory.read(address, len(code)) == code
            return is_stub and self._memory.number(address + _STATE, 4) == State.FREE
        except OSError:
            return False

    def _map(self, thread: MainThread) -> int:
        # No page is ever both writable and executable, which hardened services forbid.
        private = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        address = thread.system_call(
            MMAP, 0, _SIZE, mmap.PROT_READ | mmap.PROT_WRITE, private, -1, 0
        )
        as_code = mmap.PROT_READ | mmap.PROT_EXEC
        try:
            thread.system_call(MMAP, address, _PAGE, as_code, private | _MAP_FIXED, -1, 0)
            self._memory.write(address, self._errand.code)
        except OSError:
            thread.system_call(MUNMAP, address, _SIZE)
            raise
        return address


def _could_be_stub(mapping: Mapping) -> bool:
    is_one_page = mapping.end - mapping.start == _PAGE
    return is_one_page and mapping.permissions == "r-xp" and not mapping.path

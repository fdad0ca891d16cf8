"""Writes the stub (instrument/native/arch/x86_64/attach_stub.S) and its input into a process."""

from __future__ import annotations

import enum
import mmap
import struct
from typing import NamedTuple

from opprof.procfs import Mapping, Memory
from opprof.target.attach.interpreter import Interpreter
from opprof.target.attach.x86_64.calls import Call
from opprof.target.attach.x86_64.main_thread import MainThread

# In the order of the stub's data.
_C_FUNCTIONS = ("__errno_location", "pthread_sigmask", "pthread_create", "pthread_detach")
_PYTHON_FUNCTIONS = (
    *("Py_IsInitialized", "Py_AddPendingCall", "PyInterpreterState_Main", "PyThreadState_New"),
    *("PyEval_RestoreThread", "PyDict_New", "PyBytes_FromStringAndSize", "PyDict_SetItemString"),
    *("PyRun_StringFlags", "Py_DecRef", "PyErr_Clear", "PyThreadState_Clear"),
    *("PyThreadState_DeleteCurrent", "PyGC_Disable", "PyGC_Enable"),
)
_PAGE = 4096
_STATE, _FAILURE = _PAGE, _PAGE + 8
_FINISH_TRANSFER = 2048
_MAP_FIXED = 0x10
_PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
# One page of code and one of data. Neither is unmapped, as a pending call or a resumed transfer
# may still jump there. A later attach reuses them.
_SIZE = 2 * _PAGE
TRY_LATER, RAISED = 0xFFFFFFFF, 0xFFFFFFFE


class State(enum.IntEnum):
    FREE = 0
    QUEUED = 1
    STARTING = 2
    RUNNING = 3


class StubInput(NamedTuple):
    code: bytes  # the stub
    source: bytes  # Python
    payload: bytes
    prelude: bytes = b""  # Python that runs first, with the garbage collector off


class Stub:
    def __init__(self, stub_input: StubInput, interpreter: Interpreter, memory: Memory) -> None:
        """Looks up the stub's functions now, to keep the later pause short."""
        self._errand = stub_input
        self._memory = memory
        self._functions = [
            *map(interpreter.c_function, _C_FUNCTIONS),
            *map(interpreter.python_function, _PYTHON_FUNCTIONS),
        ]
        self._earlier_addresses = [each.start for each in interpreter.maps if _could_be_stub(each)]
        self._address = 0

    @property
    def is_queued(self) -> bool:
        return self._memory.number(self._address + _STATE, 4) == State.QUEUED

    @property
    def is_running(self) -> bool:
        return self._memory.number(self._address + _STATE, 4) in (State.STARTING, State.RUNNING)

    @property
    def failure(self) -> int:
        """Returns 0, TRY_LATER, RAISED if the Python code failed, or pthread_create's errno."""
        return self._memory.number(self._address + _FAILURE, 4)

    def load(self, thread: MainThread) -> None:
        """Copies the stub and its input into the process. The stub unmaps the input after use."""
        self._place(thread)
        stub_input = self._errand
        content = b"\0".join((stub_input.prelude, stub_input.source, stub_input.payload))
        prelude = _map_data(thread, len(content))
        self._memory.write(prelude, content)
        source = prelude + len(stub_input.prelude) + 1
        payload = source + len(stub_input.source) + 1
        words = (State.QUEUED, 0, prelude, source, payload, len(stub_input.payload))
        data = struct.pack(f"<{len(words) + len(self._functions)}Q", *words, *self._functions)
        self._memory.write(self._address + _STATE, data)

    def enter(self, thread: MainThread) -> None:
        thread.call(self._address, thread.is_idle)

    def resume_transfer(self, thread: MainThread) -> None:
        self._place(thread)
        thread.finish_transfer_through(self._address + _FINISH_TRANSFER)

    def _place(self, thread: MainThread) -> None:
        """Reuses or maps the stub's pages. No other opprof can race, as the thread is stopped."""
        if not self._address:
            places = filter(self._is_free, self._earlier_addresses)
            self._address = next(places, 0) or self._map(thread)

    def _is_free(self, address: int) -> bool:
        code = self._errand.code
        try:
            is_stub = self._memory.read(address, len(code)) == code
            return is_stub and self._memory.number(address + _STATE, 4) == State.FREE
        except OSError:
            return False

    def _map(self, thread: MainThread) -> int:
        # No page is ever both writable and executable, which hardened services forbid.
        address = _map_data(thread, _SIZE)
        as_code = mmap.PROT_READ | mmap.PROT_EXEC
        try:
            thread.system_call(Call.MMAP, address, _PAGE, as_code, _PRIVATE | _MAP_FIXED, -1, 0)
            self._memory.write(address, self._errand.code)
        except OSError:
            thread.system_call(Call.MUNMAP, address, _SIZE)
            raise
        return address


def _map_data(thread: MainThread, size: int) -> int:
    return thread.system_call(Call.MMAP, 0, size, mmap.PROT_READ | mmap.PROT_WRITE, _PRIVATE, -1, 0)


def _could_be_stub(mapping: Mapping) -> bool:
    is_one_page = mapping.end - mapping.start == _PAGE
    return is_one_page and mapping.permissions == "r-xp" and not mapping.path

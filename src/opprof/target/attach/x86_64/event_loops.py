"""Recognises the event loops that keep their own deadline round epoll_wait.

After EINTR such a loop waits for the remaining time, and the program never sees the error. So only
EINTR keeps its timeout right, whereas restarting the call would begin the timeout again.
"""

from __future__ import annotations

import ctypes
import re
import struct

from opprof.procfs import Memory
from opprof.target.attach.interpreter import Interpreter
from opprof.target.attach.x86_64.calls import Call

# Python's select module, which may be built in, and libuv and libev, which uvloop and gevent bring.
_FILES = re.compile(
    r"/((lib)?python[\d.]*|select\.cpython-|libuv\.so|libev\.so)[^/]*$|/(uvloop|gevent)/"
)
_WRAPPER_FRAME_WORDS = 16
_CALL, _CALL_THROUGH_SLOT, _JUMP_THROUGH_SLOT = b"\xe8", b"\xff\x15", b"\xff\x25"
_MAX_PLT_JUMP_BYTES = 11  # the jump may begin with endbr64 and a prefix


def is_timed_epoll(number: int, fourth_argument: int) -> bool:
    return number in (Call.EPOLL_WAIT, Call.EPOLL_PWAIT) and ctypes.c_int(fourth_argument).value > 0


class EventLoops:
    def __init__(self, interpreter: Interpreter, memory: Memory) -> None:
        self._memory = memory
        self._code = [each for each in interpreter.maps if "x" in each.permissions]
        self._wrappers = [interpreter.c_function(name) for name in ("epoll_wait", "epoll_pwait")]

    def is_caller(self, stack: int) -> bool:
        """Returns whether a known event loop made the epoll_wait call that `stack` is in."""
        try:
            frame = self._memory.read(stack, 8 * _WRAPPER_FRAME_WORDS)
        except OSError:
            return False
        # The frame also holds stale return addresses, so each word's call target is checked.
        for (word,) in struct.iter_unpack("<Q", frame):
            for code in self._code:
                if code.start <= word < code.end and self._callee(word) in self._wrappers:
                    return bool(_FILES.search(code.path))
        return False

    def _callee(self, return_address: int) -> int | None:
        """Returns the library function that the instruction before this address calls."""
        try:
            call = self._memory.read(return_address - 6, 6)
            target = return_address + _displacement(call[2:])
            if call.startswith(_CALL_THROUGH_SLOT):
                return self._memory.number(target)
            if call[1:2] != _CALL:
                return None
            entry = self._memory.read(target, _MAX_PLT_JUMP_BYTES)
            if (start := entry.find(_JUMP_THROUGH_SLOT)) < 0:
                return None
            end = start + 6
            return self._memory.number(target + end + _displacement(entry[start + 2 : end]))
        except OSError:
            return None


def _displacement(operand: bytes) -> int:
    return int.from_bytes(operand, "little", signed=True)

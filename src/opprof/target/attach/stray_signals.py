"""Redirects signals that the kernel gives to another thread while the main thread is paused.

Python runs handlers on the main thread alone. If another thread took the signal, the main one would
go back to its wait, and a handler for SIGTERM or Ctrl-C would not run until that ended.
"""

from __future__ import annotations

import ctypes
import signal
import struct
from collections.abc import Mapping

from opprof.procfs import signals_in
from opprof.target.attach.x86_64.calls import Call

_SI_QUEUE, _SI_USER, _SI_KERNEL = -1, 0, 0x80
_HEADER = struct.Struct("<iii")  # the number, an errno and the code
# The kernel sends these to the thread that has caused them.
_THREADS_OWN = (
    *(signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGSYS, signal.SIGTRAP),
    *(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGPROF, signal.SIGVTALRM),
)


def redirect_to_main_thread(pid: int, status: Mapping[str, str], siginfo: bytes) -> bool:
    """Queues a signal for the main thread if that would have handled it, and returns whether so.

    `status` is the process's status from before the pause.
    """
    number, error, code = _HEADER.unpack_from(siginfo)
    is_for_the_process = code in (_SI_USER, _SI_KERNEL) or (number == signal.SIGCHLD and code > 0)
    handled = signals_in(status["SigCgt"]) - signals_in(status["SigBlk"])
    if not is_for_the_process or number in _THREADS_OWN or number not in handled:
        return False
    # The sender's pid and uid are kept. The kernel accepts no code that it gives out itself.
    queued = _HEADER.pack(number, error, _SI_QUEUE) + siginfo[_HEADER.size :]
    arguments = map(ctypes.c_long, (Call.TGSIGQUEUEINFO, pid, pid, number))
    return bool(ctypes.CDLL(None).syscall(*arguments, queued) == 0)

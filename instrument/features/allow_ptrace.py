"""Lets the py-spy of the opprof that launched this process read it, where Yama would not.

At ptrace_scope 1 only an ancestor may, or a process that this one names and its descendants.
"""

import os

from .. import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..connection import Viewer

_YAMA_SCOPE = "/proc/sys/kernel/yama/ptrace_scope"

# The pid that called PR_SET_PTRACER. A forked child does not inherit the permission.
_allowed_in = 0


def allow(viewer: "Viewer") -> None:
    """Lets the viewer trace this process. A failure shows later, as py-spy's refusal."""
    global _allowed_in
    if _is_needed() and (pid := viewer.find_pid()) and _set_tracer(pid):
        _allowed_in = os.getpid()


def withdraw() -> None:
    global _allowed_in
    if _allowed_in == os.getpid():
        _set_tracer(0)
    _allowed_in = 0


def _is_needed() -> bool:
    try:
        with open(_YAMA_SCOPE, "rb") as file:
            return file.read().strip() == b"1"
    except OSError:
        return False


def _set_tracer(pid: int) -> bool:
    return bool(_native.viewer_socket.set_tracer(pid))

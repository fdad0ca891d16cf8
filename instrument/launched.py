"""The agent in a process that opprof launched: it hands each new segment to the viewer."""

import _socket
import os
import sys

from . import _native, agent

_SIZE_OF_INT = 4

# Read once: the program may change its environment before it forks.
_ADDRESS, _TOKEN, _VIEWER_UID = os.environ["OPPROF_VIEWER"].split()
_NESTED = os.environ["OPPROF_NESTED"] == "1"
_WARMUP_NS = int(os.environ["OPPROF_WARMUP_NS"])


def start() -> None:
    if _native.active_segment() is not None:
        return  # a subinterpreter
    viewer = _connect()
    try:
        _record_and_hand_over(viewer)
    finally:
        viewer.close()
    agent.watch_frameworks()
    os.register_at_fork(after_in_child=_restart_in_child)


def _connect() -> _socket.socket:
    """Never blocks: a stalled viewer finds the connection in its backlog later."""
    viewer = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    try:
        viewer.setblocking(False)
        viewer.connect("\0" + _ADDRESS)
        # Once the viewer is gone, anyone may take its address.
        credentials = viewer.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 3 * _SIZE_OF_INT)
        if memoryview(credentials).cast("I")[1] not in (int(_VIEWER_UID), os.geteuid()):
            raise PermissionError("another user is listening in opprof's place")
    except OSError:
        viewer.close()
        raise
    return viewer


def _record_and_hand_over(viewer: _socket.socket | None) -> None:
    """Keeps no descriptor, so the program may close or reuse any."""
    descriptor = _native.open_segment()
    assert descriptor is not None
    try:
        agent.start_recording(nested=_NESTED, warmup_ns=_WARMUP_NS, new_segment=True)
        if viewer is not None:
            rights = descriptor.to_bytes(_SIZE_OF_INT, sys.byteorder)
            attachment = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)
            viewer.sendmsg([_TOKEN.encode()], [attachment], _socket.MSG_NOSIGNAL)
    finally:
        os.close(descriptor)


def _restart_in_child() -> None:
    # With the viewer gone the child still records, for an opprof.profile() of its own to join.
    viewer = None
    try:
        try:
            viewer = _connect()
        finally:
            _record_and_hand_over(viewer)
    except Exception:
        pass  # Python would print it on the program's stderr
    finally:
        if viewer is not None:
            viewer.close()

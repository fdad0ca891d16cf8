"""Makes a socket inside a container, as an abstract address belongs to one network namespace."""

from __future__ import annotations

import ctypes
import os
import socket
import subprocess
import sys

from opprof import procfs
from opprof.errors import OpprofError
from opprof.target.attach.client import helper_command

_NEW_USER, _NEW_NET = 0x10000000, 0x40000000


def namespace_of(pid: int | str) -> str:
    return procfs.read_link(f"{pid}/ns/net")


def socket_in_namespace_of(pid: int) -> socket.socket:
    """Returns an unbound socket in the process's network namespace."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            command = helper_command(__name__, pid)
            subprocess.run(command, stdin=theirs.fileno(), stderr=subprocess.DEVNULL, check=False)
        _, descriptors, _, _ = socket.recv_fds(ours, 1, 1)
    if not descriptors:
        raise OpprofError(
            f"process {pid} is in another network namespace, and entering that needs "
            "CAP_SYS_ADMIN. Run opprof as root on the host, or share the namespace "
            "(`docker run --network container:NAME`)."
        )
    os.set_inheritable(descriptors[0], False)
    return socket.socket(fileno=descriptors[0])


def main() -> int:
    """Makes the socket in a helper process, since entering a user namespace cannot be undone."""

    def enter(name: str, kind: int) -> bool:
        with open(procfs.path(f"{sys.argv[1]}/ns/{name}"), "rb") as namespace:
            return bool(ctypes.CDLL(None).setns(namespace.fileno(), kind) == 0)

    # The owner of a rootless container has the capability only inside its user namespace.
    if not (enter("net", _NEW_NET) or (enter("user", _NEW_USER) and enter("net", _NEW_NET))):
        return 1
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as inside:
        socket.send_fds(socket.socket(fileno=0), [b"."], [inside.fileno()])
    return 0

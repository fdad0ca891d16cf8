"""Tells from /proc whether a blocked thread is waiting for a request."""

from __future__ import annotations

import contextlib
import os
import re
import struct
from collections.abc import Iterable
from typing import Literal

import psutil

from opprof import procfs

# "parked" is a wait for a lock or a queue, which is how the threads of a pool wait for work.
State = Literal["running", "requests", "parked", "blocked"]

_CALLS = {
    "x86_64": {
        "futex": (202,),
        "one": (0, 43, 45, 47, 288),  # read, accept and recv
        "poll": (7, 271),
        "select": (23, 270),
        "epoll": (232, 281, 441),
    },
    "aarch64": {
        "futex": (98,),
        "one": (63, 202, 207, 212, 242),
        "poll": (73,),
        "select": (72,),
        "epoll": (22, 441),
    },
}.get(os.uname().machine, {})
_KIND_OF_CALL = {number: kind for kind, numbers in _CALLS.items() for number in numbers}
_MAX_DESCRIPTORS = 64  # the lowest ones, as a server opens its port before its connections
_MAX_SELECTED = 1024
_POLL_ENTRY = struct.Struct("ihh")


class RequestWaits:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self.table_readings = 0
        self._is_for_requests: dict[str, bool] = {}  # by a socket's name, such as "socket:[123]"

    def state_of(self, tid: int) -> State:
        """A thread that may not be read counts as running, so that no wait is made up."""
        if (call := procfs.blocked_call(f"{self._pid}/task/{tid}")) is None:
            return "running"
        kind = _KIND_OF_CALL.get(call.number)
        if kind == "futex":
            return "parked"
        try:
            descriptors = self._descriptors(kind, *call.arguments[:2])
            return "requests" if self._has_server_socket(descriptors) else "blocked"
        except (OSError, psutil.Error):
            return "running"  # the call has ended meanwhile

    def _descriptors(self, kind: str | None, first: int, second: int) -> list[int]:
        """Returns the descriptors that a call with these arguments waits for."""
        if kind == "one":
            return [first]
        if kind == "epoll":
            listing = procfs.read(f"{self._pid}/fdinfo/{first}")
            return [int(each) for each in re.findall(r"^tfd: +(\d+)", listing, re.MULTILINE)]
        if kind not in ("poll", "select") or not (first and second):
            return []
        with procfs.Memory(self._pid) as memory:
            if kind == "poll":
                entries = memory.read(first, _POLL_ENTRY.size * min(second, _MAX_DESCRIPTORS))
                return [descriptor for descriptor, _, _ in _POLL_ENTRY.iter_unpack(entries)]
            count = min(first, _MAX_SELECTED)
            bits = memory.number(second, (count + 7) // 8)
            return [descriptor for descriptor in range(count) if bits >> descriptor & 1]

    def _has_server_socket(self, descriptors: list[int]) -> bool:
        names = self._sockets(sorted(descriptors)[:_MAX_DESCRIPTORS])
        known = self._is_for_requests
        if not any(map(known.get, names.values())) and set(names.values()) - known.keys():
            # The kernel's tables of sockets are slow to read, so only a new socket causes that.
            known = dict.fromkeys(names.values(), False) | self._read_sockets()
            self._is_for_requests = known
        return any(map(known.get, names.values()))

    def _read_sockets(self) -> dict[str, bool]:
        """Returns for each socket whether it listens, or was accepted by one that does."""
        self.table_readings += 1
        process = psutil.Process(self._pid)
        tcp = process.net_connections("tcp")
        ports = {each.laddr[1] for each in tcp if each.status == psutil.CONN_LISTEN and each.laddr}
        roles = {each.fd: bool(each.laddr) and each.laddr[1] in ports for each in tcp}
        # Of the two ends of a Unix connection, only the server's has a path.
        roles |= {each.fd: bool(each.laddr) for each in process.net_connections("unix")}
        return {name: roles[descriptor] for descriptor, name in self._sockets(roles).items()}

    def _sockets(self, descriptors: Iterable[int]) -> dict[int, str]:
        names = {}
        for descriptor in descriptors:
            with contextlib.suppress(FileNotFoundError):  # it has been closed
                names[descriptor] = procfs.read_link(f"{self._pid}/fd/{descriptor}")
        return {each: name for each, name in names.items() if name.startswith("socket:")}

"""The socket through which processes hand over their segments.

A descriptor waits in the socket's backlog, so even a process that has exited by the time it is
fetched loses nothing. The address is abstract: no port, and nothing on disk.
"""

from __future__ import annotations

import hmac
import os
import secrets
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

from opprof import log, procfs
from opprof.errors import OpprofError
from opprof.sampler.cells import SegmentWithCells
from opprof.sampler.fd_limit import SHORTAGE
from opprof.sampler.segment.mapping import Segment

_CREDENTIALS = struct.Struct("iII")
_MAX_MESSAGE_BYTES = 4096
_MAX_SILENT_CONNECTIONS = 256
_BACKLOG = 4096


class Arrival(NamedTuple):
    pid: int
    segment: Segment


class Failure(NamedTuple):
    pid: int
    cause: str


class Listener:
    def __init__(self) -> None:
        self._address = f"opprof-{secrets.token_hex(8)}"
        # Any user can see the address, but only the profiled processes have the token.
        self._token = secrets.token_hex(16)
        self._sockets: list[socket.socket] = []
        self._silent: list[socket.socket] = []
        self._backlog = min(_BACKLOG, procfs.setting("net/core/somaxconn", _BACKLOG))
        self.was_full = False  # if so, processes may have been turned away
        self.listen_on(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))

    def contact(self, our_uid: int | None = None) -> str:
        """Returns what an agent needs to connect. In a user namespace, it sees another uid."""
        return f"{self._address} {self._token} {os.geteuid() if our_uid is None else our_uid}"

    def listen_on(self, server: socket.socket) -> None:
        """Adds a listening socket. Each network namespace needs its own."""
        server.bind("\0" + self._address)
        server.listen(self._backlog)
        server.setblocking(False)
        self._sockets.append(server)

    def receive(self) -> Iterator[Arrival | Failure]:
        waiting = self._silent
        self._silent = []
        for source in (waiting, *map(self._accept, self._sockets)):
            for connection in source:
                try:
                    message, descriptors, _, _ = socket.recv_fds(connection, _MAX_MESSAGE_BYTES, 1)
                except BlockingIOError:
                    self._keep_waiting(connection)
                    continue
                except OSError as error:
                    log.exception(error)
                    message, descriptors = b"", []
                with connection:
                    received = self._open(connection, message, descriptors)
                if received is not None:
                    yield received

    def close(self) -> None:
        for each in (*self._sockets, *self._silent):
            each.close()

    def _accept(self, server: socket.socket) -> Iterator[socket.socket]:
        for _ in range(self._backlog + 1):
            try:
                connection, _ = server.accept()
            except OSError:
                return
            connection.setblocking(False)
            yield connection
        self.was_full = True

    def _keep_waiting(self, connection: socket.socket) -> None:
        self._silent.append(connection)
        if len(self._silent) > _MAX_SILENT_CONNECTIONS:
            self._silent.pop(0).close()

    def _open(
        self, connection: socket.socket, message: bytes, descriptors: list[int]
    ) -> Arrival | Failure | None:
        token = self._token.encode()
        credentials = connection.getsockopt(
            socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
        )
        pid, _, _ = _CREDENTIALS.unpack(credentials)
        try:
            if not hmac.compare_digest(message[: len(token)], token):
                return None
            if descriptors:
                return Arrival(pid, SegmentWithCells.from_descriptor(descriptors[0]))
            cause = message[len(token) :].decode("utf-8", "replace")
            return Failure(pid, cause or SHORTAGE)
        except (OSError, ValueError, OpprofError) as error:
            log.exception(error)
            return Failure(pid, str(error))
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

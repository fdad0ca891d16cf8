"""Where processes hand over their segments.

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
from opprof.sampler.fd_limit import SHORTAGE
from opprof.sampler.segment.mapping import Segment

_CREDENTIALS = struct.Struct("iII")
_LONGEST_MESSAGE = 4096
_MOST_SILENT_CALLERS = 256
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
        self._listeners: list[socket.socket] = []
        self._callers: list[socket.socket] = []
        self._backlog = min(_BACKLOG, procfs.setting("net/core/somaxconn", _BACKLOG))
        self.was_full = False  # so that processes may have been turned away
        self.listen_on(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))

    def contact(self, our_uid: int | None = None) -> str:
        """For the agent. In a user namespace of its own it knows us by another uid."""
        return f"{self._address} {self._token} {os.geteuid() if our_uid is None else our_uid}"

    def listen_on(self, listener: socket.socket) -> None:
        """Each network namespace needs a socket of its own."""
        listener.bind("\0" + self._address)
        listener.listen(self._backlog)
        listener.setblocking(False)
        self._listeners.append(listener)

    def receive(self) -> Iterator[Arrival | Failure]:
        waiting, self._callers = self._callers, []
        for source in (waiting, *map(self._accept, self._listeners)):
            for caller in source:
                try:
                    message, descriptors, _, _ = socket.recv_fds(caller, _LONGEST_MESSAGE, 1)
                except BlockingIOError:
                    self._keep_waiting(caller)
                    continue
                except OSError as error:
                    log.exception(error)
                    message, descriptors = b"", []
                with caller:
                    received = self._open(caller, message, descriptors)
                if received is not None:
                    yield received

    def close(self) -> None:
        for each in (*self._listeners, *self._callers):
            each.close()

    def _accept(self, listener: socket.socket) -> Iterator[socket.socket]:
        for _ in range(self._backlog + 1):
            try:
                caller, _ = listener.accept()
            except OSError:
                return
            caller.setblocking(False)
            yield caller
        self.was_full = True

    def _keep_waiting(self, caller: socket.socket) -> None:
        self._callers.append(caller)
        if len(self._callers) > _MOST_SILENT_CALLERS:
            self._callers.pop(0).close()

    def _open(
        self, caller: socket.socket, message: bytes, descriptors: list[int]
    ) -> Arrival | Failure | None:
        token = self._token.encode()
        credentials = caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        pid, _, _ = _CREDENTIALS.unpack(credentials)
        try:
            if not hmac.compare_digest(message[: len(token)], token):
                return None
            if descriptors:
                return Arrival(pid, Segment.from_descriptor(descriptors[0]))
            cause = message[len(token) :].decode("utf-8", "replace")
            return Failure(pid, cause or SHORTAGE)
        except (OSError, ValueError, OpprofError) as error:
            log.exception(error)
            return Failure(pid, str(error))
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

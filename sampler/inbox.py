"""Where launched processes hand over their segments.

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

from opprof.errors import OpprofError
from opprof.sampler.segment import Segment

_CREDENTIALS = struct.Struct("iII")
_LONGEST_MESSAGE = 4096
_MOST_SILENT_CALLERS = 256


class Arrival(NamedTuple):
    pid: int
    segment: Segment


class Failure(NamedTuple):
    pid: int
    cause: str


class Inbox:
    def __init__(self) -> None:
        address = f"opprof-{secrets.token_hex(8)}"
        # Any user can see the address, but only the program's environment has the token.
        self._token = secrets.token_hex(16)
        self.contact = f"{address} {self._token} {os.geteuid()}"
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind("\0" + address)
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)
        self._callers: list[socket.socket] = []

    def receive(self) -> Iterator[Arrival | Failure]:
        waiting, self._callers = self._callers, []
        for source in (waiting, self._accept()):
            for caller in source:
                try:
                    message, descriptors, _, _ = socket.recv_fds(caller, _LONGEST_MESSAGE, 1)
                except BlockingIOError:
                    self._keep_waiting(caller)
                    continue
                except OSError:
                    message, descriptors = b"", []
                with caller:
                    received = self._open(caller, message, descriptors)
                if received is not None:
                    yield received

    def close(self) -> None:
        for each in (self._listener, *self._callers):
            each.close()

    def _accept(self) -> Iterator[socket.socket]:
        for _ in range(socket.SOMAXCONN):
            try:
                caller, _ = self._listener.accept()
            except OSError:
                return
            caller.setblocking(False)
            yield caller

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
            return Failure(pid, cause or "opprof has too many open files (raise `ulimit -n`)")
        except (OSError, ValueError, OpprofError) as error:
            return Failure(pid, str(error))
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

"""An opprof command that watches this process, and how to reach it."""

import _socket
import os
import sys

_SIZE_OF_INT = 4


class Line(_socket.socket):
    """It stays open while the hooks go in. By then its number may belong to a file of the
    program's, if that has closed all its descriptors.
    """

    def __init__(self) -> None:
        super().__init__(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        self._file = _file_behind(self.fileno())

    def is_ours(self) -> bool:
        return self._file is not None and _file_behind(self.fileno()) == self._file

    def close(self) -> None:
        if self.is_ours():
            super().close()
        else:
            self.detach()


class Viewer:
    def __init__(self, contact: str) -> None:
        self._address, self._token, uid = contact.split()
        self._uid = int(uid)
        self.pid = 0  # known once connected, unless it is outside our PID namespace

    def connect(self) -> Line:
        """Never blocks: a stalled viewer finds the connection in its backlog later."""
        line = Line()
        try:
            line.setblocking(False)
            line.connect("\0" + self._address)
            # Once the viewer is gone, anyone may take its address.
            credentials = line.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 3 * _SIZE_OF_INT)
            pid, uid, _ = memoryview(credentials).cast("I")
            if uid not in (self._uid, os.geteuid()):
                raise PermissionError("another user is listening in opprof's place")
            self.pid = self.pid or pid
        except OSError:
            line.close()
            raise
        return line

    def is_listening(self) -> bool:
        try:
            self.connect().close()
        except OSError:
            return False
        return True

    def hand_over(self, line: Line, lease: int) -> None:
        if not line.is_ours():
            raise RuntimeError("it closed its descriptors at that moment. Attach again")
        rights = lease.to_bytes(_SIZE_OF_INT, sys.byteorder)
        attachment = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)
        line.sendmsg([self._token.encode()], [attachment], _socket.MSG_NOSIGNAL)

    def report(self, line: Line, cause: str) -> None:
        if line.is_ours():
            line.send((self._token + cause).encode("utf-8", "replace"), _socket.MSG_NOSIGNAL)


def _file_behind(descriptor: int) -> tuple[int, int] | None:
    try:
        file = os.fstat(descriptor)
    except OSError:
        return None
    return file.st_dev, file.st_ino

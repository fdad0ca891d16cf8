"""An opprof command that watches this process, and how to reach it."""

import _socket
import os
import sys

_SIZE_OF_INT = 4


class Viewer:
    def __init__(self, contact: str) -> None:
        self._address, self._token, uid = contact.split()
        self._uid = int(uid)

    def connect(self) -> _socket.socket:
        """Never blocks: a stalled viewer finds the connection in its backlog later."""
        line = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        try:
            line.setblocking(False)
            line.connect("\0" + self._address)
            # Once the viewer is gone, anyone may take its address.
            credentials = line.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 3 * _SIZE_OF_INT)
            if memoryview(credentials).cast("I")[1] not in (self._uid, os.geteuid()):
                raise PermissionError("another user is listening in opprof's place")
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

    def hand_over(self, line: _socket.socket, lease: int) -> None:
        rights = lease.to_bytes(_SIZE_OF_INT, sys.byteorder)
        attachment = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)
        line.sendmsg([self._token.encode()], [attachment], _socket.MSG_NOSIGNAL)

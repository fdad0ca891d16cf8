"""An opprof command that watches this process, and how to reach it."""

from . import _native


class Viewer:
    def __init__(self, contact: str) -> None:
        self._address, self._token, uid = contact.split()
        self._uid = int(uid)
        self._pid: int | None = None

    def find_pid(self) -> int:
        """Returns the viewer's pid, or 0 if it has gone or is outside our PID namespace."""
        if self._pid is None:
            self.is_listening()
        return self._pid or 0

    def is_listening(self) -> bool:
        try:
            self._send("", with_lease=False)
        except ConnectionRefusedError:
            return False
        except OSError:
            pass  # the viewer's backlog is full, or this process is out of descriptors
        return True

    def hand_over(self) -> None:
        """Sends the segment. The process counts as watched until the viewer has closed it."""
        self._send(self._token, with_lease=True)

    def report(self, cause: str) -> None:
        """Tells the viewer why this process is not recorded."""
        self._send(self._token + cause, with_lease=False)

    def _send(self, text: str, *, with_lease: bool) -> None:
        message = text.encode("utf-8", "replace")
        self._pid = _native.viewer_socket.send(self._address, self._uid, message, with_lease)

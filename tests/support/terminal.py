"""A real pty with the real command in it, read through a terminal emulator."""

import contextlib
import fcntl
import os
import struct
import subprocess
import termios
import threading

import pyte

from tests.support.helpers import wait_for


class Terminal:
    def __init__(self, command, size=(80, 24), env=None, cwd=None):
        self.output = bytearray()
        self._screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self._screen)
        self._emulated = 0
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        inherited = {
            k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "COLUMNS", "LINES")
        }
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=cwd,
            env=inherited | {"TERM": "xterm-256color", "PYTHONUTF8": "1"} | (env or {}),
        )
        os.close(slave)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError):
            while data := os.read(self._master, 1 << 16):
                self.output += data

    @property
    def text(self):
        fresh = bytes(self.output[self._emulated :])
        self._emulated += len(fresh)
        self._stream.feed(fresh)
        return "\n".join(self._screen.display)

    def wait_for(self, *words):
        try:
            wait_for(lambda: all(word in self.text for word in words))
        except AssertionError:
            raise AssertionError(f"{words} did not appear in:\n{self.text}") from None

    def type(self, keys):
        os.write(self._master, keys.encode())

    def finish(self):
        """The exit status, and what was printed after the screen was put away."""
        status = self.process.wait(60)
        self._reader.join(60)
        return status, self.output.rpartition(b"\x1b[?1049l")[2].decode()

    def close(self):
        self.process.kill()
        self.process.wait()
        self._reader.join(5)
        os.close(self._master)

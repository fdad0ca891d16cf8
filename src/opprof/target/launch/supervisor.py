"""A small process that owns the program's pty and always drains it.

The screen may stall or be killed; the program then neither blocks on its output nor gets a hangup.
This file runs as a script, in a session of its own, and imports only the standard library.

Arguments: the descriptors of the pty's master and slave, of the pipe for output, and of the control
socket. The socket brings one JSON line with what to run, and takes one line for each event.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
import select
import signal
import subprocess
import sys
import termios
import threading

MAX_BACKLOG_BYTES = 32 << 20
_CHUNK_BYTES = 1 << 16

# Requests for the cursor's position, the terminal's state, its type and its colours.
_QUERY = re.compile(rb"\x1b(\[[56]n|\[>?0?c|\]1[01];\?(?:\x07|\x1b\\))")
_ANSWERS = {b"[6n": b"\x1b[1;1R", b"[5n": b"\x1b[0n", b"[c": b"\x1b[?6c", b"[0c": b"\x1b[?6c"}


class Backlog:
    """Output that the screen has not taken yet. Past the limit the oldest goes, and is counted."""

    def __init__(self, pipe: int) -> None:
        os.set_blocking(pipe, False)
        self.pipe = pipe
        self._data = bytearray()
        self._dropped = 0
        self._screen_is_gone = False

    def __bool__(self) -> bool:
        return bool(self._data)

    def add(self, data: bytes) -> None:
        if self._screen_is_gone:
            return
        self._data += data
        if (excess := len(self._data) - MAX_BACKLOG_BYTES) > 0:
            del self._data[:excess]
            self._dropped += excess

    def send(self) -> None:
        try:
            if self._dropped:
                notice = f"\r\n[opprof: {self._dropped:,} bytes of output were dropped here]\r\n"
                os.write(self.pipe, notice.encode())
                self._dropped = 0
            del self._data[: os.write(self.pipe, self._data[:_CHUNK_BYTES])]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._screen_is_gone = True
            self._data.clear()


def send_event(control: int, **event: object) -> None:
    with contextlib.suppress(OSError):
        os.write(control, json.dumps(event).encode() + b"\n")


def take_foreground(slave: int) -> None:
    """Makes the calling child the terminal's foreground job, as a shell would."""
    os.setpgid(0, 0)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
    os.tcsetpgrp(slave, os.getpid())
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def start_program(slave: int, control: int) -> subprocess.Popen[bytes]:
    with open(control, "rb", closefd=False) as messages:
        request = json.loads(messages.readline())
    fcntl.ioctl(slave, termios.TIOCSCTTY, 0)
    return subprocess.Popen(
        request["command"],
        env=request["environment"],
        close_fds=False,
        preexec_fn=lambda: take_foreground(slave),  # safe, as this process has no thread yet
    )


def answer_queries(master: int, output: bytes) -> bytes:
    """Answers terminal queries, and removes them so that printing the output asks no more."""
    if answers := b"".join(_ANSWERS.get(query, b"") for query in _QUERY.findall(output)):
        with contextlib.suppress(OSError):
            os.write(master, answers)
    return _QUERY.sub(b"", output)


def relay(master: int, backlog: Backlog) -> None:
    """Copies output until no process has the terminal open and the screen has had everything."""
    terminal_is_open = True
    while terminal_is_open or backlog:
        poller = select.poll()
        if terminal_is_open:
            poller.register(master, select.POLLIN)
        if backlog:
            poller.register(backlog.pipe, select.POLLOUT)
        for descriptor, _ in poller.poll():
            if descriptor == backlog.pipe:
                backlog.send()
                continue
            try:
                backlog.add(answer_queries(master, os.read(master, _CHUNK_BYTES)))
            except BlockingIOError:
                pass
            except OSError:
                terminal_is_open = False


def main(master: int, slave: int, output: int, control: int) -> None:
    for descriptor in (master, slave, output, control):
        os.set_inheritable(descriptor, False)
    try:
        program = start_program(slave, control)
    except OSError as error:
        send_event(control, error=error.strerror)
        return
    send_event(control, pid=program.pid)

    # The standard streams are the program's alone: a pipe among them must end when it does.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)

    def report_exit() -> None:
        send_event(control, return_code=program.wait())
        os.close(slave)

    threading.Thread(target=report_exit).start()
    relay(master, Backlog(output))
    os.close(output)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""A small process that runs a command, and ends every process under it when opprof lets go.

It adopts orphans, so even a daemon in a session of its own stays under it. This file runs as a
script, and imports only the standard library.

Standard input is a socket. It brings one JSON line with what to run, and takes one line for each
event. When it is closed, as it is however opprof ends, the processes are ended.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import json
import os
import signal
import subprocess
import sys
import termios
import threading
import time

_CONTROL = 0
_PR_SET_CHILD_SUBREAPER = 36
_GRACE_S = 2.0
_KILLING_PERIOD_S = 0.05
_MAX_KILLING_S = 10.0  # a process of another user, or one that is stuck in a driver, may not die


def send_event(**event: object) -> None:
    with contextlib.suppress(OSError):
        os.write(_CONTROL, json.dumps(event).encode() + b"\n")


def reap(program: int, start_ns: int) -> None:
    """Reports the program's end, and returns when no process is left."""
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            if pid == program:
                code = os.waitstatus_to_exitcode(status)
                send_event(return_code=code, elapsed_ns=time.monotonic_ns() - start_ns)


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:
            parent = int(stat.read().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(pid))
    family = [os.getpid()]
    for member in family:
        family += children.pop(member, [])
    return family[1:]


def signal_all(number: int) -> None:
    for pid in descendants():
        with contextlib.suppress(OSError):
            os.kill(pid, number)


def end_all(reaper: threading.Thread) -> None:
    signal_all(signal.SIGTERM)
    reaper.join(_GRACE_S)
    deadline = time.monotonic() + _MAX_KILLING_S
    while reaper.is_alive() and time.monotonic() < deadline:
        signal_all(signal.SIGKILL)
        reaper.join(_KILLING_PERIOD_S)


def leave_the_terminal() -> None:
    """Leaves Ctrl-C to opprof. A new session would do that too, but would escape `nice`."""
    os.setpgrp()
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        fcntl.ioctl(terminal, termios.TIOCNOTTY)


def main() -> None:
    leave_the_terminal()
    if not (line := sys.stdin.buffer.readline()).endswith(b"\n"):
        return
    request = json.loads(line)
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    start_ns = time.monotonic_ns()
    try:
        # In a group of its own, a program that signals its whole group does not hit the keeper.
        program = subprocess.Popen(
            request["command"],
            env=request["environment"],
            stdin=subprocess.DEVNULL,
            preexec_fn=os.setpgrp,  # safe, as there is no other thread yet
        )
    except OSError as error:
        send_event(error=error.strerror)
        return
    send_event(pid=program.pid)
    reaper = threading.Thread(target=reap, args=(program.pid, start_ns), daemon=True)
    reaper.start()
    with contextlib.suppress(OSError):
        sys.stdin.buffer.read()
    end_all(reaper)


if __name__ == "__main__":
    main()

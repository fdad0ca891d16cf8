"""Reads from /proc what each thread of a process is blocked in, and what its descendants do."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from opprof import procfs
from opprof.model.stalls import Child, Wait

_MAX_THREADS = 1024
_MAX_CHILDREN = 256

# For each processor: the numbers of futex, of select and pselect6, and of the other waits.
_FUTEX, _SELECTS, _NUMBERS = {
    "x86_64": (
        202,
        (23, 270),
        {
            "sleep": (35, 230),
            "input": (0, 7, 19, 34, 42, 43, 45, 47, 128, 130, 232, 271, 281, 288, 299, 426, 441),
            "io": (1, 17, 18, 20, 40, 44, 46, 72, 73, 74, 75),
            "child": (61, 247),
        },
    ),
    "aarch64": (
        98,
        (72,),
        {
            "sleep": (101, 115),
            "input": (22, 63, 65, 73, 133, 137, 202, 203, 207, 212, 242, 243, 426, 441),
            "io": (25, 32, 64, 66, 67, 68, 71, 82, 83, 206, 211),
            "child": (95, 260),
        },
    ),
}.get(os.uname().machine, (-1, (), {}))
_KINDS: tuple[Wait, ...] = ("sleep", "input", "io", "child")
_WAITS = {number: kind for kind in _KINDS for number in _NUMBERS.get(kind, ())}
_FUTEX_PRIVATE = 128
_BY_KERNEL_FUNCTION: Mapping[str, Wait] = {
    "futex": "timed",
    "nanosleep": "sleep",
    "poll": "input",
    "read": "input",
    "do_wait": "child",
}


class ThreadReading(NamedTuple):
    tid: int  # in the process's own PID namespace
    name: str
    wait: Wait
    call: procfs.BlockedCall | None
    sleeps: int
    schedule: str  # changes whenever the thread runs; "" where the kernel does not tell

    @property
    def place(self) -> tuple[object, ...]:
        """What stays the same while a thread repeats one wait, as in a loop round `poll`."""
        return self.wait, self.call.stack if self.call else None

    @property
    def lock(self) -> tuple[int, bool]:
        """The address that it waits on, and whether other processes share it."""
        if self.call is None or self.call.number != _FUTEX:
            return 0, False
        return self.call.arguments[0], not self.call.arguments[1] & _FUTEX_PRIVATE


class ChildReading(NamedTuple):
    child: Child
    cpu_ns: int
    is_running: bool


def read_threads(pid: int, earlier: Mapping[int, ThreadReading]) -> dict[int, ThreadReading]:
    """Reads each thread, by its id as we see it. One that has not run keeps its reading."""
    readings = {}
    for tid in procfs.threads(pid)[:_MAX_THREADS]:
        entry = f"{pid}/task/{tid}"
        schedule = _optional(f"{entry}/schedstat").removeprefix("0 0 0\n")
        known = earlier.get(tid)
        # A thread that was woken and has not got a CPU yet has the same counts as before.
        if known and schedule and schedule == known.schedule and known.wait != "running":
            readings[tid] = known
            continue
        try:
            readings[tid] = _read_thread(entry, tid, schedule)
        except (OSError, ValueError, LookupError):
            continue  # it has ended
    return readings


def read_descendants(pid: int, tids: list[int]) -> list[ChildReading]:
    found: list[ChildReading] = []
    waiting = list(_children(pid, tids))
    while waiting and len(found) < _MAX_CHILDREN:
        child = waiting.pop(0)
        try:
            found.append(_read_child(child))
            waiting += _children(child, procfs.threads(child))
        except (OSError, ValueError, LookupError):
            continue  # it has been reaped
    return found


def _read_thread(entry: str, tid: int, schedule: str) -> ThreadReading:
    status = procfs.status(entry)
    state, call = status["State"][0], None
    if state in "ZX":
        raise ProcessLookupError(entry)
    if state == "S":
        call = procfs.blocked_call(entry)
        wait = _wait_of(call) or _wait_in_kernel(entry)
    else:
        wait = "running" if state == "R" else "stopped" if state in "Tt" else "io"
    own_tid = int(status.get("NSpid", str(tid)).split()[-1])
    sleeps = int(status["voluntary_ctxt_switches"])
    return ThreadReading(own_tid, status["Name"], wait, call, sleeps, schedule)


def _wait_of(call: procfs.BlockedCall | None) -> Wait | None:
    if call is None:
        return None
    if call.number == _FUTEX:
        return "timed" if call.arguments[3] else "thread"
    if call.number in _SELECTS:  # Python 3.10 sleeps by selecting no descriptor
        return "input" if call.arguments[0] else "sleep"
    return _WAITS.get(call.number)


def _wait_in_kernel(entry: str) -> Wait:
    """Tells the wait where the call may not be read, or was restarted after a pause."""
    function = _optional(f"{entry}/wchan")
    found = (wait for part, wait in _BY_KERNEL_FUNCTION.items() if part in function)
    return next(found, "unknown")


def _children(pid: int, tids: list[int]) -> Iterator[int]:
    for tid in tids:
        yield from map(int, _optional(f"{pid}/task/{tid}/children").split())


def _read_child(pid: int) -> ChildReading:
    stat = procfs.stat(pid)
    if stat.state in "ZX":
        code = os.waitstatus_to_exitcode(stat.wait_status)
        child = Child(pid, stat.name, "dead", code if code >= 0 else 128 - code)
    else:
        child = Child(pid, stat.name, "stopped" if stat.state in "Tt" else "alive")
    return ChildReading(child, stat.cpu_ns, stat.state == "R")


def _optional(entry: str) -> str:
    try:
        return procfs.read(entry)
    except OSError:
        return ""

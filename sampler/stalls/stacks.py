"""Keeps the stacks that were taken of a stalled process, for as long as they hold."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opprof.analysis.stacks.files import is_standard
from opprof.model.stacks import Frame
from opprof.model.stalls import StalledThread, Wait
from opprof.sampler.stacks.dump import ThreadStack
from opprof.sampler.stacks.packages import with_package
from opprof.sampler.stalls.waits import ThreadReading
from opprof.sampler.system.source_lines import read_source_lines

# The kernel sees one kind of wait for a lock, a queue and an event. The code tells them apart.
_WAITING_FUNCTIONS = {"wait", "get", "put", "join", "_wait_for_tstate_lock", "_shutdown", "_worker"}
_TAKES_A_LOCK = re.compile(r"^with\b|acquire\(|__enter__\(")
_WAITS_FOR_AN_EVENT = re.compile(r"\.(get|wait|join|result)\(")
_MAX_STACK_BYTES = 1 << 26


class _Taken(NamedTuple):
    stack: ThreadStack
    reading: ThreadReading
    untimed_wait: Wait  # what a wait with no timeout is for, if it is in one


class TakenStacks:
    def __init__(
        self, pid: int, stacks: Sequence[ThreadStack], readings: Mapping[int, ThreadReading]
    ) -> None:
        """`readings` are from just before the stacks were taken."""
        self.readings = readings
        stacks = [_with_packages(each, pid) for each in stacks]
        leaves = {each.frames[-1].site for each in stacks if each.frames}
        # The text is not shown, and most edits leave a line that waits where it was.
        lines = dict(read_source_lines(pid, leaves, even_if_edited=True))
        self._taken = {
            reading.tid: _Taken(stack, reading, _untimed_wait(stack.frames, lines))
            for stack in stacks
            if stack.frames and (reading := _thread_of(stack, pid, readings))
        }

    def added_to(self, thread: StalledThread, reading: ThreadReading) -> StalledThread:
        """Gives a thread its stack, unless it has gone on to wait somewhere else."""
        taken = self._taken.get(thread.tid)
        if taken is None or (reading.place != taken.reading.place and reading.wait != "running"):
            return thread
        return thread._replace(
            wait=taken.untimed_wait if thread.wait == "thread" else thread.wait,
            name=taken.stack.name or thread.name,
            holds_gil=taken.stack.holds_gil and reading.sleeps == taken.reading.sleeps,
            frames=taken.stack.frames,
        )


def _with_packages(stack: ThreadStack, pid: int) -> ThreadStack:
    return stack._replace(frames=tuple(with_package(each, pid) for each in stack.frames))


def _thread_of(
    stack: ThreadStack, pid: int, readings: Mapping[int, ThreadReading]
) -> ThreadReading | None:
    # A forked child's main thread still has its parent's id in Python's records.
    if known := next((each for each in readings.values() if each.tid == stack.tid), None):
        return known
    # The C library keeps a thread's record at the top of its stack, but not the main thread's.
    below = [
        (stack.pthread - each.call.stack, each)
        for each in readings.values()
        if each.call and 0 < stack.pthread - each.call.stack < _MAX_STACK_BYTES
    ]
    if stack.name != "MainThread" and below:
        return min(below)[1]
    is_main = stack.name in ("MainThread", "") or len(readings) == 1
    return readings.get(pid) if is_main else None


def _untimed_wait(frames: Sequence[Frame], lines: Mapping[str, str]) -> Wait:
    innermost = itertools.takewhile(lambda each: is_standard(each.path), reversed(frames))
    called = itertools.islice(innermost, 2)
    if any(each.function.rpartition(".")[2] in _WAITING_FUNCTIONS for each in called):
        return "event"
    line = lines.get(frames[-1].site, "")
    if _TAKES_A_LOCK.search(line):
        return "lock"
    return "event" if _WAITS_FOR_AN_EVENT.search(line) else "thread"

"""Keeps the figures of a job's ended processes, within bounds however many there are."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator

from opprof.model.process import Process, with_newest_events
from opprof.model.timeline import MAX_EVENTS
from opprof.model.warnings import CodedWarning, Warn

MAX_PROCESSES = 10_000
_MAX_IDLE = 8
# Dropping old events visits every process, so it waits until there are many to drop.
_TRIM_AT_EVENTS = MAX_EVENTS * 3 // 2


def has_figures(process: Process) -> bool:
    return bool(process.ops or process.ranges or process.gpu or process.open_calls)


def _most_telling_first(idle: Process) -> tuple[bool, ...]:
    has_stacks = idle.stall is not None and any(each.frames for each in idle.stall.threads)
    return not idle.warnings, not has_stacks, not idle.frameworks


class EndedProcesses:
    def __init__(self, root_pid: int) -> None:
        self._root_pid = root_pid
        self._kept: dict[int, Process] = {}  # by order of ending
        self._least_busy_first: list[tuple[float, int]] = []  # a heap
        self._idle: list[Process] = []
        self._event_count = 0
        self._left_out = 0
        self._calls_left_out = 0

    def __iter__(self) -> Iterator[Process]:
        yield from self._kept.values()
        yield from self._idle

    def add(self, process: Process) -> None:
        if not has_figures(process) and not (process.stall and process.collectives_made):
            self._idle.append(process)
            self._idle.sort(key=_most_telling_first)
            del self._idle[_MAX_IDLE:]
            return
        number = len(self._kept) + self._left_out
        self._kept[number] = process
        self._event_count += process.event_count
        heapq.heappush(self._least_busy_first, (self._busy_ns(process), number))
        if len(self._kept) > MAX_PROCESSES:
            self._leave_one_out()
        if self._event_count > _TRIM_AT_EVENTS:
            newest = with_newest_events(list(self._kept.values()))
            self._kept = dict(zip(self._kept, newest, strict=True))
            self._event_count = sum(each.event_count for each in newest)

    def warnings(self) -> Iterator[CodedWarning]:
        if self._left_out:
            yield Warn.TOO_MANY_PROCESSES.of(
                limit=MAX_PROCESSES, count=self._left_out, calls=self._calls_left_out
            )

    def _busy_ns(self, process: Process) -> float:
        if process.pid == self._root_pid:
            return math.inf  # the root process carries the exit code
        return sum(totals.whole.total_ns for totals in process.ops.values())

    def _leave_one_out(self) -> None:
        process = self._kept.pop(heapq.heappop(self._least_busy_first)[1])
        self._event_count -= process.event_count
        self._left_out += 1
        self._calls_left_out += sum(totals.whole.calls for totals in process.ops.values())

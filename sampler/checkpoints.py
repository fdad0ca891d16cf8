"""Keeps a few earlier readings of a process, from which its steady state is cut."""

from __future__ import annotations

import bisect
from collections.abc import Callable
from typing import NamedTuple

from opprof.analysis.steady.bounds import MAX_FIRST_STEPS, find_bounds, last_op_ns
from opprof.cpu_budget import CpuBudget
from opprof.model.process import Checkpoints, Process

# The times after the first op that `report --warmup` can always cut at.
_ROUND_TIMES_S = (0.5, 1, 2, 5, 10, 30, 60, 300)
_MAX_CANDIDATES = 6
_NEWEST_KEPT = 3
_QUIET_SHARE = 0.03  # a pause of this share of the loop's time so far may be the loop's end
_CPU_SHARE, _CPU_RESERVE_S = 0.001, 0.1


class Activity(NamedTuple):
    """The figures that are cheap enough to read at every glance."""

    rows: int
    calls: int
    first_step_ns: int
    last_step_ns: int


class Checkpointer:
    """A whole reading is costly, so one is taken only where a loop may have begun or ended."""

    def __init__(self, read: Callable[[], Process]) -> None:
        self._read = read
        self._round_times_s = list(_ROUND_TIMES_S)
        self._at_round_times: list[Process] = []
        self._candidates: list[Process] = []
        self._polled = self._kept = Activity(0, 0, 0, 0)
        self._polls_with_steps = 0
        self._progress_ns = 0
        self._wants_candidate = False
        self._times_due = 0
        self._budget = CpuBudget(_CPU_SHARE, _CPU_RESERVE_S)

    @property
    def is_due(self) -> bool:
        return self._wants_candidate or self._times_due > 0

    def note(self, started_ns: int, now_ns: int, activity: Activity) -> None:
        before, self._polled = self._polled, activity
        if activity.first_step_ns != before.first_step_ns:
            self._polls_with_steps = 0
        has_stepped = activity.last_step_ns != before.last_step_ns
        self._polls_with_steps += has_stepped
        if _progress(activity) != _progress(before):
            self._progress_ns = now_ns
        self._wants_candidate |= (has_stepped and self._polls_with_steps <= MAX_FIRST_STEPS) or (
            (self._has_new_work() or self._has_paused(started_ns, now_ns))
            and not self._budget.is_spent
        )
        self._times_due = bisect.bisect(self._round_times_s, (now_ns - started_ns) / 1e9)

    def take(self) -> None:
        """Takes the reading that is due. Call it just after a poll."""
        with self._budget.charging():
            reading = self._read()
            if self._times_due:
                del self._round_times_s[: self._times_due]
                self._at_round_times.append(reading)
            if self._wants_candidate:
                self._kept = self._polled
                self._add_candidate(reading)
        self._wants_candidate = False
        self._times_due = 0

    def checkpoints(self, whole: Process) -> Checkpoints:
        start, end = find_bounds(self._readings(), whole)
        if end is not None and last_op_ns(end) >= last_op_ns(whole):
            end = None
        return Checkpoints(start, end, tuple(self._at_round_times))

    def _has_new_work(self) -> bool:
        now, kept = self._polled, self._kept
        return not now.last_step_ns and (now.rows > kept.rows or now.calls > 2 * kept.calls)

    def _has_paused(self, started_ns: int, now_ns: int) -> bool:
        if _progress(self._polled) == _progress(self._kept):
            return False
        loop_ns = self._progress_ns - (self._polled.first_step_ns or started_ns)
        return now_ns - self._progress_ns > max(loop_ns, 0) * _QUIET_SHARE

    def _add_candidate(self, reading: Process) -> None:
        candidates = self._candidates
        candidates.append(reading)
        if len(candidates) > _MAX_CANDIDATES:
            chosen = find_bounds(self._readings(), reading)
            older = enumerate(candidates[:-_NEWEST_KEPT])
            spare = [at for at, each in older if not any(each is bound for bound in chosen)]
            # The one that is closest to the next says the least.
            del candidates[min(spare, key=lambda at: _gap_ns(candidates[at], candidates[at + 1]))]

    def _readings(self) -> list[Process]:
        by_time = {each.end_ns: each for each in (*self._at_round_times, *self._candidates)}
        return [by_time[time_ns] for time_ns in sorted(by_time)]


def _progress(activity: Activity) -> int:
    return activity.last_step_ns or activity.calls


def _gap_ns(earlier: Process, later: Process) -> int:
    return later.end_ns - earlier.end_ns

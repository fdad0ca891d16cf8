"""Calls and steps a second, from one reading of a profile to the next."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

from opprof.analysis.profile import Profile
from opprof.analysis.steps.summary import counted_steps, rank_count
from opprof.model.process import Process
from opprof.model.steps import Steps

RATES_KEPT = 60

_MIN_RATE_SPAN_S = 0.25
# A process's rate is 0 once it has let this many steps' time go by without one.
_OVERDUE_STEPS = 3
# After so long without a step, the rate of ops says more.
_STOPPED_S = 2

_Key = tuple[str, int]  # a process's id and epoch


class _Pace(NamedTuple):
    """A process's steps, when they were first read like this, and their rate at that time."""

    steps: Steps
    time_s: float
    per_second: float | None

    def rate_at(self, time_s: float) -> float:
        rate = self.per_second or 0
        return rate if (time_s - self.time_s) * rate <= _OVERDUE_STEPS else 0


class RateMeter:
    """Keeps the recent rates, the newest last."""

    def __init__(self, pace: float = 1) -> None:
        self.calls: dict[_Key | None, deque[float]] = {}  # None is for all together
        self.steps: deque[float] = deque(maxlen=RATES_KEPT)
        self.ended: set[_Key] = set()
        self._min_rate_span_s = _MIN_RATE_SPAN_S * pace
        self._counted: tuple[float, dict[_Key, tuple[int, int]]] | None = None
        self._paces: dict[_Key, _Pace] = {}

    def add(self, time_s: float, profile: Profile) -> None:
        then_s, before = self._counted or (None, {})
        if then_s is not None and time_s - then_s < self._min_rate_span_s:
            return
        now = {
            (each.id, each.epoch): (sum(row.whole.calls for row in each.ops.values()), each.end_ns)
            for each in profile.processes
        }
        self._counted = time_s, now
        self._add_step_rate(time_s, profile)
        if then_s is None:
            return
        # A process's end is when it was last seen alive, so it stands still only for a dead one.
        self.ended = {key for key in now.keys() & before if now[key][1] == before[key][1]}
        made: dict[_Key | None, int] = {
            key: calls - before.get(key, (0, 0))[0] for key, (calls, _) in now.items()
        }
        made[None] = sum(made.values())
        self.calls = {
            key: self.calls.get(key, deque(maxlen=RATES_KEPT)) for key in made.keys() - self.ended
        }
        for key, rates in self.calls.items():
            rates.append(made[key] / (time_s - then_s))

    def _add_step_rate(self, time_s: float, profile: Profile) -> None:
        """Goes by the ends of whole steps, so that steps longer than a reading have a rate too."""
        found = counted_steps(profile.processes)
        self._paces = {
            (each.id, each.epoch): self._pace(each, steps, time_s) for each, steps in found
        }
        paces = [each for each in self._paces.values() if each.per_second]
        ranks = max(rank_count(each for each, _ in found), 1)
        rate = sum(each.rate_at(time_s) for each in paces) / ranks
        quiet_s = min((time_s - each.time_s for each in paces), default=math.inf)
        if not rate and quiet_s > _STOPPED_S:
            self.steps.clear()
        elif not rate or not quiet_s:
            self.steps.append(rate)

    def _pace(self, process: Process, steps: Steps, time_s: float) -> _Pace:
        if (before := self._paces.get((process.id, process.epoch))) is None:
            return _Pace(steps, time_s, None)
        if (new := steps.since(before.steps)) is None or new.end_ns <= new.start_ns:
            return before
        return _Pace(steps, time_s, new.totals.whole.calls * 1e9 / (new.end_ns - new.start_ns))

"""Recent readings of a live profile, from which come windows, resets and rates."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from typing import Literal, NamedTuple

from opprof.analysis.profile import Profile
from opprof.analysis.steps.summary import counted_steps, rank_count
from opprof.formats import text
from opprof.model.process import Process
from opprof.model.steps import Steps

WINDOWS_S = (None, 10, 60)

_RATES_KEPT = 60
_MIN_RATE_SPAN_S = 0.25
_MIN_SPACING_S = 0.5
# A process's rate is 0 once it has let this many steps' time go by without one.
_OVERDUE_STEPS = 3
# After so long without a step, the rate of ops says more.
_STOPPED_S = 2


ProcessKey = tuple[str, int]


def key_of(process: Process) -> ProcessKey:
    return process.id, process.epoch


class Rates(NamedTuple):
    per_second: Sequence[float]  # the newest last
    unit: Literal["ops", "steps"]


class _Entry(NamedTuple):
    time_s: float
    profile: Profile


class _Pace(NamedTuple):
    """A process's steps, when they were first read like this, and their rate at that time."""

    steps: Steps
    time_s: float
    per_second: float | None

    def rate_at(self, time_s: float) -> float:
        rate = self.per_second or 0
        return rate if (time_s - self.time_s) * rate <= _OVERDUE_STEPS else 0


class History:
    def __init__(self, pace: float = 1) -> None:
        self.window_s: int | None = None
        self.count = 0  # of readings so far
        self._min_rate_span_s = _MIN_RATE_SPAN_S * pace
        self._rates: dict[ProcessKey | None, deque[float]] = {}  # None is for all together
        self._counted: tuple[float, dict[ProcessKey, tuple[int, int]]] | None = None
        self.step_rates: deque[float] = deque(maxlen=_RATES_KEPT)
        self._paces: dict[ProcessKey, _Pace] = {}
        self._ended: set[ProcessKey] = set()
        self._readings: deque[_Entry] = deque()
        self._paused: tuple[_Entry, ...] | None = None
        self._reset: _Entry | None = None

    @property
    def is_paused(self) -> bool:
        return self._paused is not None

    @property
    def shows_whole_run(self) -> bool:
        return self.window_s is None and self._reset is None

    @property
    def latest(self) -> Profile:
        """The newest totals, also while the view is paused."""
        return self._readings[-1].profile

    def rates_of(self, process: ProcessKey | None) -> Sequence[float]:
        """Returns the recent calls a second, of one process or of all."""
        return self._rates.get(process, ())

    def has_ended(self, process: ProcessKey) -> bool:
        return process in self._ended

    def add(self, time_s: float, profile: Profile) -> None:
        self.count += 1
        self._add_rates(time_s, profile)
        readings = self._readings
        if len(readings) > 1 and time_s - readings[-2].time_s < _MIN_SPACING_S:
            readings.pop()
        readings.append(_Entry(time_s, profile))
        longest_s = max(filter(None, WINDOWS_S))
        while len(self._readings) > 1 and time_s - self._readings[1].time_s >= longest_s:
            self._readings.popleft()

    def toggle_pause(self) -> None:
        self._paused = None if self.is_paused else tuple(self._readings)

    def next_window(self) -> None:
        self.window_s = WINDOWS_S[(WINDOWS_S.index(self.window_s) + 1) % len(WINDOWS_S)]

    def reset(self) -> None:
        """Restarts the view from zero. The program's totals and the snapshots stay whole."""
        self._paused = None
        self._reset = self._readings[-1]

    def undo_reset(self) -> None:
        self._reset = None

    def shown(self) -> Profile:
        now, start = self._ends()
        return now.profile if start is None else now.profile.since(start.profile)

    def describe(self) -> str:
        now, start = self._ends()
        if start is not None and start is self._reset:
            return f"since reset {text.clock(round((now.time_s - start.time_s) * 1e9))}"
        if self.window_s is None:
            return "since start"
        # After a stall there may be no reading from just that long ago.
        return f"last {self.window_s if start is None else int(now.time_s - start.time_s)} s"

    def _add_rates(self, time_s: float, profile: Profile) -> None:
        then_s, before = self._counted or (None, {})
        if then_s is not None and time_s - then_s < self._min_rate_span_s:
            return
        now = {
            key_of(each): (sum(row.whole.calls for row in each.ops.values()), each.end_ns)
            for each in profile.processes
        }
        self._counted = time_s, now
        self._add_step_rate(time_s, profile)
        if then_s is None:
            return
        # A process's end is when it was last seen alive, so it stands still only for a dead one.
        self._ended = {key for key in now.keys() & before if now[key][1] == before[key][1]}
        made: dict[ProcessKey | None, int] = {
            key: calls - before.get(key, (0, 0))[0] for key, (calls, _) in now.items()
        }
        made[None] = sum(made.values())
        self._rates = {
            key: self._rates.get(key, deque(maxlen=_RATES_KEPT))
            for key in made.keys() - self._ended
        }
        for key, rates in self._rates.items():
            rates.append(made[key] / (time_s - then_s))

    def _add_step_rate(self, time_s: float, profile: Profile) -> None:
        """Goes by the ends of whole steps, so that steps longer than a reading have a rate too."""
        found = counted_steps(profile.processes)
        self._paces = {key_of(each): self._pace(each, steps, time_s) for each, steps in found}
        paces = [each for each in self._paces.values() if each.per_second]
        ranks = max(rank_count(each for each, _ in found), 1)
        rate = sum(each.rate_at(time_s) for each in paces) / ranks
        quiet_s = min((time_s - each.time_s for each in paces), default=math.inf)
        if not rate and quiet_s > _STOPPED_S:
            self.step_rates.clear()
        elif not rate or not quiet_s:
            self.step_rates.append(rate)

    def _pace(self, process: Process, steps: Steps, time_s: float) -> _Pace:
        if (before := self._paces.get(key_of(process))) is None:
            return _Pace(steps, time_s, None)
        if (new := steps.since(before.steps)) is None or new.end_ns <= new.start_ns:
            return before
        return _Pace(steps, time_s, new.totals.whole.calls * 1e9 / (new.end_ns - new.start_ns))

    def _ends(self) -> tuple[_Entry, _Entry | None]:
        readings = self._paused or self._readings
        now, start = readings[-1], self._reset
        if self.window_s is not None:
            for reading in reversed(readings):
                if now.time_s - reading.time_s >= self.window_s:
                    return now, reading if start is None or reading.time_s > start.time_s else start
        return now, start

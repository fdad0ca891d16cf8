"""Recent readings of a live profile, from which come windows, resets and rates."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Literal, NamedTuple

from opprof.analysis.profile import Profile
from opprof.analysis.verdict.driver import find_driver
from opprof.formats import text
from opprof.model.process import Process
from opprof.model.steps import Steps

WINDOWS_S = (None, 10, 60)

_RATES_KEPT = 60
_MIN_RATE_SPAN_S = 0.25
_MIN_SPACING_S = 0.5
# Steps have stopped if none has ended for this many of the last one's time, and for this long.
_STOPPED_STEPS, _STOPPED_NS = 3, 2 * 10**9


ProcessKey = tuple[str, int]


def key_of(process: Process) -> ProcessKey:
    return process.id, process.epoch


class Rates(NamedTuple):
    per_second: Sequence[float]  # the newest last
    unit: Literal["ops", "steps"]


class _Entry(NamedTuple):
    time_s: float
    profile: Profile


class History:
    def __init__(self, pace: float = 1) -> None:
        self.window_s: int | None = None
        self.count = 0  # of readings so far
        self._min_rate_span_s = _MIN_RATE_SPAN_S * pace
        self._rates: dict[ProcessKey | None, deque[float]] = {}  # None is for all together
        self._counted: tuple[float, dict[ProcessKey, tuple[int, int]]] | None = None
        self.step_rates: deque[float] = deque(maxlen=_RATES_KEPT)  # of the driving process
        self._stepped: tuple[ProcessKey, Steps] | None = None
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
        self._add_step_rate(profile)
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

    def _add_step_rate(self, profile: Profile) -> None:
        """Goes by the ends of whole steps, so that steps longer than a reading have a rate too."""
        driver = find_driver(each for each in profile.processes if each.steps)
        if driver is None or (steps := driver.process.steps) is None:
            return
        key, before = self._stepped or (None, None)
        self._stepped = key_of(driver.process), steps
        # Ranks take turns at having the most time in ops.
        same = (each.steps for each in profile.processes if key_of(each) == key)
        if before is None or (now := next(same, None)) is None:
            return
        if (new := now.since(before)) and new.end_ns > new.start_ns:
            self.step_rates.append(new.totals.whole.calls * 1e9 / (new.end_ns - new.start_ns))
        elif self.step_rates:
            longest_ns = max(_STOPPED_STEPS * 1e9 / self.step_rates[-1], _STOPPED_NS)
            if driver.process.end_ns - steps.end_ns > longest_ns:
                self.step_rates.clear()

    def _ends(self) -> tuple[_Entry, _Entry | None]:
        readings = self._paused or self._readings
        now, start = readings[-1], self._reset
        if self.window_s is not None:
            for reading in reversed(readings):
                if now.time_s - reading.time_s >= self.window_s:
                    return now, reading if start is None or reading.time_s > start.time_s else start
        return now, start

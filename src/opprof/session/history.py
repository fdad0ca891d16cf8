"""Recent readings of a live profile, from which come windows, resets and rates."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.model.process import Process
from opprof.session.rates import RateMeter

WINDOWS_S = (None, 10, 60)

# Large readings are kept further apart, which bounds the memory that a minute of them takes.
_SPACING_PER_ROW_S = 0.01
_MIN_SPACING_S, _MAX_SPACING_S = 0.5, 5.0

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
        self._meter = RateMeter(pace)
        self._readings: deque[_Entry] = deque()
        self._paused: tuple[_Entry, ...] | None = None
        self._reset: _Entry | None = None
        self._window: tuple[_Entry, _Entry, Profile] | None = None  # the last that was shown

    @property
    def is_paused(self) -> bool:
        return self._paused is not None

    @property
    def shows_whole_run(self) -> bool:
        return self.window_s is None and self._reset is None

    @property
    def reset_s(self) -> float | None:
        return None if self._reset is None else self._reset.time_s

    @property
    def latest(self) -> Profile:
        """The newest totals, also while the view is paused."""
        return self._readings[-1].profile

    @property
    def step_rates(self) -> Sequence[float]:
        return self._meter.steps

    def rates_of(self, process: ProcessKey | None) -> Sequence[float]:
        """Returns the recent calls a second, of one process or of all."""
        return self._meter.calls.get(process, ())

    def has_ended(self, process: ProcessKey) -> bool:
        return process in self._meter.ended

    def add(self, time_s: float, profile: Profile) -> None:
        self.count += 1
        self._meter.add(time_s, profile)
        readings = self._readings
        if len(readings) > 1 and time_s - readings[-2].time_s < _spacing_s(profile):
            readings.pop()
        if readings:
            # A copy lacks the cached analysis, which takes far more memory than the totals do.
            readings[-1] = _Entry(readings[-1].time_s, replace(readings[-1].profile))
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
        if start is None:
            return now.profile
        # Every key asks again, and a new profile would have to be analysed again.
        if self._window is None or self._window[0] is not now or self._window[1] is not start:
            self._window = now, start, now.profile.since(start.profile)
        return self._window[2]

    def describe(self) -> str:
        now, start = self._ends()
        if start is not None and start is self._reset:
            return f"since reset {text.clock(round((now.time_s - start.time_s) * 1e9))}"
        if self.window_s is None:
            return "since start"
        # There may be no reading from just that long ago.
        return f"last {self.window_s if start is None else int(now.time_s - start.time_s)} s"

    def _ends(self) -> tuple[_Entry, _Entry | None]:
        readings = self._paused or self._readings
        now, start = readings[-1], self._reset
        if self.window_s is not None:
            for reading in reversed(readings):
                if now.time_s - reading.time_s >= self.window_s:
                    return now, reading if start is None or reading.time_s > start.time_s else start
        return now, start


def _spacing_s(profile: Profile) -> float:
    rows = sum(len(each.ops) + len(each.ranges) for each in profile.processes)
    return min(max(rows * _SPACING_PER_ROW_S, _MIN_SPACING_S), _MAX_SPACING_S)

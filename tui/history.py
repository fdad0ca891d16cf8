"""Recent readings of a live profile, from which come windows, resets and rates."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

from opprof.formats import text
from opprof.model.process import Process
from opprof.model.profile import Profile

WINDOWS_S = (None, 10, 60)

_RATES_KEPT = 60
_SHORTEST_RATE_SPAN_S = 0.25


ProcessKey = tuple[str, int]


def key_of(process: Process) -> ProcessKey:
    return process.id, process.epoch


class _Reading(NamedTuple):
    time_s: float
    profile: Profile
    calls: int


class History:
    def __init__(self) -> None:
        self.window_s: int | None = None
        self.rates: deque[float] = deque(maxlen=_RATES_KEPT)  # calls a second
        self._readings: deque[_Reading] = deque()
        self._paused: tuple[_Reading, ...] | None = None
        self._reset: _Reading | None = None

    @property
    def is_paused(self) -> bool:
        return self._paused is not None

    @property
    def latest(self) -> Profile:
        """Pausing does not hold this one back."""
        return self._readings[-1].profile

    def add(self, time_s: float, profile: Profile) -> None:
        calls = sum(row.whole.calls for each in profile.processes for row in each.ops.values())
        if self._readings and (span := time_s - self._readings[-1].time_s) >= _SHORTEST_RATE_SPAN_S:
            self.rates.append((calls - self._readings[-1].calls) / span)
        self._readings.append(_Reading(time_s, profile, calls))
        longest_s = max(filter(None, WINDOWS_S))
        while len(self._readings) > 1 and time_s - self._readings[1].time_s >= longest_s:
            self._readings.popleft()

    def toggle_pause(self) -> None:
        self._paused = None if self.is_paused else tuple(self._readings)

    def next_window(self) -> None:
        self.window_s = WINDOWS_S[(WINDOWS_S.index(self.window_s) + 1) % len(WINDOWS_S)]

    def reset(self) -> None:
        """Only the view starts afresh: the program's totals, and so snapshots, stay whole."""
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

    def _ends(self) -> tuple[_Reading, _Reading | None]:
        readings = self._paused or self._readings
        now, start = readings[-1], self._reset
        if self.window_s is not None:
            for reading in reversed(readings):
                if now.time_s - reading.time_s >= self.window_s:
                    return now, reading if start is None or reading.time_s > start.time_s else start
        return now, start

"""Fetches readings for the screen, as often as it can without taking much of a core."""

from __future__ import annotations

import statistics
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from opprof import log
from opprof.analysis.profile import Profile
from opprof.model.cpu_use import CpuUse
from opprof.session.feed import Reading
from opprof.tui.view import View

# The screen's share of a core. Where the program leaves no core free, it pays for all of that.
_SHARE, _SHARE_WITH_NO_FREE_CORE = 0.025, 0.007
_TIMES_MORE_FOR_A_TIMELINE = 5
_FREE_CORE = 0.5  # of idle CPUs, on average
_LONGEST_PERIOD_S = 5.0
# The first figures change fastest, and the user is waiting for them.
_QUICK_READINGS, _QUICK_READINGS_AFTER_RESET = 10, 3
_COSTS_KEPT = 5


class Refresher:
    """The screen's thread calls it. A worker thread analyses each reading before it is shown."""

    def __init__(
        self,
        view: View,
        prepare: Callable[[Reading], object],
        show: Callable[[Reading | None], object],
    ) -> None:
        """The worker calls `prepare` and then `show`, which hands over to the screen's thread.

        A feed that is not being recorded needs no preparing. `show` then gets None, for its latest.
        """
        self._view = view
        self._prepare = prepare
        self._show = show
        self._worker = ThreadPoolExecutor(1, "analysis")
        self._costs_s: deque[float] = deque(maxlen=_COSTS_KEPT)
        self._asked_s = time.monotonic()
        self._screen_cpu_s = time.thread_time()
        self._other_cpu_s = 0.0  # of the latest reading, on other threads
        self._is_waiting = False
        self._quick_readings_left = _QUICK_READINGS
        self._cpu_use: dict[str, CpuUse] = {}  # by process
        self._has_free_core = True

    def period_s(self, *, shows_timeline: bool) -> float:
        view = self._view
        if not view.feed.is_recording or self._quick_readings_left > 0:
            return view.reading_period_s
        share = _SHARE if self._has_free_core else _SHARE_WITH_NO_FREE_CORE
        if shows_timeline or any(process.gpu for process in view.every_process.processes):
            share *= _TIMES_MORE_FOR_A_TIMELINE
        # The median leaves out the readings between which the user pressed many keys.
        affordable_s = statistics.median(self._costs_s) / share
        return max(min(affordable_s, _LONGEST_PERIOD_S), view.reading_period_s)

    def note_reset(self) -> None:
        """A reset empties the table, which would look stuck until the next slow reading."""
        self._quick_readings_left = max(self._quick_readings_left, _QUICK_READINGS_AFTER_RESET)

    def ask_if_due(self, *, shows_timeline: bool) -> None:
        """Call it each `reading_period_s`."""
        period_s = self.period_s(shows_timeline=shows_timeline)
        # Half of the caller's period keeps a call that is a little early from being wasted.
        waited_s = time.monotonic() - self._asked_s + self._view.reading_period_s / 2
        if waited_s >= period_s:
            self.ask()

    def ask(self) -> None:
        if self._is_waiting:
            return
        self._is_waiting = True
        self._asked_s, screen_cpu_s = time.monotonic(), time.thread_time()
        self._costs_s.append(screen_cpu_s - self._screen_cpu_s + self._other_cpu_s)
        self._screen_cpu_s = screen_cpu_s
        self._view.feed.refresh(self._on_reading)

    def _on_reading(self) -> None:
        if self._view.feed.is_recording:
            self._worker.submit(self._analyse)
        else:
            self._is_waiting = False
            self._show(None)

    def _analyse(self) -> None:
        reading, began_s = self._view.feed.latest, time.thread_time()
        # The screen's thread meets any error here again, and reports it.
        with log.suppress(Exception):
            self._note_cpu_use(reading.totals)
            self._quick_readings_left -= bool(reading.totals.has_data)
            self._prepare(reading)
        self._other_cpu_s = time.thread_time() - began_s + reading.cpu_s
        self._is_waiting = False
        self._show(reading)

    def _note_cpu_use(self, profile: Profile) -> None:
        earlier, self._cpu_use = (
            self._cpu_use,
            {each.id: each.cpu_use for each in profile.processes},
        )
        recent = [use.since(earlier.get(key, CpuUse())) for key, use in self._cpu_use.items()]
        # The kernel's figures are read only while a process runs ops.
        self._has_free_core = all(
            each.cpus_idle >= _FREE_CORE for each in recent if each.watched_ns
        )

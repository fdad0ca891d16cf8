"""Keeps the chart in step with the feed, within a bounded share of a core."""

from __future__ import annotations

import time
from typing import NamedTuple

from opprof.analysis.profile import Profile
from opprof.session.feed import Reading
from opprof.tui.timeline.chart import Chart
from opprof.tui.view import View

# A chart that costs more is made at every second reading of the totals, and so on.
_BUDGET_PER_READING_S = 0.015


class _Built(NamedTuple):
    profile: Profile
    only: str | None
    chart: Chart
    is_brief: bool
    cpu_s: float


class ChartSource:
    def __init__(self, view: View) -> None:
        self._view = view
        self._built = _Built(Profile(), None, Chart(Profile(), view.name_of), False, 0)
        self._prepared: _Built | None = None
        self._asked_at = self._due_at = -1
        self._is_final = self._is_held = self._wants_brief = False
        self.needs_reading = False  # whether the chart waits for newer events than the feed has

    @property
    def chart(self) -> Chart:
        return self._built.chart

    @property
    def is_brief(self) -> bool:
        return self._built.is_brief

    @property
    def readings_left(self) -> int:
        """How many more readings of the totals will come before the next chart."""
        return max(self._due_at - self._view.history.count - 1, 0)

    def prepare(self, reading: Reading) -> None:
        """Builds the chart that `update` will want for this reading. Any thread may call it."""
        view = self._view
        is_shown = self._asked_at == view.history.count and not view.history.is_paused
        is_due = is_shown and self.readings_left == 0
        self._prepared = None
        if is_due or self.needs_reading:
            self._prepared = self._read(reading)

    def update(self, *, is_minor: bool) -> bool:
        """Makes a new chart if one is due, and returns whether it did."""
        view = self._view
        # A GPU's gaps can be told only from all events, and a finished run is read just once.
        has_gpu = any(process.gpu for process in view.every_process.processes)
        self._wants_brief = is_minor and view.feed.is_recording and not has_gpu
        must_read = self.needs_reading or self._must_read()
        self._asked_at, self._is_held = view.history.count, view.history.is_paused
        built, self._prepared = self._prepared if must_read and not view.is_final else None, None
        if must_read and built is None and view.feed.has_fresh_events:
            built = self._read(view.feed.latest)
        self.needs_reading = must_read and built is None
        if built is not None:
            self._built, self._is_final = built, view.is_final
            self._due_at = self._asked_at + 1 + int(built.cpu_s / _BUDGET_PER_READING_S)
        if self._built.only != view.only:
            chart = self._chart_of(self._built.profile)
            built = self._built = self._built._replace(only=view.only, chart=chart)
        return built is not None

    def _read(self, reading: Reading) -> _Built:
        began_s, only, is_brief = time.thread_time(), self._view.only, self._wants_brief
        profile = reading.brief() if is_brief else reading.profile()
        chart = self._chart_of(profile)
        return _Built(profile, only, chart, is_brief, time.thread_time() - began_s)

    def _chart_of(self, profile: Profile) -> Chart:
        view = self._view
        is_growing = view.feed.is_live and not (view.is_final or view.feed.playback)
        return Chart(view.narrowed(profile), view.name_of, is_growing=is_growing)

    def _must_read(self) -> bool:
        view = self._view
        if self._is_final:
            return False
        if view.history.is_paused:
            # A pause holds what is on screen, unless the timeline was not on screen.
            return not self._is_held and self._asked_at != view.history.count
        lacks_events = self._built.is_brief and not self._wants_brief
        return view.is_final or self._is_held or lacks_events or view.history.count >= self._due_at

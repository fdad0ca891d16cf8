"""Keeps the chart in step with the feed, within a bounded share of a core."""

from __future__ import annotations

import time

from opprof.analysis.profile import Profile
from opprof.tui.timeline.chart import Chart
from opprof.tui.view import View

# A chart that costs more is made at every second reading of the totals, and so on.
_BUDGET_PER_READING_S = 0.015
_MINOR_BUDGET_PER_READING_S = 0.008  # for the strip, beside which the table has its own cost


class ChartSource:
    def __init__(self, view: View) -> None:
        self._view = view
        self._profile = Profile()
        self._only: str | None = None
        self._asked_at = self._due_at = -1
        self._is_final = self._is_held = False
        self.chart = Chart(self._profile, view.name_of)

    @property
    def readings_left(self) -> int:
        """How many more readings of the totals will come before the next chart."""
        return max(self._due_at - self._view.history.count - 1, 0)

    def update(self, *, is_minor: bool) -> bool:
        """Makes a new chart if one is due, and returns whether it did."""
        view, began_s = self._view, time.thread_time()
        if must_read := self._must_read():
            self._profile, self._is_final = view.feed.latest.profile(), view.is_final
        self._asked_at, self._is_held = view.history.count, view.history.is_paused
        if not must_read and self._only == view.only:
            return False
        is_growing = view.feed.is_live and not (self._is_final or view.feed.playback)
        self._only = view.only
        self.chart = Chart(view.narrowed(self._profile), view.name_of, is_growing=is_growing)
        if must_read:
            budget_s = _MINOR_BUDGET_PER_READING_S if is_minor else _BUDGET_PER_READING_S
            skipped = int((time.thread_time() - began_s) / budget_s)
            self._due_at = self._asked_at + 1 + skipped
        return True

    def _must_read(self) -> bool:
        view = self._view
        if self._is_final:
            return False
        if view.history.is_paused:
            # A pause holds what is on screen, unless the timeline was not on screen.
            return not self._is_held and self._asked_at != view.history.count
        return view.is_final or self._is_held or view.history.count >= self._due_at

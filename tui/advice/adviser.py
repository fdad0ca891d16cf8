"""Keeps the screen's advice up to date, without holding up the screen."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence

from opprof.advice.selection import needs_single_events
from opprof.analysis.advice import Advice
from opprof.analysis.profile import Profile
from opprof.cpu_budget import CpuBudget
from opprof.tui.view import View

_MIN_PAUSE_S = 2.0
_CPU_SHARE, _CPU_RESERVE_S = 0.002, 0.2


class Adviser:
    def __init__(self, view: View) -> None:
        self.advice: Sequence[Advice] = ()
        self._view = view
        self._subject: object = None
        self._kind = ""
        self._due_s = 0.0
        self._budget = CpuBudget(_CPU_SHARE, _CPU_RESERVE_S)

    def update(self, then: Callable[[], object]) -> None:
        """Works the advice out again if it is due. `then` is called on another thread."""
        view = self._view
        subject = (view.only, view.history.window_s, view.history.reset_s, view.is_final)
        if subject != self._subject:
            self._subject = subject
        elif view.is_final or view.history.is_paused or not self._is_due():
            return
        read, self._kind = self._profile_reader(), view.shown.verdict.kind
        if view.is_final:
            self.advice = read().advice
        else:
            self._due_s = math.inf
            threading.Thread(target=self._work, args=(read, subject, then), daemon=True).start()

    def _is_due(self) -> bool:
        """Advice also follows a new kind of verdict at once, or the two could contradict."""
        is_affordable = not self._budget.is_spent or self._view.shown.verdict.kind != self._kind
        return is_affordable and time.monotonic() >= self._due_s

    def _profile_reader(self) -> Callable[[], Profile]:
        view = self._view
        shown, reading = view.shown, view.feed.latest
        # Only the profile of the whole run has single events.
        if needs_single_events(shown):
            return lambda: view.narrowed(reading.profile())
        return lambda: shown

    def _work(
        self, read: Callable[[], Profile], subject: object, then: Callable[[], object]
    ) -> None:
        with self._budget.charging():
            advice = read().advice
        if subject == self._subject:
            self.advice = advice
            self._due_s = time.monotonic() + _MIN_PAUSE_S
            then()

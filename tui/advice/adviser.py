"""Keeps the screen's advice up to date, without holding up the screen."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence

from opprof.advice.selection import needs_single_events
from opprof.analysis.advice import Advice
from opprof.analysis.profile import Profile
from opprof.tui.view import View

_MIN_PAUSE_S = 2.0
_PAUSE_PER_WORK = 100  # so that advice takes about 1% of a core at most


class Adviser:
    def __init__(self, view: View) -> None:
        self.advice: Sequence[Advice] = ()
        self._view = view
        self._subject: object = None
        self._due_s = 0.0

    def update(self, then: Callable[[], object]) -> None:
        """Works the advice out again if it is due. `then` is called on another thread."""
        view = self._view
        subject = (view.only, view.history.describe(), view.is_final)
        if subject != self._subject:
            self._subject = subject
        elif view.is_final or view.history.is_paused or time.monotonic() < self._due_s:
            return
        read = self._profile_reader()
        if view.is_final:
            self.advice = read().advice
        else:
            self._due_s = math.inf
            threading.Thread(target=self._work, args=(read, subject, then), daemon=True).start()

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
        start_s = time.thread_time()
        advice = read().advice
        if subject == self._subject:
            self.advice = advice
            pause_s = max(_MIN_PAUSE_S, _PAUSE_PER_WORK * (time.thread_time() - start_s))
            self._due_s = time.monotonic() + pause_s
            then()

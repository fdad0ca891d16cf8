"""What all tabs look at: a stretch of the run, and all its processes or one."""

from __future__ import annotations

from dataclasses import replace

from opprof.model.process import Process
from opprof.model.profile import Profile
from opprof.tui.feed import Feed
from opprof.tui.history import History, ProcessKey, key_of


class View:
    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.history = History()
        self.is_final = False  # whether the history has the feed's last figures
        self.only: ProcessKey | None = None
        self.every_process = Profile()  # within the window
        self.shown = Profile()  # within the window, and narrowed

    @property
    def chosen_process(self) -> Process | None:
        processes = self.history.latest.processes
        return next((each for each in processes if key_of(each) == self.only), None)

    def settle(self) -> None:
        """To be called after any change, before the tabs read the view."""
        if self.only is not None and self.chosen_process is None:
            self.only = None
        self.every_process = self.history.shown()
        self.shown = self.narrowed(self.every_process)

    def narrowed(self, profile: Profile) -> Profile:
        if self.only is None:
            return profile
        chosen = tuple(each for each in profile.processes if key_of(each) == self.only)
        return replace(profile, processes=chosen)

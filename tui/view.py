"""What all tabs look at: a stretch of the run, and all its processes or one."""

from __future__ import annotations

from dataclasses import replace

from opprof.model.process import Process
from opprof.model.profile import Profile
from opprof.model.ranks import Lag, find_lag, ranks_of
from opprof.tui.feed import Feed
from opprof.tui.history import History, ProcessKey, key_of
from opprof.tui.playback import Playback

_READING_PERIOD_S = 0.5
# CUPTI adds 0.1 s, and GPU work is to be on screen within half a second.
_READING_PERIOD_WITH_A_GPU_S = 0.3


class View:
    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        # How much of the program's time passes in a second on screen.
        self.pace = feed.speed if isinstance(feed, Playback) else 1
        self.history = History(self.pace)
        self.is_final = False  # whether the history has the feed's last figures
        self.only: ProcessKey | None = None
        self.every_process = Profile()  # within the window
        self.shown = Profile()  # within the window, and narrowed
        self.ranks: set[ProcessKey] = set()
        self.lag: Lag | None = None

    @property
    def reading_period_s(self) -> float:
        is_recording = not (self.is_final or isinstance(self.feed, Playback))
        has_gpu = any(process.gpu for process in self.every_process.processes)
        return _READING_PERIOD_WITH_A_GPU_S if is_recording and has_gpu else _READING_PERIOD_S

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
        # From the whole run: in a short window a rank may show none of the signs that it is one.
        self.ranks = set(map(key_of, ranks_of(self.history.latest.processes)))
        processes = self.every_process.processes
        self.lag = find_lag([each for each in processes if key_of(each) in self.ranks])

    def is_worker(self, process: Process) -> bool:
        return process.rank is not None and key_of(process) not in self.ranks

    def name_of(self, process: Process) -> str:
        if process.rank is None:
            return f"pid {process.pid}"
        return f"{'worker of ' * self.is_worker(process)}rank {process.rank}, pid {process.pid}"

    def narrowed(self, profile: Profile) -> Profile:
        if self.only is None:
            return profile
        chosen = tuple(each for each in profile.processes if key_of(each) == self.only)
        return replace(profile, processes=chosen)

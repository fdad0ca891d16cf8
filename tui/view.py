"""What all tabs look at: a window of the run, for all its processes or for one."""

from __future__ import annotations

from dataclasses import replace

from opprof.analysis.epochs import summed
from opprof.analysis.profile import Profile
from opprof.analysis.ranks import Lag, find_lag, ranks_of
from opprof.model.process import Process
from opprof.session.feed import Feed
from opprof.session.follow.feed import Follower
from opprof.session.follow.history import NodeHistory
from opprof.session.follow.job import Job
from opprof.session.history import History, Rates, key_of

_READING_PERIOD_S = 0.5
# CUPTI adds 0.1 s, and GPU work is to be on screen within half a second.
_READING_PERIOD_WITH_A_GPU_S = 0.3
# After an attach, the first reading often comes just before the first op.
_EAGER_READINGS, _EAGER_PERIOD_S = 8, 0.1


class View:
    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        # How much of the program's time passes in a second on screen.
        self.pace = feed.playback.speed if feed.playback else 1
        self.history = History(self.pace)
        self.is_final = False  # whether the history has the feed's last figures
        self.only: str | None = None  # the id of the chosen process
        self.every_process = Profile()  # within the window
        self.listed: list[Process] = []  # the same, with the epochs of each process summed
        self.shown = Profile()  # within the window, and narrowed
        self.ranks: set[str] = set()  # the ids of the processes that are ranks
        self.lag: Lag | None = None
        self._shown_only: str | None = None
        if isinstance(feed, Follower):
            history = self.history = NodeHistory()
            feed.prepare = lambda job: _analyse(job, history.prepare(job))

    @property
    def reading_period_s(self) -> float:
        is_recording = self.feed.is_recording
        if is_recording and self.history.count < _EAGER_READINGS and not self.every_process.ops:
            return _EAGER_PERIOD_S
        has_gpu = any(process.gpu for process in self.every_process.processes)
        return _READING_PERIOD_WITH_A_GPU_S if is_recording and has_gpu else _READING_PERIOD_S

    @property
    def chosen_process(self) -> Process | None:
        """The chosen process's newest epoch."""
        chosen = (each for each in self.history.latest.processes if each.id == self.only)
        return max(chosen, key=lambda each: each.end_ns + each.wall_offset_ns, default=None)

    @property
    def rates(self) -> Rates:
        """Recent steps a second while the job makes steps, and otherwise calls a second."""
        process = self.chosen_process
        if process is None and (step_rates := self.history.step_rates):
            return Rates(step_rates, "steps")
        return Rates(self.history.rates_of(key_of(process) if process else None), "ops")

    def prepare(self, whole: Profile) -> None:
        """Does the slow part of showing a new reading. Any thread may call it."""
        if self.history.shows_whole_run and self.only is None and not self.history.is_paused:
            _analyse(whole, whole)

    def recompute(self) -> None:
        """Updates the derived fields. Call it after any change, before the tabs read the view."""
        if self.only is not None and self.chosen_process is None:
            self.only = None
        if isinstance(self.feed, Follower):
            self.feed.choose(self.only)
        before, self.every_process = self.every_process, self.history.shown()
        if self.every_process is not before or self.only != self._shown_only:
            self.shown, self._shown_only = self.narrowed(self.every_process), self.only
        if self.every_process is before:
            return
        # From the whole run: in a short window a rank may show none of the signs that it is one.
        self.ranks = {each.id for each in ranks_of(self.history.latest.processes)}
        self.listed = summed(self.every_process.processes)
        steady = summed(self.every_process.steady.processes)
        self.lag = find_lag([each for each in steady if each.id in self.ranks])

    def is_worker(self, process: Process) -> bool:
        return process.rank is not None and process.id not in self.ranks

    def name_of(self, process: Process) -> str:
        if process.rank is None:
            return f"pid {process.pid}"
        role = "worker of rank" if self.is_worker(process) else "rank"
        return f"{role} {process.rank}, pid {process.pid}"

    def narrowed(self, profile: Profile) -> Profile:
        if self.only is None:
            return profile
        closeup = profile.closeup.processes if isinstance(profile, Job) and profile.closeup else ()
        chosen = tuple(each for each in closeup if each.id == self.only)
        chosen = chosen or tuple(each for each in profile.processes if each.id == self.only)
        return replace(profile, processes=chosen)


def _analyse(whole: Profile, shown: Profile) -> None:
    """Fills the profiles' caches, which for hundreds of ops or ranks would hold up the screen."""
    _ = whole.ops, whole.memory_use, shown.ops, shown.verdict, shown.steady_steps, shown.open_calls
    _ = shown.places

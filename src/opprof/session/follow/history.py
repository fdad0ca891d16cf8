"""Windows, resets and rates of a job whose files change now and then, each at its own time."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from opprof.analysis.profile import Profile
from opprof.analysis.steps.summary import counted_steps, rank_count
from opprof.formats import text
from opprof.session.follow.job import IN_THE_JOB, RECORDING, Job, Node, merged
from opprof.session.follow.node_file import Content, Save
from opprof.session.history import History, ProcessKey, key_of
from opprof.session.rates import RATES_KEPT


class _Cut(NamedTuple):
    """What is shown of a job, and the settings that it was made for."""

    job: Job
    window_s: int | None
    reset: Job | None
    shown: Profile


class NodeHistory(History):
    """Every figure goes by the saves of a node and its own clock, not by when they were read."""

    def __init__(self) -> None:
        super().__init__()
        self._job = Job()
        self._held: Job | None = None
        self._at_reset: Job | None = None
        self._nodes: dict[ProcessKey, Node] = {}
        self._call_rates: deque[float] = deque(maxlen=RATES_KEPT)
        self._step_rates: deque[float] = deque(maxlen=RATES_KEPT)
        self._cut: _Cut | None = None
        self._prepared: _Cut | None = None

    @property
    def is_paused(self) -> bool:
        return self._held is not None

    @property
    def shows_whole_run(self) -> bool:
        return self.window_s is None and self._at_reset is None

    @property
    def latest(self) -> Job:
        return self._job

    @property
    def step_rates(self) -> Sequence[float]:
        return self._step_rates

    def node_of(self, process: ProcessKey) -> Node | None:
        return self._nodes.get(process)

    def rates_of(self, process: ProcessKey | None) -> Sequence[float]:
        if process is None:
            return self._call_rates
        node = self._nodes.get(process)
        is_known = node and node.state in RECORDING
        return (
            node.content.call_rates.get(process, ()) if is_known and node and node.content else ()
        )

    def has_ended(self, process: ProcessKey) -> bool:
        if (node := self._nodes.get(process)) is None or node.content is None:
            return False
        return node.state == "finished" or process in node.content.ended

    def add(self, time_s: float, profile: Profile) -> None:
        self.count += 1
        if profile is not self._job:
            job = self._job = cast(Job, profile)
            members = (each for each in job.nodes if each.state in IN_THE_JOB)
            self._nodes = {key_of(one): each for each in members for one in each.processes}
            self._add_rates([e.content for e in job.nodes if e.content and e.state in RECORDING])

    def toggle_pause(self) -> None:
        self._held = None if self.is_paused else self._job

    def reset(self) -> None:
        self._held, self._at_reset = None, self._job

    def undo_reset(self) -> None:
        self._at_reset = None

    def prepare(self, job: Job) -> Profile:
        """Returns what will be shown of a job that is about to be added. Any thread may call it."""
        self._prepared = self._cut_of(job)
        return self._prepared.shown

    def shown(self) -> Profile:
        self._cut = self._cut_of(self._held or self._job)
        return self._cut.shown

    def describe(self) -> str:
        job, reset = self._held or self._job, self._at_reset
        spans_s = [
            round(node.content.time_s - start.time_s)
            for node in job.nodes
            if node.content and node.state in RECORDING
            if (start := _window_start(node, job, self.window_s))
            and not _is_before_reset(start, node, reset)
        ]
        if spans_s:
            low, high = min(spans_s), max(spans_s)
            return f"last {low} s" if low == high else f"last {low} to {high} s"
        if reset is not None:
            return f"since reset {text.clock(round((job.time_s - reset.time_s) * 1e9))}"
        return "since start" if self.window_s is None else f"last {self.window_s} s"

    def _add_rates(self, contents: Sequence[Content]) -> None:
        if not contents:
            self._call_rates.clear()
            self._step_rates.clear()
        if not (contents and all(None in each.call_rates for each in contents)):
            return  # a sum over only some of the nodes would be too low
        self._call_rates.append(sum(each.call_rates[None][-1] for each in contents))
        ranks = [
            rank_count(process for process, _ in counted_steps(each.profile.processes))
            for each in contents
        ]
        steps = [
            each.step_rate * max(count, 1)
            for each, count in zip(contents, ranks, strict=True)
            if each.step_rate is not None
        ]
        if steps:
            self._step_rates.append(sum(steps) / max(sum(ranks), 1))
        else:
            self._step_rates.clear()

    def _cut_of(self, job: Job) -> _Cut:
        window_s, reset = self.window_s, self._at_reset
        for cut in (self._cut, self._prepared):
            if cut and cut.job is job and cut.window_s == window_s and cut.reset is reset:
                return cut
        is_whole = window_s is None and reset is None
        return _Cut(job, window_s, reset, job if is_whole else _part_of(job, window_s, reset))


def _part_of(job: Job, window_s: int | None, reset: Job | None) -> Job:
    parts = []
    for node in job.nodes:
        if node.content and node.state in IN_THE_JOB:
            earlier = _profile_at_start(node, job, window_s, reset)
            profile = node.content.profile
            parts.append(profile if earlier is None else profile.since(earlier))
    closeup = job.closeup
    if closeup and _reaches_back(closeup, window_s, reset):
        closeup = _part_of(closeup, window_s, reset.closeup if reset else None)
    else:
        closeup = None
    part = merged(job.nodes, job.time_s, parts)
    return replace(part, run_warnings=job.run_warnings, closeup=closeup)


def _reaches_back(closeup: Job, window_s: int | None, reset: Job | None) -> bool:
    """Returns whether a node has been read in detail since the beginning of what is shown."""
    [node] = closeup.nodes
    if reset is not None:
        return reset.closeup is not None and reset.closeup.nodes[0].path == node.path
    start = _window_start(node, closeup, window_s)
    return not (start and node.content) or node.content.time_s - start.time_s >= (window_s or 0)


def _profile_at_start(
    node: Node, job: Job, window_s: int | None, reset: Job | None
) -> Profile | None:
    assert node.content is not None
    start = _window_start(node, job, window_s)
    if start is None or _is_before_reset(start, node, reset):
        at_reset = _content_at(reset, node)
        return at_reset.profile if at_reset else None
    return node.content.profile if start is node.content.saves[-1] else start.excerpt.decode()


def _window_start(node: Node, job: Job, window_s: int | None) -> Save | None:
    """Returns the newest save that is old enough, or else the oldest. None is the run's start."""
    if window_s is None or (content := node.content) is None:
        return None
    # What a node did before it stopped leaves the window, while the others go on.
    back_s = window_s - (0 if node.state in RECORDING else _end_s(job) - node.saved_s)
    if content.length_s <= back_s:
        return None
    old_enough = (each for each in content.saves[::-1] if content.time_s - each.time_s >= back_s)
    return next(old_enough, content.saves[0])


def _end_s(job: Job) -> float:
    """Returns when a window ends: now, or at the last save of a job that has stopped."""
    members = (each for each in job.nodes if each.state in IN_THE_JOB)
    return max(job.time_s if each.state in RECORDING else each.saved_s for each in members)


def _is_before_reset(start: Save, node: Node, reset: Job | None) -> bool:
    at_reset = _content_at(reset, node)
    return at_reset is not None and start.time_s <= at_reset.time_s


def _content_at(job: Job | None, node: Node) -> Content | None:
    return (
        next((each.content for each in job.nodes if each.path == node.path), None) if job else None
    )

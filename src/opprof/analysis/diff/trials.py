"""Compares repeated runs of one command under several settings. See docs/reference/diff.md."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from opprof.analysis.advice import Setting
from opprof.analysis.diff.run import TimedRun
from opprof.analysis.diff.student import Error, bound
from opprof.analysis.diff.total import (
    MIN_CHANGE,
    Basis,
    TotalVerdict,
    bases,
    headline,
    times_ns,
    verdict_of,
    work_ratio,
)
from opprof.analysis.profile import Profile
from opprof.errors import OpprofError

# "process" is the time from the launch to the exit.
TrialBasis = Basis | Literal["process"]

MIN_RUNS = 2
CONFIDENCE = 0.995  # that all the intervals hold together

_MAX_LOG_NOISE = math.log(1000)
_SAME_LENGTH = 1.15


class Timing(NamedTuple):
    """One run."""

    times_ns: Mapping[TrialBasis, float]  # on each basis that applies, the best first
    work: float = 1  # how many times the first run's work it did


class Stopwatch:
    """Times runs as the diff does, keeping only the first. That one says what equal work is."""

    def __init__(self) -> None:
        self._first: TimedRun | None = None

    def time(self, profile: Profile, elapsed_ns: int | None) -> Timing:
        timing: dict[TrialBasis, float] = {}
        work = 1.0
        if profile.ops:
            run = TimedRun(profile)
            self._first = self._first or run
            runs = [self._first, run]
            work = work_ratio(*runs)
            # The time per call would miss what a setting does to the time between ops.
            usable: list[Basis] = [each for each in bases(runs) if each != "rate"]
            for basis in (*usable, "work"):
                if (ns := times_ns(basis, runs)[1]) > 0:
                    timing[basis] = ns
            if elapsed_ns and (
                _mostly_follows_its_ops(run, elapsed_ns)
                if run is self._first
                else _differ_in_tails(*runs)
            ):
                timing.clear()
        return Timing(timing | {"process": elapsed_ns} if elapsed_ns else timing, work)


@dataclass(eq=False)
class Series:
    """The runs of one setting. The baseline's setting is empty."""

    setting: Setting
    timings: list[Timing] = field(default_factory=list)
    failure: str | None = None  # why it was dropped


class Trial(NamedTuple):
    """A setting's result. The figures are None if it failed."""

    env: Setting
    verdict: TotalVerdict | Literal["failed"]
    gain: float | None = None  # how many times as fast as the baseline
    low: float | None = None
    high: float | None = None
    time_ns: float | None = None
    failure: str | None = None


class Trials(NamedTuple):
    basis: TrialBasis
    runs: int  # of each setting
    baseline_ns: float
    trials: Sequence[Trial]  # the best first

    @property
    def winner(self) -> Trial | None:
        return next((each for each in self.trials if each.verdict == "faster"), None)


def judge(baseline: Series, others: Sequence[Series]) -> Trials:
    """Uses the rounds that every setting has completed."""
    working = [each for each in others if each.failure is None]
    runs = min(len(each.timings) for each in (baseline, *working))
    basis = _basis([each.timings[:runs] for each in (baseline, *working)])

    def logs_of(series: Series) -> list[float]:
        return [math.log(timing.times_ns[basis]) for timing in series.timings[:runs]]

    # The more settings are tried, the likelier it is that one looks good by chance (Bonferroni).
    confidence = 1 - (1 - CONFIDENCE) / max(len(working), 1)
    trials = [
        _trial(each.setting, logs_of(baseline), logs_of(each), confidence) for each in working
    ]
    trials.sort(key=lambda trial: (trial.verdict != "faster", trial.time_ns))
    trials += (
        Trial(each.setting, "failed", failure=each.failure) for each in others if each.failure
    )
    return Trials(basis, runs, math.exp(statistics.fmean(logs_of(baseline))), trials)


def _trial(
    setting: Setting, baseline: Sequence[float], own: Sequence[float], confidence: float
) -> Trial:
    """Takes the logarithms of the times."""
    margin = math.exp(min(bound([Error.of_difference(baseline, own)], confidence), _MAX_LOG_NOISE))
    gain = math.exp(statistics.fmean(baseline) - statistics.fmean(own))
    verdict = verdict_of(1 / gain - 1, max(margin - 1, MIN_CHANGE))
    time_ns = math.exp(statistics.fmean(own))
    return Trial(setting, verdict, gain, gain / margin, gain * margin, time_ns)


def _basis(by_setting: Sequence[Sequence[Timing]]) -> TrialBasis:
    timings = [timing.times_ns for runs in by_setting for timing in runs]
    shared = [basis for basis in timings[0] if all(basis in timing for timing in timings)]
    if not shared:
        raise OpprofError(
            "the runs cannot be compared: they were stopped before they had any op in common. "
            "Give a longer --duration."
        )
    # A program that stops itself by the clock takes as long every time, but its work varies.
    if shared[0] == "wall" and "work" in shared:
        wall_ns = [timing["wall"] for timing in timings]
        has_varied = any(len({timing.work for timing in runs}) > 1 for runs in by_setting)
        if has_varied and max(wall_ns) < _SAME_LENGTH * min(wall_ns):
            return "work"
    return shared[0]


def _differ_in_tails(first: TimedRun, run: TimedRun) -> bool:
    """Returns whether a setting has changed what follows the steady state, and that matters."""
    totals = filter(None, headline(first, run))
    return any(each.tails_ns and each.verdict in ("faster", "slower") for each in totals)


def _mostly_follows_its_ops(run: TimedRun, elapsed_ns: int) -> bool:
    """Returns whether the program's main work comes after its last op, where opprof sees none."""
    until_last_op_ns = (run.startup_ns or 0) + run.wall_ns + run.tail_ns
    return elapsed_ns > 3 * until_last_op_ns

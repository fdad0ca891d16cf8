"""Finds what changed between two profiles by more than noise. See docs/diff.md."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from opprof.analysis.diff.noise import MIN_OPS_FOR_DRIFT, Noise, RunNoise
from opprof.analysis.metrics import Metric
from opprof.analysis.op_table import OpStats
from opprof.analysis.profile import Profile
from opprof.errors import OpprofError
from opprof.model.keys import OpName
from opprof.model.totals import PHASES

ChangeVerdict = Literal["faster", "slower", "same", "inconclusive", "added", "removed"]

MIN_CHANGE = 0.05
MIN_CALLS = 10

_DEVIATIONS = 3.0
_MEDIAN_DEVIATION_TO_ERROR = 1.4826
# A wider scatter among the ops more likely means that many of them really changed.
_MAX_SCATTER = 0.05
_CALL_RATIO_TOLERANCE = 0.02


@dataclass(frozen=True, slots=True)
class OpChange:
    """One op in both runs.

    Changes are fractions. Effects are shares of the first run's time in ops, for equal work.
    """

    op: OpName
    before: OpStats | None
    after: OpStats | None
    verdict: ChangeVerdict
    effect: float
    change: float | None = None
    net_change: float | None = None  # with the drift taken out
    noise: float | None = None  # the net change that chance could explain
    cause: str | None = None  # the phase that moved most, or "children"
    calls_change: float | None = None  # for equal work; None unless the count really changed
    calls_effect: float | None = None

    def values_of(self, metric: Metric) -> list[float | None]:
        """Returns the metric before and after. A sum is given per call."""
        values = []
        for row in (self.before, self.after):
            value = metric.value(row) if row else None
            values.append(value / row.calls if row and value and metric.is_sum else value)
        return values

    def change_of(self, metric: Metric) -> float | None:
        """Returns the metric's relative change, with no allowance for drift or noise."""
        before, after = self.values_of(metric)
        return after / before - 1 if before and after is not None else None


@dataclass(frozen=True, slots=True)
class Diff:
    ops: tuple[OpChange, ...]  # the largest effect first
    drift: float | None  # None with too few ops to tell
    work_ratio: float  # how many times the first run's work the second did
    warnings: tuple[str, ...]
    complete: tuple[bool | None, bool | None]  # before and after

    def regressions(self, above: float, *, ignore_drift: bool) -> list[OpChange]:
        """Returns the ops that slowed by over `above`, counting a slower drift unless ignored."""

        def slowdown(op: OpChange) -> float:
            return max(op.net_change or 0, 0 if ignore_drift else op.change or 0)

        return [op for op in self.ops if op.verdict == "slower" and slowdown(op) > above]

    def drifted_slower(self, above: float) -> bool:
        return self.drift is not None and self.drift >= MIN_CHANGE and self.drift > above


def require_comparable(before_nested: bool, after_nested: bool) -> None:
    if before_nested != after_nested:
        raise OpprofError(
            "cannot compare profiles recorded with and without --nested, because their rows mean "
            "different things. Record them alike. A trace is nested if it is opened with --nested."
        )


def ave_change(before: OpStats, after: OpStats) -> float | None:
    before_ns, after_ns = before.ave_ns, after.ave_ns
    return after_ns / before_ns - 1 if before_ns and after_ns is not None else None


def by_op(profile: Profile) -> dict[OpName, OpStats]:
    return {row.op: row for row in profile.ops.values() if row.calls}


def steady_shifts(before: Profile, after: Profile) -> dict[OpName, float]:
    """Returns the log of the Ave ratio of each op that drift is estimated from, if enough are."""
    earlier = by_op(before)
    shifts = {
        op: math.log(new.totals.whole.ave_ns / old.totals.whole.ave_ns)
        for op, new in by_op(after).items()
        if (old := earlier.get(op))
        and min(old.calls, new.calls) >= MIN_CALLS
        and min(old.total_ns, new.total_ns) > 0
    }
    return shifts if len(shifts) >= MIN_OPS_FOR_DRIFT else {}


def drift_of(shifts: Mapping[OpName, float]) -> float | None:
    return math.expm1(statistics.median(shifts.values())) if shifts else None


def compare(before: Profile, after: Profile) -> Diff:
    require_comparable(before.nested, after.nested)
    comparison = _Comparison(before, after)
    changes = map(comparison.judge, sorted({*comparison.before, *comparison.after}))
    warnings = [f"before: {each}" for each in before.warnings]
    warnings += [f"after: {each}" for each in after.warnings]
    return Diff(
        tuple(sorted(changes, key=lambda change: -abs(change.effect))),
        comparison.drift,
        comparison.work_ratio,
        tuple(warnings),
        (before.complete, after.complete),
    )


class _Comparison:
    def __init__(self, before: Profile, after: Profile) -> None:
        self.before = by_op(before)
        self.after = by_op(after)
        shifts = steady_shifts(before, after)
        self.drift = drift_of(shifts)
        self.work_ratio = _work_ratio(self.before, self.after)
        self._drift_factor = 1 + (self.drift or 0)
        self._scatter = _scatter(shifts)
        self._noise_before = RunNoise(before, shifts)
        self._noise_after = RunNoise(after, shifts)
        self._all_self_ns = sum(row.self_ns for row in self.before.values()) or 1

    def judge(self, op: OpName) -> OpChange:
        old, new = self.before.get(op), self.after.get(op)
        work = self._work_ratio_for(op, old, new)
        old_ns, new_ns = (row.self_ns if row else 0 for row in (old, new))
        effect = (new_ns / work / self._drift_factor - old_ns) / self._all_self_ns
        if old is None or new is None:
            return OpChange(op, old, new, "added" if old is None else "removed", effect)

        change = ave_change(old, new)
        net_change = None if change is None else (1 + change) / self._drift_factor - 1
        bound = self._noise_bound(op, old, new)
        verdict = _verdict(net_change, bound, min(old.calls, new.calls))
        calls_change = new.calls / work / old.calls - 1
        # A run that is cut off by the clock ends in mid-step.
        calls_changed = abs(calls_change) >= MIN_CHANGE and (
            work == 1 or abs(new.calls - old.calls * work) > max(work, 1)
        )
        return OpChange(
            op=op,
            before=old,
            after=new,
            verdict=verdict,
            effect=effect,
            change=change,
            net_change=net_change,
            noise=None if bound is None or bound > 100 else math.expm1(bound),
            cause=_cause(old, new, self._drift_factor, verdict),
            calls_change=calls_change if calls_changed else None,
            calls_effect=calls_change * old_ns / self._all_self_ns if calls_changed else None,
        )

    def _work_ratio_for(self, op: OpName, old: OpStats | None, new: OpStats | None) -> float:
        """Returns 1 for a set-up op, which runs as often in a long run as in a short one."""
        if old is None or new is None or old.calls != new.calls:
            return self.work_ratio
        return 1 if new.calls < MIN_CALLS or self._noise_after.runs_briefly(op) else self.work_ratio

    def _noise_bound(self, op: OpName, old: OpStats, new: OpStats) -> float | None:
        """Returns the largest log of an Ave ratio that chance could explain."""
        noises = (self._noise_before.of(op, old.totals), self._noise_after.of(op, new.totals))
        if not any(noises):
            return None
        return math.hypot(_DEVIATIONS * self._scatter, *map(_bound, filter(None, noises)))


def _bound(noise: Noise) -> float:
    """Returns the error's confidence bound, which is wider for few samples (Student's t)."""
    return noise.error * _DEVIATIONS * (1 + (_DEVIATIONS**2 + 1) / (4 * (noise.samples - 1)))


def _scatter(shifts: Mapping[OpName, float]) -> float:
    """Estimates how much ops vary from process to process, which one run cannot show."""
    if not shifts:
        return 0
    middle = statistics.median(shifts.values())
    deviation = statistics.median(abs(shift - middle) for shift in shifts.values())
    return min(_MEDIAN_DEVIATION_TO_ERROR * deviation, _MAX_SCATTER)


def _verdict(net_change: float | None, bound: float | None, calls: int) -> ChangeVerdict:
    if net_change is None or net_change <= -1 or calls < MIN_CALLS:
        return "inconclusive"
    if abs(net_change) < MIN_CHANGE:
        return "same"
    if bound is not None and abs(math.log1p(net_change)) <= bound:
        return "inconclusive"
    return "slower" if net_change > 0 else "faster"


def time_per_call(row: OpStats) -> dict[str, float]:
    """Splits Ave into the observed phases, and "children" if there are any."""
    parts = {str(phase): ns for phase in PHASES if (ns := row.phase_ns(phase)) is not None}
    if parts and row.total_ns > row.self_ns:
        parts["children"] = row.total_ns - row.self_ns
    return {part: ns / row.calls for part, ns in parts.items()}


def _cause(old: OpStats, new: OpStats, drift_factor: float, verdict: ChangeVerdict) -> str | None:
    before, after = time_per_call(old), time_per_call(new)
    if verdict not in ("faster", "slower") or {*before, *after} <= {"other"}:
        return None
    direction = 1 if verdict == "slower" else -1
    return max(
        before | after,
        key=lambda part: direction * (after.get(part, 0) / drift_factor - before.get(part, 0)),
    )


def _work_ratio(before: Mapping[OpName, OpStats], after: Mapping[OpName, OpStats]) -> float:
    """Returns the ratio of calls that most ops share. Ops with many calls weigh more."""
    pairs = [(before[op].calls, after[op].calls) for op in before if op in after]
    votes = [(new / old, math.log1p(min(old, new))) for old, new in pairs]

    def support(ratio: float) -> tuple[float, float]:
        near = sum(
            weight for other, weight in votes if abs(other / ratio - 1) <= _CALL_RATIO_TOLERANCE
        )
        return near, -abs(math.log(ratio))

    best = max({ratio for ratio, _ in votes}, key=support, default=1.0)
    agreeing = [
        (old, new) for old, new in pairs if abs(new / old / best - 1) <= _CALL_RATIO_TOLERANCE
    ]
    return sum(new for _, new in agreeing) / sum(old for old, _ in agreeing) if agreeing else 1.0

"""Judges each op's change, telling it from noise and from the drift. See docs/reference/diff.md."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from opprof.analysis.diff.costs import Costs
from opprof.analysis.diff.gpu import GpuChange, GpuWork, op_change
from opprof.analysis.diff.noise import MIN_OPS_FOR_DRIFT, RunNoise
from opprof.analysis.diff.run import TimedRun
from opprof.analysis.diff.student import THREE_SIGMA, bound
from opprof.analysis.diff.total import MIN_CHANGE, Total, as_compared, exceeds
from opprof.analysis.diff.total_noise import between_runs
from opprof.analysis.metrics import Metric
from opprof.analysis.op_table import OpStats
from opprof.model.keys import OpName
from opprof.model.totals import PHASES

ChangeVerdict = Literal["faster", "slower", "same", "drift", "inconclusive", "added", "removed"]

MIN_CALLS = 10

_MEDIAN_DEVIATION_TO_ERROR = 1.4826
# A wider scatter among the ops more likely means that many of them really changed.
_MAX_SCATTER = 0.05


@dataclass(frozen=True, slots=True)
class OpChange:
    """One op in both runs. Changes are fractions, and effects are shares of the first total."""

    op: OpName
    before: OpStats | None  # over the whole recording, as in a report
    after: OpStats | None
    steady: tuple[OpStats | None, OpStats | None]  # without start-up, unless that leaves nothing
    calls: tuple[float | None, float | None]  # in a step if that is the basis, and otherwise in all
    verdict: ChangeVerdict
    effect: float  # 0 for an op that is no part of the total
    is_in_total: bool
    steady_change: float | None = None  # of Ave, without start-up; the verdict rests on it
    net_change: float | None = None  # the same with the drift taken out
    noise: float | None = None  # the net change that chance could explain
    time_change: float | None = None  # of its time in a step or in the run, calls included
    cause: str | None = None  # the phase that moved most, or "children"
    calls_change: float | None = None  # for equal work; None unless the count really changed
    calls_effect: float | None = None
    gpu: GpuChange | None = None

    @property
    def name(self) -> str:
        return self.op.name

    @property
    def change(self) -> float | None:
        """The change of Ave over the whole recordings."""
        return ave_change(self.before, self.after) if self.before and self.after else None

    @property
    def calls_growth(self) -> float | None:
        """The part of `time_change` that comes from the number of calls."""
        if self.time_change is None or self.steady_change is None or self.steady_change <= -1:
            return None
        return round((1 + self.time_change) / (1 + self.steady_change) - 1, 9)

    def values_of(self, metric: Metric) -> list[float | None]:
        """Returns the metric before and after, without start-up. A sum is given per call."""
        values = []
        for steady, whole in zip(self.steady, (self.before, self.after), strict=True):
            # A steady state that was cut out by events has no bytes.
            lacks_bytes = metric.key == "allocated" and steady and metric.value(steady) is None
            row = whole if lacks_bytes else steady
            value = metric.value(row) if row else None
            values.append(value / row.calls if row and value and metric.is_sum else value)
        return values

    def change_of(self, metric: Metric) -> float | None:
        """Returns the metric's relative change, with no allowance for drift or noise."""
        before, after = self.values_of(metric)
        return after / before - 1 if before and after is not None else None

    def __repr__(self) -> str:
        change = "" if self.change is None else f", {self.change:+.1%} per call"
        return f"<OpChange {self.name!r}: {self.verdict}{change}, effect {self.effect:+.1%}>"


def ave_change(before: OpStats, after: OpStats) -> float | None:
    before_ns, after_ns = before.ave_ns, after.ave_ns
    return after_ns / before_ns - 1 if before_ns and after_ns is not None else None


def shifts_of(
    before: Mapping[OpName, OpStats], after: Mapping[OpName, OpStats]
) -> dict[OpName, float]:
    """Returns the log of the Ave ratio of each op that drift is estimated from, if enough are."""
    shifts = {
        op: math.log(new.totals.whole.ave_ns / old.totals.whole.ave_ns)
        for op, new in after.items()
        if (old := before.get(op))
        and min(old.calls, new.calls) >= MIN_CALLS
        and min(old.total_ns, new.total_ns) > 0
    }
    return shifts if len(shifts) >= MIN_OPS_FOR_DRIFT else {}


def drift_of(shifts: Mapping[OpName, float]) -> float | None:
    return math.expm1(statistics.median(shifts.values())) if shifts else None


def without_drift(change: float, drift: float | None) -> float:
    return (1 + change) / (1 + (drift or 0)) - 1


def verdict_of(
    change: float | None, drift: float | None, noise: float | None, calls: int
) -> ChangeVerdict:
    """Judges a change of Ave. Without a figure for the noise, any change of 5% counts."""
    if change is None or change <= -1 or calls < MIN_CALLS:
        return "inconclusive"
    if abs(change) < MIN_CHANGE:
        return "same"
    net_change = without_drift(change, drift)
    stands_out = net_change * change > 0 and abs(net_change) >= MIN_CHANGE
    # The change itself must be beyond the noise too, as the drift may be the others' own gain.
    if stands_out and exceeds(net_change, noise or 0) and exceeds(change, noise or 0):
        return "slower" if change > 0 else "faster"
    if drift is not None and drift * change > 0 and abs(drift) >= abs(change) / 2:
        return "drift"
    return "inconclusive" if stands_out else "same"


def time_per_call(row: OpStats) -> dict[str, float]:
    """Splits Ave into the observed phases, and "children" if there are any."""
    parts = {str(phase): ns for phase in PHASES if (ns := row.phase_ns(phase)) is not None}
    if parts and row.total_ns > row.self_ns:
        parts["children"] = row.total_ns - row.self_ns
    return {part: ns / row.calls for part, ns in parts.items()}


class OpJudge:
    def __init__(
        self,
        runs: Sequence[TimedRun],
        total: Total | None,
        costs: Sequence[Costs],
        gpus: Sequence[GpuWork],
        work_ratio: float,
    ) -> None:
        """Each sequence has the first run's item and then the second's."""
        self._runs = runs = as_compared(total, runs)
        self._total = total
        self._basis = total.basis if total else "rate"
        self._costs = costs
        self._gpus = gpus
        self._work_ratio = work_ratio
        shifts = shifts_of(*(run.steady_rows for run in runs))
        self.drift = drift_of(shifts)
        # With no drift to take out, the machine's own changes count as noise.
        self._between_runs = 3 * _scatter(shifts) if shifts else between_runs(*runs)
        self._noises = [RunNoise(run, shifts) for run in runs]

    def judge(self, op: OpName) -> OpChange:
        old, new = (run.rows.get(op) for run in self._runs)
        steady_old, steady_new = (run.steady_rows.get(op) for run in self._runs)
        if (old and not steady_old) or (new and not steady_new):
            steady_old, steady_new = old, new
        old_ns, new_ns = (each.ops_ns.get(op, 0) for each in self._costs)
        total_ns = self._total.before_ns if self._total else 1
        old_calls, new_calls = (each.calls.get(op) for each in self._costs)
        plain = OpChange(
            op=op,
            before=old,
            after=new,
            steady=(steady_old, steady_new),
            calls=(old_calls, new_calls),
            verdict="added" if old is None else "removed",
            effect=(new_ns - old_ns) / total_ns,
            is_in_total=bool(old_ns or new_ns),
        )
        if steady_old is None or steady_new is None:
            return plain

        change = ave_change(steady_old, steady_new)
        noise = self._noise(op, steady_old, steady_new)
        verdict = verdict_of(change, self.drift, noise, min(steady_old.calls, steady_new.calls))
        time_change = self._time_change(change, old_calls, new_calls)
        # An op whose calls grew longer but fewer, as with larger batches, is not slower.
        moves = (change or 0, plain.change or 0, time_change or 0)
        has_time_moved = exceeds(time_change or 0, max(noise or 0, MIN_CHANGE))
        if verdict in ("faster", "slower") and (min(moves) * max(moves) <= 0 or not has_time_moved):
            verdict = "inconclusive"
        calls_change = self._calls_change(op, old_calls, new_calls)
        return replace(
            plain,
            verdict=verdict,
            steady_change=change,
            net_change=None if change is None else without_drift(change, self.drift),
            noise=None if noise == math.inf else noise,
            time_change=time_change,
            cause=_cause(steady_old, steady_new, self.drift, verdict),
            calls_change=calls_change,
            calls_effect=None if calls_change is None else calls_change * old_ns / total_ns,
            gpu=op_change(op, *self._gpus),
        )

    def _time_change(
        self, change: float | None, old_calls: float | None, new_calls: float | None
    ) -> float | None:
        if change is None or self._basis == "rate" or not (old_calls and new_calls):
            return change
        return (1 + change) * new_calls / old_calls - 1

    def _calls_change(self, op: OpName, old: float | None, new: float | None) -> float | None:
        if not (old and new):
            return None
        work = 1 if self._basis == "step" else self._work_ratio
        # A set-up op runs as often in a long run as in a short one.
        if old == new and (work == 1 or new < MIN_CALLS or self._is_set_up(op)):
            return None
        change = new / work / old - 1
        # A run that is cut off by the clock ends in mid-step.
        is_beyond_a_step = work == 1 or abs(new - old * work) > max(work, 1)
        return change if abs(change) >= MIN_CHANGE and is_beyond_a_step else None

    def _is_set_up(self, op: OpName) -> bool:
        return op not in self._runs[1].steady_rows or self._noises[1].runs_briefly(op)

    def _noise(self, op: OpName, *rows: OpStats) -> float | None:
        """Returns the largest net change that chance could explain; None without slices."""
        pairs = zip(self._noises, rows, strict=True)
        errors = [error for noise, row in pairs if (error := noise.of(op, row.totals))]
        if not errors:
            return None
        log_noise = math.hypot(bound(errors, THREE_SIGMA), self._between_runs)
        return math.inf if log_noise > 100 else math.expm1(log_noise)


def _scatter(shifts: Mapping[OpName, float]) -> float:
    """Estimates how much ops vary from process to process, which one run cannot show."""
    middle = statistics.median(shifts.values())
    deviation = statistics.median(abs(shift - middle) for shift in shifts.values())
    return min(_MEDIAN_DEVIATION_TO_ERROR * deviation, _MAX_SCATTER)


def _cause(old: OpStats, new: OpStats, drift: float | None, verdict: ChangeVerdict) -> str | None:
    before, after = time_per_call(old), time_per_call(new)
    if verdict not in ("faster", "slower") or {*before, *after} <= {"other"}:
        return None
    direction, pace = 1 if verdict == "slower" else -1, 1 + (drift or 0)
    return max(
        before | after,
        key=lambda part: direction * (after.get(part, 0) / pace - before.get(part, 0)),
    )

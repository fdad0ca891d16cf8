"""Splits a run's total among its ops, so that their changes add up to the total's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opprof.analysis.diff.run import TimedRun
from opprof.analysis.diff.threads import wall_shares
from opprof.analysis.diff.total import Total, as_compared, mix_of, per_call_ns, steps_in_a_row
from opprof.analysis.steps.summary import without_startup
from opprof.model.keys import OpName


class Costs(NamedTuple):
    """One run's figures for one unit of the basis: a step, the whole run or an average call."""

    ops_ns: Mapping[OpName, float]  # absent for an op that is no part of the total
    between_ns: float | None  # the rest of the total; None on a basis that has only ops
    calls: Mapping[OpName, float]  # in a step if that is the basis, and otherwise in all
    parallelism: float = 1


def costs(total: Total | None, runs: Sequence[TimedRun]) -> list[Costs]:
    if total is None or total.basis == "rate":
        mix = mix_of(runs) if total else {}
        return [Costs(per_call_ns(run, mix), None, _all_calls(run)) for run in runs]
    totals_ns, runs = (total.before_ns, total.after_ns), as_compared(total, runs)
    if total.basis == "step" and (counts := steps_in_a_row(runs)):
        return list(map(_of_loop, runs, totals_ns, counts))
    return list(map(_of_step if total.basis == "step" else _of_wall_time, runs, totals_ns))


def _of_loop(run: TimedRun, total_ns: float, steps: int) -> Costs:
    """Counts the ops between the steps too."""
    assert run.steady.steps is not None
    ops_ns = {op: ns / steps for op, ns in wall_shares(run).wall_ns.items()}
    calls = {op: row.calls / run.steady.steps.count for op, row in run.steady_rows.items()}
    return Costs(*_fitted(ops_ns, total_ns), calls)


def _of_step(run: TimedRun, total_ns: float) -> Costs:
    assert run.profile.steps is not None
    per_step = without_startup(run.profile.steps, run.steady.steps).per_step
    counted = wall_shares(run).counted
    ops_ns = {op: sums.self_ns * counted[op] for op, sums in per_step.items() if op in counted}
    calls = {op: sums.calls for op, sums in per_step.items()}
    return Costs(*_fitted(ops_ns, total_ns), calls)


def _of_wall_time(run: TimedRun, total_ns: float) -> Costs:
    shares = wall_shares(run)
    ops_ns = {op: ns / run.steady_share_of(op) for op, ns in shares.wall_ns.items()}
    return Costs(*_fitted(ops_ns, total_ns), _all_calls(run), shares.parallelism)


def _fitted(ops_ns: Mapping[OpName, float], total_ns: float) -> tuple[dict[OpName, float], float]:
    """Returns the ops' times, shrunk if they overlap so as to exceed the total, and the rest."""
    in_ops_ns = sum(ops_ns.values())
    scale = total_ns / max(in_ops_ns, total_ns)
    return {op: ns * scale for op, ns in ops_ns.items()}, max(total_ns - in_ops_ns, 0)


def _all_calls(run: TimedRun) -> dict[OpName, float]:
    return {op: row.calls for op, row in run.rows.items()}

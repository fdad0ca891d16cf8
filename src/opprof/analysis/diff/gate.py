"""Decides whether a diff fails `--fail-above`."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from opprof.analysis.diff.compare import Diff
from opprof.analysis.diff.ops import MIN_CALLS, OpChange, without_drift
from opprof.analysis.diff.total import Total, exceeds
from opprof.analysis.diff.total_noise import BETWEEN_IDLE_RUNS
from opprof.errors import OpprofError

MIN_COVERAGE = 0.5


class Check(NamedTuple):
    """A change that the gate judges."""

    subject: str  # "total", "wall time", "time", or "GPU time"
    change: float  # infinite for what the first run did not have
    noise: float

    def fails(self, threshold: float) -> bool:
        return self.change > threshold and exceeds(self.change, self.noise)


def check_total(diff: Diff, threshold: float, *, ignore_drift: bool) -> Check:
    """Raises OpprofError where too little can be compared for a pass to mean anything."""
    if diff.total is None:
        raise nothing_in_common()
    check = _check_of(diff.total, "total", diff, ignore_drift=ignore_drift)
    # The time per step says nothing of what follows the steps.
    if (wall := diff.second_total) and wall.tails_ns and not check.fails(threshold):
        before_ns, after_ns = wall.tails_ns
        # A run may also be longer because it has more steps, which is no slowdown.
        as_many_steps_ns = (wall.before_ns - before_ns) * (1 + diff.total.change)
        wall = replace(wall, after_ns=min(wall.after_ns, as_many_steps_ns + after_ns))
        with_tail = _check_of(wall, "wall time", diff, ignore_drift=ignore_drift)
        check = with_tail if with_tail.fails(threshold) else check
    if diff.total.basis == "rate" and diff.coverage < MIN_COVERAGE and not check.fails(threshold):
        raise nothing_in_common()
    return check


def _check_of(total: Total, subject: str, diff: Diff, *, ignore_drift: bool) -> Check:
    if not ignore_drift or diff.drift is None:
        return Check(subject, total.change, total.noise)
    # The machine's speed is taken out, and with it most of what differs from run to run.
    variance = math.log1p(total.noise) ** 2 - diff.between_runs**2 + BETWEEN_IDLE_RUNS**2
    return Check(subject, without_drift(total.change, diff.drift), math.expm1(math.sqrt(variance)))


def check_op(diff: Diff, op: OpChange, *, ignore_drift: bool) -> list[Check]:
    """Judges the op's time on the CPU and on the GPU, with the change in its calls."""
    if op.before is None or op.after is None:
        return [Check("time", math.inf if op.before is None else -1, 0)]
    calls = min(row.calls for row in op.steady if row)
    if op.time_change is None or calls < MIN_CALLS:
        raise OpprofError(
            f"cannot judge {op.name}: that takes {MIN_CALLS} calls in each run, and one has "
            f"{calls}. Record for longer."
        )
    log_noise = math.log1p(op.noise or 0)
    if diff.drift is not None and not ignore_drift:
        log_noise = math.hypot(log_noise, diff.between_runs)
    change = without_drift(op.time_change, diff.drift if ignore_drift else None)
    checks = [Check("time", change, math.expm1(log_noise))]
    if op.gpu and op.gpu.noise is not None:
        calls_ratio = 1 + (op.calls_growth or 0)
        change = math.inf if op.gpu.change is None else (1 + op.gpu.change) * calls_ratio - 1
        checks.append(Check("GPU time", change, op.gpu.noise))
    return checks


def nothing_in_common() -> OpprofError:
    return OpprofError(
        "cannot tell which run is faster: they share too few ops, have no steps alike, and did not "
        "both run to their end. Record them whole, or mark their steps with opprof.step()."
    )

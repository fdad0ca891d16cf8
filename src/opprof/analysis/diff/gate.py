"""Decides whether a diff fails `--fail-above`."""

from __future__ import annotations

import math
from typing import NamedTuple

from opprof.analysis.diff.compare import Diff
from opprof.analysis.diff.ops import MIN_CALLS, OpChange, without_drift
from opprof.analysis.diff.total import exceeds
from opprof.analysis.diff.total_noise import BETWEEN_IDLE_RUNS
from opprof.errors import OpprofError

MIN_COVERAGE = 0.5


class Check(NamedTuple):
    """A change that the gate judges."""

    subject: str  # "total", "time", or "GPU time"
    change: float  # infinite for what the first run did not have
    noise: float

    def fails(self, threshold: float) -> bool:
        return self.change > threshold and exceeds(self.change, self.noise)


def check_total(diff: Diff, threshold: float, *, ignore_drift: bool) -> Check:
    """Raises OpprofError where too little can be compared for a pass to mean anything."""
    if diff.total is None:
        raise nothing_in_common()
    check = Check("total", diff.total.change, diff.total.noise)
    if ignore_drift and diff.drift is not None:
        # The machine's speed is taken out, and with it most of what differs from run to run.
        variance = math.log1p(check.noise) ** 2 - diff.between_runs**2 + BETWEEN_IDLE_RUNS**2
        noise = math.expm1(math.sqrt(variance))
        check = Check("total", without_drift(check.change, diff.drift), noise)
    if diff.total.basis == "rate" and diff.coverage < MIN_COVERAGE and not check.fails(threshold):
        raise nothing_in_common()
    return check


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

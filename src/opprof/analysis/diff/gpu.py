"""Compares time on the GPU, which has no drift: it is far steadier than time on the CPU."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from opprof.analysis.diff.noise import spread
from opprof.analysis.diff.run import TimedRun
from opprof.analysis.diff.student import THREE_SIGMA, Error, bound
from opprof.analysis.diff.total import MIN_CHANGE, Total, TotalVerdict, units_of, verdict_of
from opprof.model.keys import OpName
from opprof.model.totals import Totals

_MIN_LAUNCHES = 3
_MAX_LOG_NOISE = math.log(100)


class GpuChange(NamedTuple):
    """An op's GPU time per call, in the steady states."""

    change: float | None  # None if it had no GPU time before
    noise: float | None  # None with too few launches, or if work may be missing
    verdict: TotalVerdict


class GpuWork:
    """The GPU work of one run's steady state."""

    def __init__(self, run: TimedRun) -> None:
        self._run = run
        self._by_op: dict[OpName | None, list[Totals]] = {}
        processes = run.steady.processes
        for gpu in filter(None, (process.gpu for process in processes)):
            for key, totals in gpu.totals.items():
                self._by_op.setdefault(key.origin.op_name, []).append(totals)
        self._all = [totals for kernels in self._by_op.values() for totals in kernels]
        self.total_ns = sum(totals.whole.total_ns for totals in self._all)
        self.is_partial = any(each.gpu_is_partial or each.gpu_was_interrupted for each in processes)

    def per_call_ns(self, op: OpName) -> float | None:
        row = self._run.steady_rows.get(op)
        return None if row is None or row.gpu_ns is None else row.gpu_ns / row.calls

    def error(self, op: OpName | None = None) -> Error:
        """Returns the relative error of one op's GPU time, or of all of it."""
        return _error(self._by_op.get(op, []) if op else self._all)


def op_change(op: OpName, before: GpuWork, after: GpuWork) -> GpuChange | None:
    """Returns None unless both runs call the op and observe a GPU, and it has work there."""
    old_ns, new_ns = before.per_call_ns(op), after.per_call_ns(op)
    if old_ns is None or new_ns is None or not (old_ns or new_ns):
        return None
    change = new_ns / old_ns - 1 if old_ns else None
    log_noise = bound([before.error(op), after.error(op)], THREE_SIGMA)
    if before.is_partial or after.is_partial or log_noise > _MAX_LOG_NOISE:
        is_same = change is not None and abs(change) < MIN_CHANGE
        return GpuChange(change, None, "same" if is_same else "inconclusive")
    noise = max(math.expm1(log_noise), MIN_CHANGE)
    return GpuChange(change, noise, "slower" if change is None else verdict_of(change, noise))


def gpu_total(total: Total, runs: Sequence[TimedRun], gpus: Sequence[GpuWork]) -> Total | None:
    """Compares all GPU time: in a step, in the whole run, or else for equal work."""
    if not all(gpu.total_ns and not gpu.is_partial for gpu in gpus):
        return None
    basis = "work" if total.basis == "rate" else total.basis
    before_ns, after_ns = (
        gpu.total_ns / units for gpu, units in zip(gpus, units_of(basis, runs), strict=True)
    )
    errors = [error for gpu in gpus if (error := gpu.error()).size < math.inf]
    log_noise = min(bound(errors, THREE_SIGMA), _MAX_LOG_NOISE)
    return Total(basis, before_ns, after_ns, max(math.expm1(log_noise), MIN_CHANGE))


def _error(kernels: Sequence[Totals]) -> Error:
    """Sums the variances of the kernels, as kernels of one name differ less than all together."""
    total_ns = sum(totals.whole.total_ns for totals in kernels)
    if not total_ns:
        return Error(0, 1)
    freedom = sum(totals.whole.calls - 1 for totals in kernels)
    if freedom < _MIN_LAUNCHES - 1:
        return Error(math.inf, 1)
    variance = sum(totals.whole.calls * spread(totals) ** 2 for totals in kernels)
    return Error(math.sqrt(variance) / total_ns, freedom)

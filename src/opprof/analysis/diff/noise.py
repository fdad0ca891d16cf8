"""Estimates from one run how far an op's Ave could be off by chance. See docs/reference/diff.md."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.diff.run import TimedRun
from opprof.analysis.diff.student import Error
from opprof.model.keys import OpName
from opprof.model.totals import Totals

MIN_OPS_FOR_DRIFT = 5

# Neighbouring slices are correlated, so they are joined into a few blocks (batch means).
_BLOCKS = 16
_MIN_BLOCKS = 4


class RunNoise:
    def __init__(self, run: TimedRun, drifting: Collection[OpName]) -> None:
        """Removes from each block the shift that the `drifting` ops share, as a diff does."""
        self._blocks = _blocks(run)
        self._relative_ave = np.ones(_BLOCKS)
        relative_aves = np.array(
            [_relative_ave(self._blocks[op]) for op in drifting if op in self._blocks]
        )
        for block, column in enumerate(relative_aves.T):
            if len(known := column[column > 0]) >= MIN_OPS_FOR_DRIFT:
                self._relative_ave[block] = np.median(known)

    def of(self, op: OpName, totals: Totals) -> Error | None:
        """Returns the relative error of the op's Ave, or None for a profile without slices."""
        if not self._blocks:
            return None
        calls, total_ns = self._blocks.get(op, np.zeros((2, _BLOCKS)))
        blocks = int(np.count_nonzero(calls))
        if blocks < _MIN_BLOCKS or not total_ns.any():
            return _from_histogram(totals)
        expected = calls * self._relative_ave
        residuals = total_ns / total_ns.sum() - expected / expected.sum()
        return Error(math.sqrt(blocks / (blocks - 1) * (residuals**2).sum()), blocks - 1)

    def runs_briefly(self, op: OpName) -> bool:
        """Returns whether the op ran in at most half of the blocks, as a set-up op does."""
        if op not in self._blocks:
            return False
        busy = np.count_nonzero(sum(sums[0] for sums in self._blocks.values()))
        return bool(busy >= _MIN_BLOCKS and np.count_nonzero(self._blocks[op][0]) <= busy / 2)


def spread(totals: Totals) -> float:
    """Returns the standard deviation of the calls' durations, or 0 for a single call."""
    counts, latencies = totals.histogram.counts, totals.histogram.middles_ns
    if (calls := int(counts.sum())) < 2:
        return 0
    variance = np.average((latencies - np.average(latencies, weights=counts)) ** 2, weights=counts)
    return math.sqrt(variance * calls / (calls - 1))


def _blocks(run: TimedRun) -> dict[OpName, NDArray[np.float64]]:
    """Returns each op's calls and total time in each block of the steady state."""
    blocks: dict[OpName, NDArray[np.float64]] = {}
    for process, part in zip(run.profile.processes, run.steady.processes, strict=True):
        ends_ns = np.array(process.slices.ends_ns, np.int64)
        is_steady = (ends_ns > part.start_ns) & (ends_ns <= part.end_ns) | (part is process)
        block_of_slice = _block_numbers(ends_ns[is_steady])
        for op, sums in process.slices.ops.items():
            steady = np.array(sums[:2], np.float64)[:, is_steady]
            columns = [np.bincount(block_of_slice, each, _BLOCKS) for each in steady]
            blocks[op] = blocks.get(op, 0) + np.array(columns, np.float64)
    return blocks


def _block_numbers(ends_ns: NDArray[np.int64]) -> NDArray[np.int64]:
    """Goes by time, as later slices are longer. No block is skipped where the program paused."""
    if not len(ends_ns):
        return ends_ns
    by_time = (ends_ns - ends_ns[0]) * _BLOCKS // (ends_ns[-1] - ends_ns[0] + 1)
    return np.unique(by_time, return_inverse=True)[1]


def _relative_ave(sums: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns an op's Ave in each block over its overall Ave, or 0 where it did not run."""
    calls, total_ns = sums
    relative_ave: NDArray[np.float64] = (
        total_ns / np.maximum(calls, 1) * calls.sum() / (total_ns.sum() or 1)
    )
    return relative_ave


def _from_histogram(totals: Totals) -> Error:
    """Estimates the error in a run with too few slices, assuming that calls are independent."""
    calls = int(totals.histogram.counts.sum())
    if calls < 2 or not totals.whole.total_ns:
        return Error(math.inf, 1)
    return Error(spread(totals) / math.sqrt(calls) / totals.whole.ave_ns, calls - 1)

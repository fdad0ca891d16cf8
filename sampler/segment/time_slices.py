"""Cuts a run of any length into a bounded number of slices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from opprof.model.keys import OpKey, OpName, RangeKey
from opprof.model.process import OpSlices, Slices

MAX_SLICES = 128
_MIN_SLICE_NS = 20_000_000


class Slicer:
    def __init__(self) -> None:
        self._slice_ns = _MIN_SLICE_NS
        self._checkpoints: list[tuple[int, NDArray[np.int64]]] = []

    def is_due(self, now_ns: int) -> bool:
        return not self._checkpoints or now_ns - self._checkpoints[-1][0] >= self._slice_ns

    def add(self, now_ns: int, sums: NDArray[np.int64]) -> None:
        self._checkpoints.append((now_ns, sums))
        if len(self._checkpoints) == MAX_SLICES:
            self._slice_ns = 2 * (now_ns - self._checkpoints[0][0]) // MAX_SLICES
            # Polls get rarer as a run goes on, so it is the early slices that are joined.
            newest_first = [self._checkpoints[-1]]
            for each in reversed(self._checkpoints):
                if newest_first[-1][0] - each[0] >= self._slice_ns:
                    newest_first.append(each)
            self._checkpoints = newest_first[::-1]

    def capture(
        self, end_ns: int, sums: NDArray[np.int64], keys: Sequence[OpKey | RangeKey | None]
    ) -> Callable[[], Slices]:
        """Returns a function that builds the slices. They end with `sums`, and so add up to it."""
        checkpoints = [*(each for each in self._checkpoints if each[0] < end_ns), (end_ns, sums)]
        return partial(_slices, checkpoints, tuple(keys))


def _slices(
    checkpoints: Sequence[tuple[int, NDArray[np.int64]]], keys: Sequence[OpKey | RangeKey | None]
) -> Slices:
    running = np.zeros((len(keys), 3, len(checkpoints) + 1), np.int64)
    for index, (_, then) in enumerate(checkpoints, 1):
        running[: len(then), :, index] = then
    by_op: dict[OpName, NDArray[np.int64]] = {}
    for key, per_slice in zip(keys, np.diff(running), strict=True):
        if isinstance(key, OpKey) and per_slice[0].any():
            by_op[key.op] = by_op.get(key.op, 0) + per_slice
    return Slices(
        tuple(time_ns for time_ns, _ in checkpoints),
        {op: OpSlices(*map(tuple, columns.tolist())) for op, columns in by_op.items()},
    )

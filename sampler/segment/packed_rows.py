"""A compact copy of the rows by line, layer and shape at one moment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opprof.instrument import layout
from opprof.model.breakdowns import (
    BreakdownKey,
    Denormals,
    Unseen,
    Weights,
)
from opprof.model.histogram import Histogram
from opprof.model.keys import OpName
from opprof.model.totals import MAX_FIGURE, Totals, combined_by_key
from opprof.sampler.segment.row_copies import BREAKDOWN_ROWS, RowCopies
from opprof.sampler.segment.totals import PHASE_INDEXES, totals_of_row

_WORDS = BREAKDOWN_ROWS.summary.itemsize // 8
_NO_HISTOGRAM, _NO_UNSEEN = Histogram(), Unseen()


class PackedRows:
    """The rows at one moment. The screen keeps many readings, so only figures in use are kept."""

    def __init__(self, copies: RowCopies, epoch: int, keys: Sequence[BreakdownKey | None]) -> None:
        summaries = copies.summaries
        self._keys = keys  # the list may grow meanwhile
        self._is_used = (summaries["epoch"] == epoch) & (summaries["whole"]["calls"] > 0)
        self._figures = _Sparse(summaries.view(np.int64), np.full(len(summaries), _WORDS))
        firsts, pieces = zip(*copies.buckets, strict=True)
        counts = np.frombuffer(b"".join(pieces), np.uint64)
        lengths = [len(each) // counts.itemsize for each in pieces]
        self._buckets = _Sparse(counts.clip(max=MAX_FIGURE), np.array(lengths), np.array(firsts))

    def totals(self, op: OpName | None) -> dict[BreakdownKey, Totals]:
        keys, numbers, rows = self._rows_of(op)
        wholes, phases = rows["whole"].tolist(), rows["phases"].tolist()
        histograms = [
            Histogram.of(self._buckets.rows([number], layout.HISTOGRAM_BUCKETS)[0])
            if has_any
            else _NO_HISTOGRAM
            for number, has_any in zip(numbers, rows["histogram_calls"].tolist(), strict=True)
        ]
        # Two byte strings can decode to the same text, so a key may have several rows.
        totals = map(totals_of_row, wholes, phases, histograms, rows["flops"].tolist())
        return combined_by_key(zip(keys, totals, strict=True))

    def weights(self, op: OpName | None) -> dict[BreakdownKey, Weights]:
        keys, _, rows = self._rows_of(op)
        seen_ns, lead_ns = rows["whole"]["total_ns"].tolist(), rows["lead_ns"].tolist()
        short, long = _unseen(rows["unseen_short"]), _unseen(rows["unseen_long"])
        denormals = map(Denormals._make, rows["denormals"].tolist())
        weights = map(Weights, seen_ns, lead_ns, short, long, denormals)
        return dict(zip(keys, weights, strict=True))

    def _rows_of(self, op: OpName | None) -> tuple[list[BreakdownKey], list[int], NDArray[np.void]]:
        keys = {
            number: key
            for number in np.flatnonzero(self._is_used).tolist()
            if (key := self._keys[number]) is not None and op in (None, key.op)
        }
        rows = self._figures.rows(list(keys), _WORDS).view(BREAKDOWN_ROWS.summary)[:, 0]
        return list(keys.values()), list(keys), rows


def _unseen(column: NDArray[np.void]) -> list[Unseen]:
    unseen = [_NO_UNSEEN] * len(column)
    numbers = np.flatnonzero(column["millicalls"])
    used = column[numbers]
    phases_ns = map(tuple, used["phases_ns"][:, list(PHASE_INDEXES.values())].tolist())
    built = map(Unseen, used["millicalls"].tolist(), used["total_ns"].tolist(), phases_ns)
    for number, each in zip(numbers.tolist(), built, strict=True):
        unseen[number] = each
    return unseen


class _Sparse:
    """A table of numbers without its zeros."""

    def __init__(
        self, joined: NDArray[Any], lengths: NDArray[Any], first_columns: NDArray[Any] | int = 0
    ) -> None:
        starts = np.append(0, lengths.cumsum())
        used = np.flatnonzero(joined)
        self._values = joined[used].astype(np.min_scalar_type(joined.max(initial=0)))
        self._starts = used.searchsorted(starts).astype(np.int32)
        shifts = (first_columns - starts[:-1]).repeat(np.diff(self._starts))
        self._columns = (used + shifts).astype(np.uint16)

    def rows(self, numbers: Sequence[int], width: int) -> NDArray[np.int64]:
        chosen = np.array(numbers, np.intp)
        starts = self._starts[chosen]
        lengths = self._starts[chosen + 1] - starts
        at = np.arange(lengths.sum()) + (starts - lengths.cumsum() + lengths).repeat(lengths)
        table = np.zeros((len(chosen), width), np.int64)
        table[np.arange(len(chosen)).repeat(lengths), self._columns[at]] = self._values[at]
        return table

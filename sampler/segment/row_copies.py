"""A private copy of a table of rows, in which each row is as it was at one moment."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.instrument import layout
from opprof.model.histogram import Histogram
from opprof.model.totals import MAX_FIGURE
from opprof.sampler.segment.mapping import (
    RowCopier,
    Segment,
    copy_changed_breakdowns,
    copy_changed_rows,
    order_reads,
)

_ROW: Any = np.dtype(layout.Row)
_BREAKDOWN_ROW: Any = np.dtype(layout.BreakdownRow)


class Table(NamedTuple):
    summary: np.dtype[np.void]  # the part of a row that is copied, besides its histogram
    key_fields: tuple[str, ...]
    copy_changed: RowCopier


OP_ROWS = Table(
    np.dtype([(name, _ROW[name]) for name in _ROW.names[:-2]]),
    ("thread", "name", "range"),
    copy_changed_rows,
)
BREAKDOWN_ROWS = Table(_BREAKDOWN_ROW, ("name", "value"), copy_changed_breakdowns)


# The number of a histogram's first bucket in use, and 8 bytes for each from there to the last one.
Buckets = tuple[int, bytes]


def histogram_of(buckets: Buckets) -> Histogram:
    first, counts = buckets
    return Histogram(first, np.minimum(np.frombuffer(counts, np.uint64), MAX_FIGURE).view(np.int64))


class RowCopies:
    def __init__(self, segment: Segment, table: Table) -> None:
        self._segment = segment
        self._table = table
        self.summaries: NDArray[np.void] = np.zeros(0, table.summary)
        self.buckets: list[Buckets] = []

    def update(self, rows: NDArray[np.void], *, writer_is_dead: bool) -> list[int]:
        """Copies the rows that have changed, and returns their numbers.

        A row in mid-update keeps its earlier copy. If the writer is dead, such a row is taken as it
        is: it is right but for one call, which never returned.
        """
        if len(rows) < len(self.summaries):
            return []
        if len(rows) > len(self.summaries):
            self._add(rows[len(self.summaries) :])
        copied = self._table.copy_changed(
            self._segment.address, self.summaries.ctypes.data, len(rows), writer_is_dead
        )
        for row, buckets in copied:
            self.buckets[row] = buckets
        words = self.summaries.view(np.uint64).reshape(-1, self._table.summary.itemsize // 8)
        if copied and words.max() >= MAX_FIGURE:
            self.summaries["epoch"][words.max(axis=1) >= MAX_FIGURE] = 0  # leaves corrupt rows out
        return [row for row, _ in copied]

    def _add(self, new_rows: NDArray[np.void]) -> None:
        """Copies the keys of new rows. A key is written before its row is counted."""
        order_reads()
        added = np.zeros(len(new_rows), self._table.summary)
        for field in self._table.key_fields:
            added[field] = new_rows[field]
        self.summaries = np.concatenate([self.summaries, added])
        self.buckets += [(0, b"")] * len(added)

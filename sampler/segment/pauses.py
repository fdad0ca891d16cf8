"""Reads each thread's sums of garbage collections, imports and waits for the GIL."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.instrument import layout
from opprof.model.arrays import joined
from opprof.model.thread_time import PAUSE_KINDS, PauseCause
from opprof.model.totals import MAX_FIGURE
from opprof.sampler.segment.mapping import Segment, decode

_ROW: np.dtype[Any] = np.dtype(layout.PauseRow)


class _Row(NamedTuple):
    total_ns: int
    streak_ns: int
    streak_start_ns: int
    epoch: int
    other_tid: int
    thread: int
    name: int
    site: int
    kind: int


class PauseReader:
    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._table = segment.part("pauses")
        self._epoch = segment.header("epoch")
        self._rows: NDArray[np.void] = np.zeros(0, _ROW)
        self._measured = 0
        self._causes: dict[tuple[int, int, int, int], PauseCause] = {}

    def poll(self) -> None:
        tables = (
            self._table["others"][: self._segment.header("thread_count")].ravel(),
            self._table["causes"][: int(self._table["cause_count"])],
        )
        rows, measured = joined(tables, _ROW), int(self._table["measured"])
        if self._segment.header("epoch") == self._epoch:
            is_valid = (rows["epoch"] == self._epoch) & (rows["kind"] < len(PAUSE_KINDS))
            self._rows = rows.compress(is_valid & (rows["total_ns"] < MAX_FIGURE))
            self._measured = measured

    def sums(self, ends_ns: Mapping[int, int]) -> dict[int, dict[PauseCause, int]]:
        """Returns these threads' pauses up to the end of their last op or range."""
        kinds = [kind for bit, kind in enumerate(PAUSE_KINDS) if self._measured >> bit & 1]
        sums_ns = {thread: Counter({PauseCause(kind): 0 for kind in kinds}) for thread in ends_ns}
        for row in map(_Row._make, self._rows[list(_Row._fields)].tolist()):
            if row.thread in ends_ns and PAUSE_KINDS[row.kind] in kinds:
                is_later = row.streak_start_ns >= ends_ns[row.thread]
                if (ns := row.total_ns - row.streak_ns * is_later) > 0:
                    sums_ns[row.thread][self._cause(row)] += ns
        return {thread: dict(each) for thread, each in sums_ns.items()}

    def _cause(self, row: _Row) -> PauseCause:
        key = row.kind, row.name, row.site, row.other_tid
        if key not in self._causes:
            names = self._segment.names()
            self._causes[key] = PauseCause(
                PAUSE_KINDS[row.kind],
                names[row.name].text if row.name < len(names) else "",
                self._site(row.site),
                row.other_tid or None,
            )
        return self._causes[key]

    def _site(self, index: int) -> str:
        is_reserved = index < layout.EMPTY_BREAKDOWNS + layout.BREAKDOWN_COUNT
        found = None if is_reserved else self._segment.breakdown_value(index)
        return decode(found[1]) if found else ""

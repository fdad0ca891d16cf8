"""Reads the totals for each site, module and shape."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from opprof.instrument import layout
from opprof.instrument.options import FLAGS
from opprof.model.breakdowns import (
    BREAKDOWN_KINDS,
    OPTION_FOR,
    OVERFLOW,
    BreakdownKey,
    BreakdownKind,
    Breakdowns,
    LazyTotals,
)
from opprof.model.histogram import Histogram
from opprof.model.keys import OpName
from opprof.model.totals import MAX_FIGURE, Totals, combined_by_key
from opprof.model.warnings import CodedWarning, Warn
from opprof.sampler.segment.mapping import Segment, decode
from opprof.sampler.segment.row_copies import RowCopies
from opprof.sampler.segment.totals import totals_of_row
from opprof.sampler.system.source_lines import read_source_lines

_LIMITS: dict[BreakdownKind, str] = {
    "site": f"{layout.SITE_ROWS:,} pairs of an op and a line",
    "module": f"{layout.MODULE_ROWS:,} pairs of an op and a layer",
    "shape": f"{layout.SHAPES_PER_OP} shapes of one op, and {layout.SHAPE_ROWS:,} in all",
}


class BreakdownReader:
    def __init__(self, segment: Segment, pid: int | None = None) -> None:
        self._segment = segment
        self._pid = pid  # without it, no source is read
        self._table = segment.part("breakdowns")
        self._epoch = segment.header("epoch")
        self._options = self._left_out = 0
        self._copies = RowCopies()
        self._keys: list[BreakdownKey | None] = []  # None for a row that is corrupt
        self._totals: Mapping[BreakdownKey, Totals] | None = {}  # None when they are out of date
        self._kinds: set[BreakdownKind] = set()
        self._overflowed: set[BreakdownKind] = set()
        self._sites: set[str] = set()
        self._source_lines: dict[str, str] = {}

    def poll(self, *, writer_is_dead: bool) -> None:
        if self._segment.header("epoch") != self._epoch:
            return
        self._options |= self._segment.header("options")
        self._left_out = int(self._table["left_out"])
        rows = self._table["rows"][: int(self._table["row_count"])]
        if self._copies.update(rows, writer_is_dead=writer_is_dead):
            self._totals = None
        self._add_keys()

    def breakdowns(self) -> Breakdowns:
        if self._totals is None:
            reading = _PackedRows(self._copies, self._epoch, self._keys)
            self._totals = LazyTotals(reading.totals)
        asked_for = {
            kind for kind in BREAKDOWN_KINDS if self._options & FLAGS[OPTION_FOR[kind]].bit
        }
        return Breakdowns(frozenset(asked_for | self._kinds), self._totals, self._source_lines)

    def warnings(self) -> Iterator[CodedWarning]:
        for kind in sorted(self._overflowed):
            yield Warn.BREAKDOWN_FULL.of(row=OVERFLOW[kind], limit=_LIMITS[kind])
        if self._left_out:
            yield Warn.BREAKDOWN_LOST.of(count=self._left_out)

    def _add_keys(self) -> None:
        names = self._segment.names()
        new_sites: dict[str, str] = {}  # by their spelling for the file system
        for name, index in self._copies.summaries[["name", "range"]][len(self._keys) :].tolist():
            key = None
            if name < len(names) and (found := self._value(index)):
                kind, text = found
                key = BreakdownKey(
                    OpName(names[name].text, names[name].framework), kind, decode(text)
                )
                self._kinds.add(key.kind)
                if kind == "site" and key.value not in self._sites:
                    self._sites.add(key.value)
                    new_sites[os.fsdecode(text)] = key.value
            self._keys.append(key)
        if self._pid is not None and new_sites:
            lines = read_source_lines(self._pid, new_sites)
            texts = {new_sites[site]: text for site, text in lines}
            self._source_lines = self._source_lines | texts  # earlier readings share the old one

    def _value(self, index: int) -> tuple[BreakdownKind, bytes] | None:
        if 0 <= index - layout.OTHER_BREAKDOWNS < layout.BREAKDOWN_COUNT:
            overflowed = BREAKDOWN_KINDS[index - layout.OTHER_BREAKDOWNS]
            self._overflowed.add(overflowed)
            return overflowed, OVERFLOW[overflowed].encode()
        values = self._table["values"][: int(self._table["value_count"])]
        if not layout.NO_BREAKDOWN < index < len(values):
            return None
        offset, length, kind = values[index].tolist()
        text = self._table["pool"][offset : offset + min(length, layout.MAX_NAME_BYTES)].tobytes()
        return (BREAKDOWN_KINDS[kind], text) if kind < layout.BREAKDOWN_COUNT else None


class _PackedRows:
    """The rows at one moment. To save memory, only the histogram buckets in use are kept."""

    def __init__(self, copies: RowCopies, epoch: int, keys: Sequence[BreakdownKey | None]) -> None:
        summaries = copies.summaries
        self._keys = keys  # the list may grow meanwhile
        self._is_used = (summaries["epoch"] == epoch) & (summaries["whole"]["calls"] > 0)
        timings = np.concatenate([summaries["whole"][:, None], summaries["phases"]], axis=1)
        self._timings = timings.view(np.int64).reshape(len(summaries), -1, 4)
        joined = np.frombuffer(b"".join(each.counts for each in copies.buckets), np.uint64)
        starts = np.cumsum([0, *(len(each.counts) // joined.itemsize for each in copies.buckets)])
        firsts = np.array([each.first for each in copies.buckets])
        used = np.flatnonzero(joined)
        counts = joined[used].clip(max=MAX_FIGURE)
        self._counts = counts.astype(np.min_scalar_type(counts.max(initial=0)))
        self._starts = used.searchsorted(starts)
        shifts = (firsts - starts[:-1]).repeat(np.diff(self._starts))
        self._buckets = (used + shifts).astype(np.uint16)

    def totals(self, op: OpName | None) -> dict[BreakdownKey, Totals]:
        # Two byte strings can decode to the same text, so a key may have several rows.
        return combined_by_key(
            (key, self._totals_of(row))
            for row in np.flatnonzero(self._is_used).tolist()
            if (key := self._keys[row]) is not None and op in (None, key.op)
        )

    def _totals_of(self, row: int) -> Totals:
        whole, *by_index = self._timings[row].tolist()
        own = slice(self._starts[row], self._starts[row + 1])
        counts = np.zeros(layout.HISTOGRAM_BUCKETS, np.int64)
        counts[self._buckets[own]] = self._counts[own]
        return totals_of_row(whole, by_index, Histogram.of(counts))

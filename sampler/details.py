"""Reads the totals for each site, module and shape."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from opprof.instrument import layout
from opprof.model.details import DETAIL_KINDS, OPTION_FOR, OVERFLOW, DetailKey, DetailKind, Details
from opprof.model.histogram import Histogram
from opprof.model.keys import OpName
from opprof.model.totals import PHASES, Timing, Totals
from opprof.sampler.segment import ROW_SUMMARY, Segment, decode, summaries_of
from opprof.sampler.source_lines import read_source_lines

_PHASE_INDEXES = {phase: layout.Phase[phase.upper()] for phase in PHASES}
_LIMITS: dict[DetailKind, str] = {
    "site": f"{layout.SITE_ROWS:,} pairs of an op and a line",
    "module": f"{layout.MODULE_ROWS:,} pairs of an op and a layer",
    "shape": f"{layout.SHAPES_PER_OP} shapes of one op, and {layout.SHAPE_ROWS:,} in all",
}


class DetailReader:
    def __init__(self, segment: Segment, pid: int | None = None) -> None:
        self._segment = segment
        self._pid = pid  # without it, no source is read
        self._table = segment.part("details")
        self._epoch = segment.header("epoch")
        self._options = self._left_out = 0
        self._summaries: NDArray[np.void] = np.zeros(0, ROW_SUMMARY)
        self._keys: list[DetailKey | None] = []  # None for a row that makes no sense
        self._rows_of: dict[DetailKey, list[int]] = {}
        self._built_at: NDArray[np.uint64] = np.zeros(layout.MAX_DETAIL_ROWS, np.uint64)
        self._built: dict[int, Totals] = {}
        self._totals: dict[DetailKey, Totals] = {}
        self._kinds: set[DetailKind] = set()
        self._overflowed: set[DetailKind] = set()
        self._sites: set[str] = set()
        self._source_lines: dict[str, str] = {}

    def request(self, *, sites: bool, shapes: bool) -> None:
        """Asks a process that is being recorded to keep these too."""
        self._segment.request_options(sites * layout.Option.SITES | shapes * layout.Option.SHAPES)

    def poll(self, *, writer_is_dead: bool) -> None:
        if self._segment.header("epoch") != self._epoch:
            return
        self._options |= self._segment.header("options")
        self._left_out = int(self._table["left_out"])
        summaries, settled = summaries_of(self._table["rows"][: int(self._table["row_count"])])
        if len(summaries) < len(self._summaries) or not len(summaries):
            return
        if not writer_is_dead:
            summaries["epoch"][~settled] = 0
            busy = np.flatnonzero(~settled[: len(self._summaries)])
            summaries[busy] = self._summaries[busy]
        self._summaries = summaries
        self._add_keys()

    def details(self) -> Details:
        self._rebuild_changed_rows()
        asked_for = {
            kind for kind in DETAIL_KINDS if self._options & layout.Option[OPTION_FOR[kind].upper()]
        }
        return Details(
            frozenset(asked_for | self._kinds), dict(self._totals), dict(self._source_lines)
        )

    def warnings(self) -> Iterator[str]:
        for kind in sorted(self._overflowed):
            yield (
                f'Some calls are counted under "{OVERFLOW[kind]}": there is room for '
                f"{_LIMITS[kind]}. The ops' own totals are exact."
            )
        if self._left_out:
            yield f"{self._left_out:,} lines, layers or shapes of calls found no room at all."

    def _add_keys(self) -> None:
        names, new_sites = self._segment.names(), set()
        for name, detail in self._summaries[["name", "range"]][len(self._keys) :].tolist():
            key = None
            if name < len(names) and (found := self._value(detail)):
                key = DetailKey(OpName(names[name].text, names[name].framework), *found)
                self._rows_of.setdefault(key, []).append(len(self._keys))
                self._kinds.add(key.kind)
                if key.kind == "site":
                    new_sites.add(key.value)
            self._keys.append(key)
        if self._pid is not None:
            self._source_lines.update(read_source_lines(self._pid, new_sites - self._sites))
        self._sites |= new_sites

    def _value(self, detail: int) -> tuple[DetailKind, str] | None:
        if 0 <= detail - layout.OTHER_DETAILS < layout.DETAIL_COUNT:
            overflowed = DETAIL_KINDS[detail - layout.OTHER_DETAILS]
            self._overflowed.add(overflowed)
            return overflowed, OVERFLOW[overflowed]
        values = self._table["values"][: int(self._table["value_count"])]
        if not layout.NO_DETAIL < detail < len(values):
            return None
        offset, length, kind = values[detail].tolist()
        text = self._table["pool"][offset : offset + min(length, layout.MAX_NAME_BYTES)].tobytes()
        return (DETAIL_KINDS[kind], decode(text)) if kind < layout.DETAIL_COUNT else None

    def _rebuild_changed_rows(self) -> None:
        rows = self._summaries
        changed = np.flatnonzero(
            (rows["epoch"] == self._epoch)
            & (rows["whole"]["calls"] > 0)
            & (rows["sequence"] != self._built_at[: len(rows)])
        )
        self._built_at[changed] = rows["sequence"][changed]
        histograms = self._table["rows"]["histogram"].view(np.int64)
        wholes, phases = rows["whole"][changed].tolist(), rows["phases"][changed].tolist()
        for row, whole, by_index in zip(changed.tolist(), wholes, phases, strict=True):
            if (key := self._keys[row]) is None:
                continue
            seen = {
                phase: Timing(*by_index[index])
                for phase, index in _PHASE_INDEXES.items()
                if by_index[index][0]
            }
            self._built[row] = Totals(Timing(*whole), seen, Histogram.of(histograms[row]))
            # Two byte strings can decode to the same text, so a key may have several rows.
            parts = [self._built[each] for each in self._rows_of[key] if each in self._built]
            self._totals[key] = Totals.combined(parts)

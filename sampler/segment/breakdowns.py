"""Reads the totals for each line, layer and shape."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from opprof.instrument import layout
from opprof.instrument.options import FLAGS
from opprof.model.breakdowns import (
    BREAKDOWN_KINDS,
    NO_VALUE,
    OPTION_FOR,
    OVERFLOW,
    UNREAD,
    BreakdownKey,
    BreakdownKind,
    Breakdowns,
    LazyRows,
)
from opprof.model.keys import OpName
from opprof.model.shapes import Size, SizeRange
from opprof.model.warnings import CodedWarning, Warn
from opprof.sampler.segment.mapping import Segment, decode
from opprof.sampler.segment.packed_rows import PackedRows
from opprof.sampler.segment.row_copies import BREAKDOWN_ROWS, RowCopies
from opprof.sampler.system.source_lines import read_source_lines

_LIMITS: dict[BreakdownKind, str] = {
    "site": f"{layout.SITE_ROWS:,} pairs of an op and a line",
    "module": f"{layout.MODULE_ROWS:,} pairs of an op and a layer",
    "shape": f"{layout.SHAPES_PER_OP} shapes of one op, and {layout.SHAPE_ROWS:,} in all",
}
_RESERVED_VALUES = {
    first + number: (kind, text)
    for number, kind in enumerate(BREAKDOWN_KINDS)
    for first, text in (
        (layout.OTHER_BREAKDOWNS, OVERFLOW[kind]),
        (layout.UNREAD_BREAKDOWNS, UNREAD),
        (layout.EMPTY_BREAKDOWNS, NO_VALUE),
    )
}


class BreakdownReader:
    def __init__(self, segment: Segment, pid: int | None = None) -> None:
        self._segment = segment
        self._pid = pid  # without it, no source is read
        self._table = segment.part("breakdowns")
        self._epoch = segment.header("epoch")
        self._options = self._left_out = 0
        self._copies = RowCopies(segment, BREAKDOWN_ROWS)
        self._keys: list[BreakdownKey | None] = []  # None for a row that is corrupt
        self._reading: PackedRows | None = None  # None when it is out of date
        self._sampled: frozenset[tuple[OpName, BreakdownKind]] = frozenset()
        self._sampled_bits = b""
        self._size_ranges: dict[BreakdownKey, SizeRange] = {}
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
            self._reading = None
            self._read_size_ranges()
        self._add_keys()
        self._read_sampled()

    def breakdowns(self) -> Breakdowns:
        if not self._keys:
            return Breakdowns(self._recorded_kinds())
        if self._reading is None:
            self._reading = PackedRows(self._copies, self._epoch, self._keys)
        return Breakdowns(
            kinds=self._recorded_kinds(),
            totals=LazyRows(self._reading.totals),
            source_lines=self._source_lines,
            weights=LazyRows(self._reading.weights),
            sampled=self._sampled,
            size_ranges=self._size_ranges,
        )

    def site(self, index: int) -> str | None:
        """Returns the "PATH:LINE" that has this id, or None if it stands for no line."""
        found = None if index in _RESERVED_VALUES else self.value(index)
        return decode(found[1]) if found and found[0] == "site" else None

    def warnings(self) -> Iterator[CodedWarning]:
        for kind in sorted(self._overflowed):
            yield Warn.BREAKDOWN_FULL.of(row=OVERFLOW[kind], limit=_LIMITS[kind])
        if self._left_out:
            yield Warn.BREAKDOWN_LOST.of(count=self._left_out)

    def _recorded_kinds(self) -> frozenset[BreakdownKind]:
        asked_for = {
            kind for kind in BREAKDOWN_KINDS if self._options & FLAGS[OPTION_FOR[kind]].bit
        }
        return frozenset(asked_for | self._kinds)

    def _read_sampled(self) -> None:
        names = self._segment.names()
        bits = self._table["sampled"][: len(names)].tobytes()
        if bits != self._sampled_bits:
            self._sampled_bits = bits
            self._sampled = frozenset(
                (OpName(name.text, name.framework), kind)
                for name, kinds in zip(names, bits, strict=True)
                for number, kind in enumerate(BREAKDOWN_KINDS if kinds else ())
                if kinds >> number & 1
            )

    def _read_size_ranges(self) -> None:
        """Reads without a lock, as each figure makes sense by itself."""
        names, self._size_ranges = self._segment.names(), {}
        for each in self._table["size_ranges"][: int(self._table["size_range_count"])].copy():
            family, line = self.value(int(each["value"])), self.value(int(each["line"]))
            if family is None or each["name"] >= len(names) or not each["reads"]:
                continue
            name, text = names[each["name"]], decode(family[1])
            bounds = tuple(map(Size, each["lowest"].tolist(), each["highest"].tolist()))
            if text.count("*") <= len(bounds):
                key = BreakdownKey(OpName(name.text, name.framework), "shape", text)
                self._size_ranges[key] = SizeRange(
                    bounds[: text.count("*")],
                    bool(each["has_one_variable"]),
                    rises=int(each["rises"]),
                    falls=int(each["falls"]),
                    line=decode(line[1]) if line else None,
                )

    def _add_keys(self) -> None:
        names = self._segment.names()
        new_sites: dict[str, str] = {}  # by their spelling for the file system
        for name, index in self._copies.summaries[["name", "value"]][len(self._keys) :].tolist():
            key = None
            if name < len(names) and (found := self.value(index & ~layout.IN_BACKWARD)):
                op, (kind, text) = OpName(names[name].text, names[name].framework), found
                key = BreakdownKey(op, kind, decode(text), bool(index & layout.IN_BACKWARD))
                if key.value not in (NO_VALUE, UNREAD):
                    self._kinds.add(kind)
                if key.value == OVERFLOW[kind]:
                    self._overflowed.add(kind)
                if kind == "site" and key.value not in self._sites:
                    self._sites.add(key.value)
                    new_sites[os.fsdecode(text)] = key.value
            self._keys.append(key)
        self._read_sources(new_sites)

    def add_sources(self, sites: Iterable[str]) -> None:
        """Also reads the text of these lines, which need not run any op."""
        new_sites = {site: site for site in sites if site not in self._sites}
        self._sites.update(new_sites)
        self._read_sources(new_sites)

    def _read_sources(self, new_sites: dict[str, str]) -> None:
        if self._pid is not None and new_sites:
            lines = read_source_lines(self._pid, new_sites)
            texts = {new_sites[site]: text for site, text in lines}
            self._source_lines = self._source_lines | texts  # earlier readings share the old one

    def value(self, index: int) -> tuple[BreakdownKind, bytes] | None:
        if index in _RESERVED_VALUES:
            kind, name = _RESERVED_VALUES[index]
            return kind, name.encode()
        found = self._segment.breakdown_value(index)
        return None if found is None else (BREAKDOWN_KINDS[found[0]], found[1])

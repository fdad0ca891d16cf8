"""An op's totals, split by where it was called and with what."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import sub
from typing import Literal, NamedTuple, TypeVar

from opprof.model.keys import OpName
from opprof.model.lines import is_cell, line_label
from opprof.model.shapes import SizeRange
from opprof.model.totals import PHASES, Totals, totals_since

BreakdownKind = Literal["site", "module", "shape"]
BREAKDOWN_KINDS: tuple[BreakdownKind, ...] = ("site", "module", "shape")
# Users read these words. The kinds themselves are the keys in JSON and snapshots.
WORD_FOR: Mapping[BreakdownKind, str] = {"site": "line", "module": "layer", "shape": "shape"}
OPTION_FOR: Mapping[BreakdownKind, str] = {"site": "sites", "module": "sites", "shape": "shapes"}

# The value under which calls are counted when there is no room for their own.
OVERFLOW: Mapping[BreakdownKind, str] = {
    "site": "(other lines)",
    "module": "(other layers)",
    "shape": "(other shapes)",
}
NO_VALUE = ""  # for calls that were found to have none, as outside any layer
UNREAD = "(not read)"  # for long calls whose value could have been read only when they began


class BreakdownKey(NamedTuple):
    op: OpName
    kind: BreakdownKind
    value: str  # a site is "PATH:LINE"
    is_backward: bool = False  # whether a line's or a layer's calls were within backward nodes


class Unseen(NamedTuple):
    """Estimates of the calls that were not sampled, and that a row's calls stand for."""

    millicalls: int = 0
    total_ns: int = 0
    phases_ns: tuple[int, ...] = (0,) * len(PHASES)  # in the order of PHASES

    def since(self, earlier: Unseen) -> Unseen:
        phases_ns = tuple(map(sub, self.phases_ns, earlier.phases_ns))
        millicalls = self.millicalls - earlier.millicalls
        return Unseen(millicalls, self.total_ns - earlier.total_ns, phases_ns)


class Denormals(NamedTuple):
    """The calls that met denormal numbers. Only calls whose shapes are read are watched for it."""

    total_ns: int = 0  # an estimate, for all such calls
    calls: int = 0  # those that were watched
    bucket_sum: int = 0  # of the indexes of their durations in a histogram
    # The same for the calls that met none, in rows by shape.
    other_calls: int = 0
    other_bucket_sum: int = 0

    def since(self, earlier: Denormals) -> Denormals:
        return Denormals(*map(sub, self, earlier))


class Weights(NamedTuple):
    """What estimates.py needs besides a row's totals. It is much cheaper to build than those."""

    seen_ns: int = 0  # the row's Total
    lead_ns: int = 0  # an estimate of the time between ops that came just before its calls
    short: Unseen = Unseen()
    long: Unseen = Unseen()
    denormals: Denormals = Denormals()

    @property
    def total_ns(self) -> int:
        return self.seen_ns + self.short.total_ns + self.long.total_ns

    def since(self, earlier: Weights | None) -> Weights:
        if earlier is None:
            return self
        return Weights(
            self.seen_ns - earlier.seen_ns,
            self.lead_ns - earlier.lead_ns,
            self.short.since(earlier.short),
            self.long.since(earlier.long),
            self.denormals.since(earlier.denormals),
        )


_Row = TypeVar("_Row")
Builder = Callable[[OpName | None], Mapping[BreakdownKey, _Row]]  # for one op, or for all


class LazyRows(Mapping[BreakdownKey, _Row]):
    """Builds rows on demand: the screen keeps many readings, but looks at only one op's rows."""

    def __init__(self, build: Builder[_Row]) -> None:
        self._build = build

    def of_op(self, op: OpName | None) -> Mapping[BreakdownKey, _Row]:
        return _built(self._build, op)

    def items(self) -> ItemsView[BreakdownKey, _Row]:
        return self.of_op(None).items()

    def __getitem__(self, key: BreakdownKey) -> _Row:
        return self.of_op(None)[key]

    def __iter__(self) -> Iterator[BreakdownKey]:
        return iter(self.of_op(None))

    def __len__(self) -> int:
        return len(self.of_op(None))

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (list(self.items()),)


@lru_cache(maxsize=8)
def _built(build: Builder[_Row], op: OpName | None) -> Mapping[BreakdownKey, _Row]:
    return build(op)


def _of_op(rows: Mapping[BreakdownKey, _Row], op: OpName | None) -> Mapping[BreakdownKey, _Row]:
    if isinstance(rows, LazyRows):
        return rows.of_op(op)
    return rows if op is None else {key: row for key, row in rows.items() if key.op == op}


@dataclass(frozen=True, slots=True)
class Breakdowns:
    """The calls that were seen, by line, layer and shape. Profile.rows() has the estimates."""

    kinds: frozenset[BreakdownKind] = frozenset()  # those that were recorded
    totals: Mapping[BreakdownKey, Totals] = field(default_factory=dict)
    source_lines: Mapping[str, str] = field(default_factory=dict)  # by site
    weights: Mapping[BreakdownKey, Weights] = field(default_factory=dict)
    sampled: frozenset[tuple[OpName, BreakdownKind]] = frozenset()  # where calls were skipped
    size_ranges: Mapping[BreakdownKey, SizeRange] = field(default_factory=dict)

    def since(self, earlier: Breakdowns) -> Breakdowns:
        def weights(op: OpName | None) -> dict[BreakdownKey, Weights]:
            before, now = earlier.weights_of(op), self.weights_of(op)
            return {
                key: each.since(before.get(key))
                for key, each in now.items()
                if each != before.get(key)
            }

        return replace(
            self,
            totals=LazyRows(lambda op: totals_since(self.of_op(op), earlier.of_op(op))),
            weights=LazyRows(weights),
            size_ranges={
                key: each.since(earlier.size_ranges.get(key))
                for key, each in self.size_ranges.items()
            },
        )

    def of_op(self, op: OpName | None) -> Mapping[BreakdownKey, Totals]:
        """Returns the rows of one op, or of all ops for None."""
        return _of_op(self.totals, op)

    def weights_of(self, op: OpName | None) -> Mapping[BreakdownKey, Weights]:
        return _of_op(self.weights, op)

    def is_sampled(self, op: OpName, kind: BreakdownKind) -> bool:
        return kind in self.kinds and (op, kind) in self.sampled


class Site(NamedTuple):
    label: str  # such as "infer.py:14" or "Cell 2, line 3"
    path: str
    source: str | None  # None where the file could not be read


def described_sites(tables: Sequence[Breakdowns]) -> dict[str, Site]:
    keys = (key for each in tables for key in each.weights or each.totals)
    sites = {key.value for key in keys if key.kind == "site"} - {NO_VALUE}
    sources = {site: line for each in tables for site, line in each.source_lines.items()}
    labels = short_labels(sorted(sites))
    return {
        site: Site(label, site.rpartition(":")[0], sources.get(site))
        for site, label in labels.items()
    }


def short_labels(sites: Iterable[str]) -> dict[str, str]:
    """Shortens each site to as few folders as it takes to tell the files apart."""
    parts = {site: site.rpartition(":") for site in sites}
    folders = {path: path.split("/") for path, _, _ in parts.values()}
    short: dict[str, str] = {}
    for length in range(1, max(map(len, folders.values()), default=0) + 1):
        tails = {path: "/".join(each[-length:]) for path, each in folders.items()}
        uses = Counter(tails.values())
        short = {path: tail for path, tail in tails.items() if uses[tail] == 1} | short
        if len(short) == len(folders):
            break
    return {
        site: line_label(site) if is_cell(path) else short[path] + colon + line
        for site, (path, colon, line) in parts.items()
    }

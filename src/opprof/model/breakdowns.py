"""An op's totals, split by where it was called and with what."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal, NamedTuple

from opprof.model.keys import OpName
from opprof.model.totals import Totals, totals_since

BreakdownKind = Literal["site", "module", "shape"]
BREAKDOWN_KINDS: tuple[BreakdownKind, ...] = ("site", "module", "shape")
OPTION_FOR: Mapping[BreakdownKind, str] = {"site": "sites", "module": "sites", "shape": "shapes"}

# The value under which calls are counted when there is no room for their own.
OVERFLOW: Mapping[BreakdownKind, str] = {
    "site": "(other lines)",
    "module": "(other layers)",
    "shape": "(other shapes)",
}


class BreakdownKey(NamedTuple):
    op: OpName
    kind: BreakdownKind
    value: str  # a site is "PATH:LINE"


Builder = Callable[[OpName | None], Mapping[BreakdownKey, Totals]]  # for one op, or for all


class LazyTotals(Mapping[BreakdownKey, Totals]):
    """Builds rows on demand: the screen keeps many readings, but looks at only one op's rows."""

    def __init__(self, build: Builder) -> None:
        self._build = build

    def of_op(self, op: OpName | None) -> Mapping[BreakdownKey, Totals]:
        return _built(self._build, op)

    def items(self) -> ItemsView[BreakdownKey, Totals]:
        return self.of_op(None).items()

    def __getitem__(self, key: BreakdownKey) -> Totals:
        return self.of_op(None)[key]

    def __iter__(self) -> Iterator[BreakdownKey]:
        return iter(self.of_op(None))

    def __len__(self) -> int:
        return len(self.of_op(None))

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (list(self.items()),)


@lru_cache(maxsize=8)
def _built(build: Builder, op: OpName | None) -> Mapping[BreakdownKey, Totals]:
    return build(op)


@dataclass(frozen=True, slots=True)
class Breakdowns:
    """Totals by site, layer and shape. A call has at most one value of each kind."""

    kinds: frozenset[BreakdownKind] = frozenset()  # those that were recorded
    totals: Mapping[BreakdownKey, Totals] = field(default_factory=dict)
    source_lines: Mapping[str, str] = field(default_factory=dict)  # by site

    def since(self, earlier: Breakdowns) -> Breakdowns:
        later = LazyTotals(lambda op: totals_since(self.of_op(op), earlier.of_op(op)))
        return replace(self, totals=later)

    def of_op(self, op: OpName | None) -> Mapping[BreakdownKey, Totals]:
        """Returns the rows of one op, or of all ops for None."""
        if isinstance(self.totals, LazyTotals):
            return self.totals.of_op(op)
        return {key: totals for key, totals in self.totals.items() if op in (None, key.op)}


class Site(NamedTuple):
    label: str  # such as "infer.py:14"
    path: str
    source: str | None  # None where the file could not be read


def described_sites(tables: Sequence[Breakdowns]) -> dict[str, Site]:
    sources = {site: line for each in tables for site, line in each.source_lines.items()}
    labels = _short_labels(
        key.value for each in tables for key in each.totals if key.kind == "site"
    )
    return {
        site: Site(label, site.rpartition(":")[0], sources.get(site))
        for site, label in labels.items()
    }


def _short_labels(sites: Iterable[str]) -> dict[str, str]:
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
    return {site: short[path] + colon + line for site, (path, colon, line) in parts.items()}

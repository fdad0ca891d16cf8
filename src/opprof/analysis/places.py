"""Says in a few words where most of each op's time is: in which layer, or else at which line."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from opprof.model.breakdowns import NO_VALUE, UNREAD, Site
from opprof.model.keys import OpName
from opprof.model.process import Process

_NUMBER = re.compile(r"(?<![^.])\d+(?![^.])")


def main_places(processes: Iterable[Process], sites: Mapping[str, Site]) -> dict[OpName, str]:
    """Returns a layer, or a pattern such as `h.*.mlp`, with half of the op's time; or a line."""
    times_ns: dict[tuple[OpName, str], Counter[str]] = defaultdict(Counter)
    sampled: set[tuple[OpName, str]] = set()
    for process in processes:
        sampled |= process.breakdowns.sampled
        for (op, kind, value, _), weights in process.breakdowns.weights.items():
            if kind != "shape" and value != UNREAD:
                times_ns[op, kind][value] += weights.total_ns
    places = {}
    for op in {op for op, _ in times_ns}:
        lines = times_ns[op, "site"]
        place = _main_layer(times_ns[op, "module"])
        if place := place or _main_line(lines, sites, is_sampled=(op, "site") in sampled):
            places[op] = place
    return places


def _main_layer(times_ns: Counter[str]) -> str | None:
    within_ns: Counter[str] = Counter()
    for layer, ns in times_ns.items():
        for place in _places_around(layer):
            within_ns[place] += ns
    half_ns = times_ns.total() / 2
    candidates = [place for place, ns in within_ns.items() if ns > half_ns]
    main = max(candidates, key=lambda place: (place.count("."), "*" not in place), default=None)
    # The layers of a Sequential have numbers for names, which would read as one more figure.
    return f"layer {main}" if main and not main.strip("0123456789.*") else main


@lru_cache(maxsize=1 << 14)
def _places_around(layer: str) -> frozenset[str]:
    """Returns the layer and those that contain it, each also with a * for its numbers."""
    # A whole model says less than a line does. torch.compile keeps its model under that name.
    if layer in (NO_VALUE, "_orig_mod") or layer.startswith("("):
        return frozenset()
    parts = layer.removeprefix("_orig_mod.").split(".")
    paths = [".".join(parts[:count]) for count in range(1, len(parts) + 1)]
    patterns = (_NUMBER.sub("*", path) for path in paths)
    return frozenset((*paths, *(each for each in patterns if each.strip("*."))))


def _main_line(
    times_ns: Counter[str], sites: Mapping[str, Site], *, is_sampled: bool
) -> str | None:
    """Returns the line with the most time, with its share if that is not most of it."""
    for line, ns in times_ns.most_common(1):
        if line in sites and ns > 0:
            share = ns / times_ns.total()
            remark = "" if share > 0.5 else f" ({'≈' * is_sampled}{share:.0%})"
            return sites[line].label + remark
    return None

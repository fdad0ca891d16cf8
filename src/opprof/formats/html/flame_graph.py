"""Lays out the flame graph, with its root at the top."""

from __future__ import annotations

import heapq
from collections import Counter
from typing import NamedTuple

from opprof.analysis.profile import Profile
from opprof.analysis.stacks.flame import Box, Detail, flame
from opprof.formats import text
from opprof.formats.text.summaries import describe_owner
from opprof.model.stacks import Stacks

_MAX_BOXES = 1200
_MIN_SHARE = 0.0001
_MAX_SOURCE_LINES = 4


class PlacedBox(NamedTuple):
    kind: str  # which chooses its colour
    name: str
    caption: str
    depth: int
    start: float  # in percent of the width, as the next is
    width: float


class FlameGraph(NamedTuple):
    boxes: list[PlacedBox]  # each before those under it
    rates_hz: list[int]
    left_out: int


def flame_graph(profile: Profile) -> FlameGraph | None:
    sampled = _named_stacks(profile)
    root = flame(sampled, Detail(frames="none"))
    if not root.time_ns:
        return None
    every = list(root.walk())
    # Of equally wide boxes the earlier is kept, so none is kept without its parent.
    wide = (box for box in every if box.time_ns >= _MIN_SHARE * root.time_ns)
    kept = set(heapq.nlargest(_MAX_BOXES, wide, key=lambda box: box.time_ns))
    places = {root: (0, 0)}
    boxes = []
    for box in filter(kept.__contains__, every):
        depth, start_ns = places[box]
        start, width = (100 * ns / root.time_ns for ns in (start_ns, box.time_ns))
        kind = box.name.text if box.name.kind == "phase" else box.name.kind
        boxes.append(PlacedBox(kind, box.name.text, _caption(box, root), depth, start, width))
        for child in box.children.values():
            places[child] = depth + 1, start_ns
            start_ns += child.time_ns
    rates_hz = sorted({each.rate_hz for each in sampled.values()})
    return FlameGraph(boxes, rates_hz, len(every) - len(boxes))


def _named_stacks(profile: Profile) -> dict[str, Stacks]:
    with_hosts = len({each.host for each in profile.processes}) > 1
    uses: Counter[str] = Counter()
    named = {}
    for process in profile.processes:
        if process.stacks:
            name = f"{process.host}: " * with_hosts + describe_owner(process)
            uses[name] += 1
            named[name + f", part {uses[name]}" * (uses[name] > 1)] = process.stacks
    return named


def _caption(box: Box, root: Box) -> str:
    caption = f"{text.estimate(box.time_ns / root.time_ns)}, ≈{text.duration(box.time_ns)}"
    if not (box.name.kind == "frame" and box.name.origin):
        return caption
    lines = (
        f"line {number} {text.estimate(ns / box.time_ns)}"
        for number, ns in Counter(box.lines_ns).most_common(_MAX_SOURCE_LINES)
    )
    return f"{caption}. Of that: {', '.join(lines)}"

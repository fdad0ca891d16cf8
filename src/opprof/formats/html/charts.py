"""The geometry of bars and histograms, in percent of a chart's width and height."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from opprof.formats import text
from opprof.model.histogram import Histogram, bucket_start

_MAX_BARS = 40
_MIN_BARS = 8  # so that times that are all alike do not fill the chart
_LABELS = 4
_MIN_HEIGHT = 2  # even a single call is visible


class Segment(NamedTuple):
    kind: str  # which chooses its colour
    start: float
    width: float
    label: str = ""
    figure: str = ""


class Bar(NamedTuple):
    start: float
    width: float
    height: float
    label: str


class Distribution(NamedTuple):
    bars: list[Bar]
    ticks: list[tuple[float, str]]
    highest: str


def stacked(
    amounts: Mapping[str, float],
    figure: Callable[[float], str],
    *,
    whole: float | None = None,
    label: Callable[[str], str] = str,
) -> list[Segment]:
    """Lays the amounts end to end, on a scale on which `whole`, or their sum, fills the bar."""
    scale = 100 / ((sum(amounts.values()) if whole is None else whole) or 1)
    segments, start = [], 0.0
    for kind, amount in amounts.items():
        segments.append(Segment(kind, start, amount * scale, label(kind), figure(amount)))
        start += amount * scale
    return segments


def distribution(histogram: Histogram, noun: str) -> Distribution | None:
    """Draws bars over a logarithmic time axis."""
    if not (buckets := len(histogram.counts)):
        return None
    # Whole buckets to a bar, or the rounding would draw false ripples.
    per_bar = math.ceil(buckets / _MAX_BARS)
    counts = np.add.reduceat(histogram.counts, np.arange(0, buckets, per_bar)).tolist()
    margin = min(max((_MIN_BARS - len(counts)) // 2, 0), histogram.first_bucket)
    slots, highest = max(len(counts), _MIN_BARS), max(counts) or 1
    width = 100 / slots

    def edge(slot: int) -> str:
        return text.duration(bucket_start(histogram.first_bucket + (slot - margin) * per_bar))

    bars = [
        Bar(
            slot * width,
            width * 0.9,
            max(100 * count / highest, _MIN_HEIGHT),
            f"{edge(slot)} to {edge(slot + 1)}: {text.plural(count, noun)}",
        )
        for slot, count in enumerate(counts, margin)
        if count
    ]
    labelled = range(0, slots - slots // (2 * _LABELS), math.ceil(slots / _LABELS))
    ticks = [(slot * width, edge(slot)) for slot in labelled]
    return Distribution(bars, ticks, text.plural(highest, noun))

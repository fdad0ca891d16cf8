"""Small charts made of block characters."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from rich.text import Text

from opprof.formats import text
from opprof.model.histogram import Histogram, bucket_start
from opprof.model.totals import PHASES, Phase
from opprof.tui import palette

_WIDTHS = " ▏▎▍▌▋▊▉█"
_HEIGHTS = " ▁▂▃▄▅▆▇█"
_AXIS_LABEL_SPACING = 14


def bar(share: float, width: int) -> str:
    full, eighths = divmod(round(min(share, 1) * width * 8), 8)
    return ("█" * full + _WIDTHS[eighths])[:width].ljust(width)


def phase_bar(amounts: Mapping[Phase, float], width: int) -> Iterator[tuple[str, str]]:
    """Yields glyphs and their colours, for exactly `width` cells."""
    total = sum(amounts.values())
    running = 0.0
    drawn = 0
    for phase in PHASES if total else ():
        running += amounts.get(phase, 0)
        if cells := round(running / total * width) - drawn:
            yield palette.PHASE_GLYPHS[phase] * cells, palette.PHASE_COLOURS[phase]
        drawn += cells
    if drawn < width:
        yield " " * (width - drawn), ""


def rate(per_second: float) -> str:
    """Formats a rate. A low one keeps its fraction, so that it does not read as zero."""
    return f"{per_second:.2g}" if per_second < 9.95 else text.count(per_second)


def sparkline(values: Sequence[float], highest: float = 0) -> str:
    highest = max([*values, highest]) or 1
    return "".join(_HEIGHTS[1 + round(max(value, 0) / highest * 7)] for value in values)


def histogram_chart(histogram: Histogram, width: int, height: int) -> list[Text]:
    """Draws bars over a logarithmic time axis. Even a single call gets a visible bar."""
    buckets = len(histogram.counts)
    if not buckets or width < _AXIS_LABEL_SPACING or height < 2:
        return []
    # Whole buckets to a bar and whole cells to a bar, or the rounding would draw false ripples.
    buckets_per_bar = math.ceil(buckets / width)
    bars = np.add.reduceat(histogram.counts, np.arange(0, buckets, buckets_per_bar))
    cells_per_bar = min(width // len(bars), 4)
    eighths = np.ceil(bars / bars.max() * (height - 1) * 8).astype(int).tolist()
    lines = [
        Text(
            "".join(_HEIGHTS[min(max(each - 8 * level, 0), 8)] * cells_per_bar for each in eighths),
            palette.ACCENT,
        )
        for level in reversed(range(height - 1))
    ]
    axis = ""
    for index in range(0, len(bars), math.ceil(_AXIS_LABEL_SPACING / cells_per_bar)):
        label = "╵" + text.duration(bucket_start(histogram.first_bucket + index * buckets_per_bar))
        if index * cells_per_bar + len(label) <= width:
            axis = axis.ljust(index * cells_per_bar) + label
    return [*lines, Text(axis, palette.FAINT)]

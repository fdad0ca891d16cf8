"""The scale above the lanes, and where in the run it lies."""

from __future__ import annotations

import math

from rich.text import Text

from opprof.tui import palette
from opprof.tui.timeline.viewport import Viewport, round_step

_UNITS = ((10**9, "s"), (10**6, "ms"), (10**3, "µs"), (1, "ns"))
_CELLS_PER_TICK = 11


def moment(ns: int, step_ns: int) -> str:
    """Formats a time since the run's start, with the digits to tell it from one a step away."""
    scale, unit = next(each for each in _UNITS if each[0] <= max(abs(ns), step_ns, 1))
    decimals = max(math.ceil(math.log10(scale / max(step_ns, 1)) - 1e-9), 0)
    return f"{ns / scale:.{decimals}f} {unit}"


def ruler(viewport: Viewport, width: int) -> Text:
    step_ns = round_step(viewport.span_ns * _CELLS_PER_TICK / width)
    start_ns = viewport.start_ns - viewport.first_ns
    line = ""
    for tick_ns in range(-(-start_ns // step_ns) * step_ns, start_ns + viewport.span_ns, step_ns):
        x = (tick_ns - start_ns) * width // viewport.span_ns
        label = "╷" + (moment(tick_ns, step_ns) if tick_ns else "0")
        if len(line) <= x <= width - len(label):
            line = line.ljust(x) + label
    return Text(line, palette.FAINT)


def locator(viewport: Viewport, width: int) -> Text:
    """Draws the run as a line, thick where it is in view."""
    left = min((viewport.start_ns - viewport.first_ns) * width // viewport.run_ns, width - 1)
    length = min(max(round(viewport.span_ns * width / viewport.run_ns), 1), width - left)
    if viewport.end_ns >= viewport.last_ns:
        left = width - length
    return Text.assemble(
        "╌" * left,
        ("━" * length, f"bold {palette.ACCENT}"),
        "╌" * (width - left - length),
        style=palette.FAINT,
    )

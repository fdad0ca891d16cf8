"""Colours and glyphs. Colour is never the only cue, so that NO_COLOR loses nothing."""

from __future__ import annotations

from opprof.model.timeline import SpanKind
from opprof.model.totals import Phase

# The colours are among the 256 standard colours, so true colour is not needed.
ACCENT = "#5fafff"
FAINT = "#8a8a8a"
GOOD = "#87d75f"
WARNING = "#ffd75f"
BAD = "#ff5f5f"
BAND = "on #303030"
SELECTED = "bold on #444444"
SELECTED_WITHOUT_COLOUR = "reverse"

PHASE_GLYPHS: dict[Phase, str] = {
    "infershape": "▓",
    "compute": "█",
    "alloc": "▒",
    "wait": "▚",
    "other": "░",
}
PHASE_COLOURS: dict[Phase, str] = {
    "infershape": "#ffaf5f",
    "compute": "#5faf5f",
    "alloc": "#af87d7",
    "wait": "#5fd7d7",
    "other": FAINT,
}

# On the timeline. Each name keeps one colour of its kind; the first also shades crowded cells.
SPAN_COLOURS: dict[SpanKind, tuple[str, ...]] = {
    "op": ("#5fafff", "#87d7ff", "#5f87d7", "#87afd7", "#5fd7ff", "#afd7ff", "#87afff"),
    "range": ("#afaf87", "#d7d7af", "#d7af87", "#afafaf", "#d7afaf"),
    "call": ("#5fafaf", "#87d7d7", "#87afaf"),
    "phase": (FAINT,),
    "pause": ("#ff875f", "#ffaf87", "#d7875f"),
}
WORK_COLOURS: dict[str, tuple[str, ...]] = {
    "kernel": ("#5faf5f", "#87d787", "#87af5f", "#afd787", "#5fd787"),
    "memcpy": ("#ffaf5f",),
    "memset": ("#d7875f",),
    "collective": ("#af87d7",),
}
COUNTER = "#d787af"
MARKED = "bold #ffffff"
MISSING_COLOURS = {"lost": BAD, "expired": "#6c6c6c", "unobserved": "#6c6c6c"}
RULE = "#585858"

# Python's frames are grey, so that ops and the time between them stand out.
FRAME_COLOURS = ("#9e9e9e", "#a8a8a8", "#b2b2b2", "#949494")
FRAME_BETWEEN_OPS_COLOURS = ("#d7af5f", "#d7af87")
BETWEEN_OPS = "#ffd700"
FOUND = "#ff87d7"
FLAME_FILLS = {"between": "╱", "unknown": "?"}

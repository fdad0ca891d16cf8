"""Colours and glyphs. Nothing is told by colour alone, so that NO_COLOR loses nothing."""

from __future__ import annotations

from opprof.model.totals import Phase

# All are among the 256 standard colours, so that a terminal without true colour shows the same.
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

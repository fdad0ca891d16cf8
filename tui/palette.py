"""Colours and glyphs. Nothing is told by colour alone, so that NO_COLOR loses nothing."""

from __future__ import annotations

from opprof.model.totals import Phase

ACCENT = "#61afef"
FAINT = "#8a919e"
GOOD = "#8cc265"
WARNING = "#e5b95c"
BAD = "#ef6b73"
BAND = "on #262b35"
SELECTED = "bold on #2c4468"
SELECTED_WITHOUT_COLOUR = "reverse"

PHASE_GLYPHS: dict[Phase, str] = {
    "infershape": "▓",
    "compute": "█",
    "alloc": "▒",
    "wait": "▚",
    "other": "░",
}
PHASE_COLOURS: dict[Phase, str] = {
    "infershape": "#f2b84b",
    "compute": "#5fae72",
    "alloc": "#c678dd",
    "wait": "#56b6c2",
    "other": FAINT,
}

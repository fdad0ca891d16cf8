"""The help, and the confirmation dialogs."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import ClassVar

from rich.console import Group
from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from opprof.analysis.metrics import COLUMNS
from opprof.formats import text
from opprof.tui import palette
from opprof.tui.widgets.hints import Hint, HintBar
from opprof.tui.widgets.tab import Tab

_KEYS = (
    ("Space", "Pause the screen. The program and the counting go on"),
    ("w", "Window: since the start, the last 10 s, the last 60 s"),
    ("r  R", "Reset the figures on screen; undo that"),
    ("a", "Show all processes again, after choosing one"),
    ("<  >", "Replay more slowly, or faster"),
    ("e", "Export the whole run as a snapshot in this folder"),
    ("m", "Follow every tensor from now on, and show the Memory tab"),
    ("C", "Sample the GPU's counters, which locks its clocks. Asks first"),
    ("Esc", "Step back: drop a filter, a selection or a chosen process"),
    ("q", "Quit. Asks first if the program is still running"),
)
_TERMS = (
    *((metric.title, metric.help) for metric in COLUMNS.values() if metric.help),
    ("Change", "Ave against the baseline; bold if it is not mere drift"),
    ("overhead ≈", "An estimate of how much longer opprof makes the program take"),
    ("p50  p99  ≈", "From a histogram, within 5%"),
    (text.MISSING, "Not observed, which is not the same as zero"),
)
_PHASES = {
    "infershape": "Working out the output's shape, dtype and strides",
    "compute": "The kernel; for a GPU op, its launch",
    "alloc": "Allocating the output",
    "wait": "Blocked on a device",
    "other": "Dispatch, or work that no hook sees",
}


class HelpDialog(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,question_mark,enter", "dismiss")]

    def __init__(
        self, tab: Tab, tab_keys: Sequence[str], warnings: Sequence[str], lost_events: int
    ) -> None:
        super().__init__()
        self._tab = tab
        self._tab_keys = (" ".join(tab_keys), "The tabs. In Output, keys go to the program")
        self._warnings = [("!", text.printable(warning)) for warning in warnings]
        self._terms = list(_TERMS)
        if lost_events:
            lost = f"{lost_events:,} timeline events came too fast to keep. CPU totals are whole"
            self._terms.append(("Lost", lost))

    def compose(self) -> ComposeResult:
        phases = [
            (f"{glyph} {name}", _PHASES[name]) for name, glyph in palette.PHASE_GLYPHS.items()
        ]
        sections = {
            "Warnings": self._warnings,
            f"Keys in {self._tab.LABEL}": self._tab.KEY_HELP,
            "Keys everywhere": (self._tab_keys, *_KEYS),
            "Terms": self._terms,
            "Phases": phases,
        }
        with VerticalScroll() as box:
            box.border_title = "Help"
            box.border_subtitle = "↑ ↓ scroll   Esc close"
            yield Static(
                Group(*(_section(title, rows) for title, rows in sections.items() if rows))
            )

    def on_click(self) -> None:
        self.dismiss()


def _section(title: str, rows: Sequence[tuple[str, str]]) -> Group:
    table = Table.grid(padding=(0, 2))
    table.add_column(style=f"bold {palette.ACCENT}", min_width=13, no_wrap=True)
    table.add_column(overflow="fold")
    for term, meaning in rows:
        table.add_row(Text(term), Text(meaning))
    return Group(Text(title, "bold underline"), table, Text())


class Question(ModalScreen[bool]):
    """A yes-or-no dialog. Its result is whether to go ahead."""

    QUESTION: ClassVar[str]
    CONSEQUENCE: ClassVar[str]
    YES: ClassVar[str]
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y,Y", "dismiss(True)"),
        Binding("n,N,escape", "dismiss(False)"),
    ]

    def compose(self) -> ComposeResult:
        answers = HintBar()
        answers.show([Hint("y", self.YES, "dismiss(True)"), Hint("n", "Go back", "dismiss(False)")])
        with Vertical():
            yield Static(Text(f" {self.QUESTION}", "bold"))
            yield Static(Text(textwrap.indent(self.CONSEQUENCE, " ") + "\n"))
            yield answers


class QuitDialog(Question):
    QUESTION = "The program is still running. End it and quit?"
    CONSEQUENCE = "It gets SIGINT, as from Ctrl-C, and SIGTERM 5 s later."
    YES = "End it"


class GpuCountersDialog(Question):
    QUESTION = "Sample the GPU's counters every 10 ms?"
    CONSEQUENCE = (
        "This locks the GPU's clocks until opprof leaves, which\n"
        "can change the speed of every program on it. Nsight\n"
        "Compute and DCGM cannot read counters meanwhile."
    )
    YES = "Sample them"

"""The tab that lists all advice, with its evidence and its fix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from opprof.analysis.advice import Advice
from opprof.formats import text
from opprof.formats.text.advice import headline, source_and_fix, wrapped_evidence
from opprof.tui import palette
from opprof.tui.advice.adviser import Adviser
from opprof.tui.view import View
from opprof.tui.widgets.drawing import Lines, ruled, spread
from opprof.tui.widgets.hints import Hint
from opprof.tui.widgets.row_list import RowList
from opprof.tui.widgets.tab import Tab

_WHY_EMPTY = "No advice: none of the known mistakes was measured to cost 5% of the steady state."
_MAX_TEXT_WIDTH = 110


class _AdviceList(RowList):
    advice: Sequence[Advice] = ()

    def titles(self) -> Text:
        return Text(" What to change, the largest gain first", "bold")

    def row(self, index: int) -> Text:
        width = self.size.width
        return spread(Text(f" {headline(self.advice[index], width - 2)}"), Text(" "), width)

    def when_empty(self, y: int) -> Text:
        return Text(f" {_WHY_EMPTY}" if y == 1 else "")


class _Details(Lines):
    advice: Advice | None = None

    def draw(self, width: int, height: int) -> list[Text]:
        if self.advice is None:
            return []
        evidence = wrapped_evidence(self.advice, max(min(width - 2, _MAX_TEXT_WIDTH), 1))
        code = source_and_fix(self.advice, width - 1)
        return [
            ruled(Text(self.advice.rule, "bold"), width),
            *(Text(f" {line}") for line in evidence),
            Text(),
            *(spread(Text(f" {line}", palette.ACCENT), Text(), width) for line in code),
        ]


class AdviceTab(Tab):
    DEFAULT_CSS = "AdviceTab > _AdviceList { max-height: 6; } AdviceTab > _Details { height: 1fr; }"
    KEY, LABEL = "7", "Advice"
    KEY_HELP = (
        ("↑ ↓", "Choose an item, and see what was measured and the fix"),
        ("c", "Copy the fix, if the terminal allows that"),
    )
    BINDINGS: ClassVar[list[BindingType]] = [Binding("c", "copy")]

    def __init__(self, view: View, adviser: Adviser) -> None:
        self._adviser = adviser
        self._list = _AdviceList()
        self._details = _Details()
        super().__init__(view, self._list, self._details)

    def show(self) -> None:
        advice = self._list.advice = self._adviser.advice
        self._list.set_rows(len(advice), dict(enumerate(each.rule for each in advice)))
        self._details.advice = None if self._list.cursor is None else advice[self._list.cursor]
        self._details.redraw()

    def hints(self) -> list[Hint]:
        return [
            Hint("c", "copy the fix", "copy"),
            Hint("w", "window", "screen.window"),
            self.pause_hint(),
        ]

    def action_copy(self) -> None:
        if advice := self._details.advice:
            self.app.copy_to_clipboard("\n".join(map(text.printable, advice.fix.split("\n"))))
            self.notify("Sent the fix to the terminal's clipboard.")

    def on_row_list_selected(self) -> None:
        self.show()

"""A line of keys and what they do. Each can be clicked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rich.text import Text
from textual import events
from textual.widget import Widget

from opprof.tui import palette
from opprof.tui.widgets.drawing import Lines, spread


class Hint(NamedTuple):
    key: str
    label: str
    action: str = ""
    active: bool = False

    def text(self) -> Text:
        if self.active:
            return Text(f" {self.key} {self.label} ", f"bold reverse {palette.ACCENT}")
        key = Text(f" {self.key} ", f"bold {palette.ACCENT}")
        return Text.assemble(key, f"{self.label} " if self.label else "")


class HintBar(Lines):
    """Shows as many of the hints as fit, from the first."""

    target: Widget | None = None  # whose actions the hints name; by default, the screen's
    _hints: Sequence[Hint] = ()
    _aside = Text()

    def show(self, hints: Sequence[Hint], aside: Text | None = None) -> None:
        if (hints, aside or Text()) != (self._hints, self._aside):
            self._hints, self._aside = hints, aside or Text()
            self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        hints = Text.assemble(*(hint.text() for hint, _ in self._placed(width)))
        hints.truncate(width)
        aside = self._aside.copy()
        aside.truncate(max(width - hints.cell_len, 0), overflow="ellipsis")
        return [spread(hints, aside, width)]

    async def on_click(self, event: events.Click) -> None:
        hint = next((hint for hint, end in self._placed(self.size.width) if event.x < end), None)
        if hint is not None and hint.action:
            await (self.target or self.screen).run_action(hint.action)

    def _placed(self, width: int) -> list[tuple[Hint, int]]:
        placed = []
        end = 0
        for hint in self._hints:
            end += hint.text().cell_len
            if end - 1 <= width:
                placed.append((hint, end))
        return placed

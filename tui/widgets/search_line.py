"""The line that `/` opens at the bottom of a tab."""

from __future__ import annotations

from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Input

from opprof.tui.widgets.hints import Hint

# With priority, the focus moves before the next key is dispatched, however soon it comes.
SEARCH_BINDING = Binding("slash", "search", priority=True)
SEARCH_HINTS = [Hint("⏎", "keep"), Hint("Esc", "clear", "screen.back")]


class SearchLine(Input):
    def __init__(self, verb: str, searched: Widget) -> None:
        super().__init__(placeholder=f"{verb} by name")
        self._searched = searched

    @property
    def is_open(self) -> bool:
        return self.screen.focused is self

    def open(self) -> None:
        self.display = True
        self.screen.set_focus(self)

    def close(self) -> None:
        self.display = False
        self.screen.set_focus(self._searched)

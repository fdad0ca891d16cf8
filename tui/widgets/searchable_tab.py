"""A tab with a line at its bottom that `/` opens."""

from __future__ import annotations

from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Input

from opprof.tui.view import View
from opprof.tui.widgets.hints import Hint
from opprof.tui.widgets.tab import Tab

# With priority, the focus moves before the next key is dispatched, however soon it comes.
SEARCH_BINDING = Binding("slash", "search", priority=True)
SEARCH_HINTS = [Hint("⏎", "keep"), Hint("Esc", "clear", "screen.back")]


class SearchableTab(Tab):
    def __init__(self, view: View, *widgets: Widget, verb: str) -> None:
        self._search = Input(placeholder=f"{verb} by name")
        super().__init__(view, *widgets, self._search)

    @property
    def takes_typing(self) -> bool:
        return self.screen.focused is self._search

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "search" or not self.takes_typing

    def action_search(self) -> None:
        self._search.display = True
        self.screen.set_focus(self._search)
        self.changed()

    def on_hide(self) -> None:
        self._search.display = False

    def close_search(self) -> None:
        self._search.display = False
        self.screen.set_focus(self.main_widget)

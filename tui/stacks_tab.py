"""The tab with the flame graph."""

from __future__ import annotations

from textual.widget import Widget
from textual.widgets import Static

from opprof.tui.tab import Tab
from opprof.tui.view import View


class StacksTab(Tab):
    KEY, LABEL = "5", "Stacks"

    def __init__(self, view: View) -> None:
        self._graph = Static()
        super().__init__(view, self._graph)

    @property
    def main_widget(self) -> Widget:
        return self._graph

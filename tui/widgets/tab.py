"""What the main screen asks of a tab. Each has its own widgets and keys."""

from __future__ import annotations

from typing import ClassVar

from rich.text import Text
from textual.containers import Vertical
from textual.message import Message
from textual.widget import Widget

from opprof.tui.view import View
from opprof.tui.widgets.hints import Hint


class Tab(Vertical):
    KEY: ClassVar[str]
    LABEL: ClassVar[str]
    KEY_HELP: ClassVar[tuple[tuple[str, str], ...]] = ()

    class Changed(Message):
        """Asks the main screen to redraw the tab and the lines around it."""

    def __init__(self, view: View, main_widget: Widget, *others: Widget) -> None:
        """Makes a hidden tab. Its main widget gets the focus, and keys bubble up from there."""
        super().__init__(main_widget, *others)
        self.view = view
        self.main_widget = main_widget
        self.display = False

    @property
    def takes_typing(self) -> bool:
        """Whether letters are text here, and so do not work as commands."""
        return False

    def show(self) -> None:
        """Draws the view. Only the tab in front is asked to."""

    def hints(self) -> list[Hint]:
        return []

    def settings(self) -> list[Text]:
        """Describes what the user has changed about this tab, for the line above it."""
        return [Text(self.view.history.describe())] if self.view.feed.is_live else []

    def go_back(self) -> bool:
        """Undoes one thing for Esc, and returns whether there was one."""
        return False

    def changed(self) -> None:
        self.post_message(self.Changed())

    def pause_hint(self) -> Hint:
        return Hint("p", "resume" if self.view.history.is_paused else "pause", "screen.pause")

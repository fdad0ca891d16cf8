"""A table with a fixed line of titles and a cursor. Only the visible rows are drawn."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from opprof.tui import palette
from opprof.tui.widgets.drawing import TextWidget

_ALL_ROWS = 1 << 30


class RowList(ScrollView, TextWidget, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home", f"move(-{_ALL_ROWS})"),
        Binding("end", f"move({_ALL_ROWS})"),
    ]

    class Selected(Message):
        pass

    class Opened(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.cursor: int | None = None
        self._count = 0
        self._identities: Mapping[int, object] = {}
        self._chosen: object = None  # until the user chooses a row, the first one is selected

    def titles(self) -> Text:
        raise NotImplementedError

    def row(self, index: int) -> Text:
        raise NotImplementedError

    def when_empty(self, y: int) -> Text:
        return Text()

    def title_clicked(self, x: int) -> None:
        pass

    def set_rows(self, count: int, identities: Mapping[int, object]) -> None:
        """Replaces the rows. The cursor follows its row's identity, which headings lack."""
        self._count = count
        self._identities = identities
        chosen = (index for index, identity in identities.items() if identity == self._chosen)
        self.cursor = next(chosen, next(iter(identities), None))
        self.virtual_size = Size(0, count + 1)
        self.refresh()

    def back_to_top(self) -> None:
        self._chosen = None
        self.scroll_to(y=0, animate=False)

    def action_move(self, step: int) -> None:
        if self.cursor is not None:
            indexes = list(self._identities)
            self._select(indexes[min(max(indexes.index(self.cursor) + step, 0), len(indexes) - 1)])

    def action_page(self, step: int) -> None:
        self.action_move(step * max(self.size.height - 2, 1))

    def on_click(self, event: events.Click) -> None:
        if event.y == 0:
            self.title_clicked(event.x)
        elif (index := self.scroll_offset.y + event.y - 1) in self._identities:
            self._select(index)
            self.post_message(self.Opened())

    def render_line(self, y: int) -> Strip:
        if y == 0:
            return self.to_strip(self.titles(), palette.BAND)
        if not self._count:
            return self.to_strip(self.when_empty(y))
        index = self.scroll_offset.y + y - 1
        if index >= self._count:
            return self.to_strip(Text())
        selected = palette.SELECTED_WITHOUT_COLOUR if self.app.no_color else palette.SELECTED
        return self.to_strip(self.row(index), selected if index == self.cursor else "")

    def _select(self, index: int) -> None:
        self.cursor = index
        self._chosen = self._identities[index]
        # A heading comes into view with its first row.
        first = index - 1 if index and index - 1 not in self._identities else index
        top = max(min(self.scroll_offset.y, first), index - (self.size.height - 2))
        self.scroll_to(y=top, animate=False)
        self.refresh()
        self.post_message(self.Selected())

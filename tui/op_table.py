"""The op table. Only the visible rows are drawn."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from opprof.tui import palette
from opprof.tui.drawing import to_strip
from opprof.tui.listing import GroupLine, Listing, OpLine
from opprof.tui.table_layout import TableLayout

_FAR = 1 << 30


class OpTable(ScrollView, can_focus=True):
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)"),
        Binding("down,j", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home", f"move(-{_FAR})"),
        Binding("end", f"move({_FAR})"),
    ]

    class Selected(Message):
        pass

    class Opened(Message):
        pass

    @dataclass
    class HeaderClicked(Message):
        sort_key: str

    def __init__(self, listing: Listing) -> None:
        super().__init__()
        self._listing = listing
        self._lines: Sequence[OpLine | GroupLine] = ()
        self._when_empty: Sequence[str] = ()
        self._chosen: object = None  # until the user chooses an op, the first one is selected
        self._cursor: int | None = None
        self._cached_layout: tuple[int, TableLayout] | None = None

    @property
    def selected(self) -> OpLine | None:
        line = None if self._cursor is None else self._lines[self._cursor]
        return line if isinstance(line, OpLine) else None

    def show(self, lines: Sequence[OpLine | GroupLine], when_empty: Sequence[str]) -> None:
        self._lines, self._when_empty, self._cached_layout = lines, when_empty, None
        ops = self._op_lines()
        chosen = (index for index, line in ops.items() if line.identity == self._chosen)
        self._cursor = next(chosen, next(iter(ops), None))
        self.virtual_size = Size(0, len(lines) + 1)
        self.refresh()

    def back_to_top(self) -> None:
        self._chosen = None
        self.scroll_to(y=0, animate=False)

    def action_move(self, step: int) -> None:
        if self._cursor is not None:
            indexes = list(self._op_lines())
            self._select(indexes[min(max(indexes.index(self._cursor) + step, 0), len(indexes) - 1)])

    def action_page(self, step: int) -> None:
        self.action_move(step * max(self.size.height - 2, 1))

    def on_click(self, event: events.Click) -> None:
        if event.y == 0:
            if key := self._layout_now().sort_key_at(event.x):
                self.post_message(self.HeaderClicked(key))
        elif (index := self.scroll_offset.y + event.y - 1) in self._op_lines():
            self._select(index)
            self.post_message(self.Opened())

    def render_line(self, y: int) -> Strip:
        layout = self._layout_now()
        if y == 0:
            return to_strip(self, layout.header(), palette.BAND)
        if not self._lines:
            return to_strip(self, self._explanation(y))
        index = self.scroll_offset.y + y - 1
        if index >= len(self._lines):
            return to_strip(self, Text())
        selected = palette.SELECTED_WITHOUT_COLOUR if self.app.no_color else palette.SELECTED
        return to_strip(self, layout.line(self._lines[index]), selected * (index == self._cursor))

    def _explanation(self, y: int) -> Text:
        width = min(max(self.size.width - 6, 10), 100)
        lines = [line for each in self._when_empty for line in ("", *textwrap.wrap(each, width))]
        return Text("   " + lines[y - 1] if y <= len(lines) else "")

    def _op_lines(self) -> dict[int, OpLine]:
        return {index: line for index, line in enumerate(self._lines) if isinstance(line, OpLine)}

    def _select(self, index: int) -> None:
        self._cursor, self._chosen = index, self._op_lines()[index].identity
        # A group's heading comes into view with its first op.
        first = index - 1 if index and isinstance(self._lines[index - 1], GroupLine) else index
        top = max(min(self.scroll_offset.y, first), index - (self.size.height - 2))
        self.scroll_to(y=top, animate=False)
        self.refresh()
        self.post_message(self.Selected())

    def _layout_now(self) -> TableLayout:
        width = self.size.width - 1  # the last cell is the scrollbar's, or a margin
        if self._cached_layout is None or self._cached_layout[0] != width:
            ops = self._op_lines().values()
            longest_name = max((cell_len(line.label) for line in ops), default=0)
            with_self = any(line.row.self_ns != line.row.total_ns for line in ops)
            layout = TableLayout(width, longest_name, self._listing, with_self=with_self)
            self._cached_layout = width, layout
        return self._cached_layout[1]

"""The op table."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.text import Text
from textual.message import Message

from opprof.tui.ops.layout import TableLayout
from opprof.tui.ops.rows import GroupLine, Listing, OpLine
from opprof.tui.widgets.row_list import RowList


class OpTable(RowList):
    @dataclass
    class HeaderClicked(Message):
        sort_key: str

    def __init__(self, listing: Listing) -> None:
        super().__init__()
        self._listing = listing
        self._lines: Sequence[OpLine | GroupLine] = ()
        self._why_empty: Sequence[str] = ()
        self._cached_layout: tuple[int, TableLayout] | None = None

    @property
    def selected(self) -> OpLine | None:
        line = None if self.cursor is None else self._lines[self.cursor]
        return line if isinstance(line, OpLine) else None

    def show(self, lines: Sequence[OpLine | GroupLine], why_empty: Sequence[str]) -> None:
        self._lines = lines
        self._why_empty = why_empty
        self._cached_layout = None
        self.set_rows(len(lines), {at: line.identity for at, line in self._op_lines().items()})

    def keep_selection(self) -> None:
        """Keeps the cursor on this op, and scrolls to it once the table has its new size."""
        self.action_move(0)
        self.call_after_refresh(self.action_move, 0)

    def titles(self) -> Text:
        return self._current_layout().header()

    def row(self, index: int) -> Text:
        return self._current_layout().line(self._lines[index])

    def when_empty(self, y: int) -> Text:
        width = min(max(self.size.width - 6, 10), 100)
        lines = [line for each in self._why_empty for line in ("", *textwrap.wrap(each, width))]
        return Text("   " + lines[y - 1] if y <= len(lines) else "")

    def title_clicked(self, x: int) -> None:
        if key := self._current_layout().sort_key_at(x):
            self.post_message(self.HeaderClicked(key))

    def _op_lines(self) -> dict[int, OpLine]:
        return {index: line for index, line in enumerate(self._lines) if isinstance(line, OpLine)}

    def _current_layout(self) -> TableLayout:
        width = self.size.width - 1  # the last cell is the scrollbar's, or a margin
        if self._cached_layout is None or self._cached_layout[0] != width:
            ops = self._op_lines().values()
            longest_name = max((cell_len(line.label) for line in ops), default=0)
            self._cached_layout = width, TableLayout(width, longest_name, self._listing)
        return self._cached_layout[1]

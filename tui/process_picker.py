"""A list of processes, of which the user picks one."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import DataTable, Static

from opprof.tui import palette
from opprof.tui.widgets.hints import Hint, HintBar

_REFRESH_PERIOD_S = 3.0

Rows = Mapping[int, Sequence[str]]


class Picker(App[int]):
    """An app that exits with the chosen pid, or with None if the user quits."""

    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,escape,ctrl+c,ctrl+q", "quit")]
    CSS = """
    Screen, DataTable, DataTable:focus { background: #121212; background-tint: 0%; color: #dadada; }
    DataTable { height: 1fr; overflow-x: hidden; scrollbar-size-vertical: 1; }
    DataTable > .datatable--header, HintBar { background: #303030; }
    DataTable > .datatable--cursor, DataTable:focus > .datatable--cursor {
        background: #444444; color: #ffffff; text-style: bold;
    }
    DataTable.plain:focus > .datatable--cursor { text-style: reverse; }
    HintBar { height: 1; }
    Static { height: 2; }
    """

    def __init__(self, titles: Sequence[str], list_rows: Callable[[], Rows]) -> None:
        super().__init__(ansi_color=bool(os.environ.get("NO_COLOR")))
        self._titles, self._list_rows = titles, list_rows
        self._pids: list[int] = []
        self._table: DataTable[Text] = DataTable(cursor_type="row")

    def compose(self) -> ComposeResult:
        name = (" opprof ", f"bold reverse {palette.ACCENT}")
        keys = HintBar()
        keys.show([Hint("q", "quit", "app.quit"), Hint("↑ ↓", "select"), Hint("⏎", "attach")])
        yield from (Static(Text.assemble(name, " Choose a process to watch")), self._table, keys)

    def on_mount(self) -> None:
        self._table.set_class(self.no_color, "plain")
        self._table.add_columns(*self._titles)
        self._show(self._list_rows())
        self.set_interval(_REFRESH_PERIOD_S, self._refresh_in_background)

    def on_data_table_row_selected(self, message: DataTable.RowSelected) -> None:
        if message.row_key.value is not None:
            self.exit(int(message.row_key.value))

    def _refresh_in_background(self) -> None:
        self.run_worker(lambda: self.call_from_thread(self._show, self._list_rows()), thread=True)

    def _show(self, rows: Rows) -> None:
        """Replaces the rows. The cursor stays on its process, so Enter picks the right one."""
        selected = self._pids[self._table.cursor_row] if self._pids else None
        self._pids = list(rows)
        self._table.clear()
        for pid, cells in rows.items():
            self._table.add_row(*map(Text, cells), key=str(pid))
        if selected in self._pids:
            self._table.move_cursor(row=self._pids.index(selected))

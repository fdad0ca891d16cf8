"""The table of ranges. It shows the longest few under the op table, or all of them in its place."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from rich.cells import cell_len
from rich.text import Text

from opprof.formats import text
from opprof.model.totals import RangeStats
from opprof.tui import palette
from opprof.tui.widgets.drawing import CELL_WIDTH, in_cells
from opprof.tui.widgets.row_list import RowList

_TITLES = ("Calls", "Total", "Ave", "p50", "p99")
_MAX_NAME_WIDTH = 72
# torch adds a class and a method to its ranges' names, which say less than what comes before.
_TORCH_CLASS = re.compile(r"#\w+\.\w+$")


class RangeTable(RowList):
    is_open = False  # whether it has taken the op table's place
    _rows: Sequence[tuple[str, RangeStats]] = ()
    _left_out = 0

    def show(self, ranges: Mapping[str, RangeStats], name_filter: str, max_rows: int) -> None:
        """Shows the ranges that match the filter. Unless it is open, `max_rows` limits them."""
        matching = [each for each in ranges.items() if name_filter.casefold() in each[0].casefold()]
        self._rows = matching if self.is_open else matching[:max_rows]
        self._left_out = len(matching) - len(self._rows)
        self.display = self.is_open or bool(self._rows)
        self.can_focus = self.is_open
        self.set_height(None if self.is_open else len(self._rows) + 1)
        names = {index: name for index, (name, _) in enumerate(self._rows)}
        self.set_rows(len(self._rows), names if self.is_open else {})

    def titles(self) -> Text:
        title = Text(" Range", "bold")
        if self._left_out:
            title.append(f"   n shows {self._left_out} more", f"not bold {palette.FAINT}")
        title.truncate(self._name_width() + 1, pad=True)
        return title.append(in_cells(_TITLES))

    def row(self, index: int) -> Text:
        name, stats = self._rows[index]
        times = (stats.total_ns, stats.ave_ns, stats.p50_ns, stats.p99_ns)
        figures = in_cells([text.count(stats.calls), *map(text.duration, times)])
        if cell_len(name) > self._name_width():
            name = _TORCH_CLASS.sub("", name)
        return Text(f" {text.fit(text.printable(name), self._name_width())}{figures}")

    def when_empty(self, y: int) -> Text:
        return Text("   No range to show. n returns to the ops." if y == 2 else "")

    def _name_width(self) -> int:
        return max(min(self.size.width - 2 - CELL_WIDTH * len(_TITLES), _MAX_NAME_WIDTH), 1)

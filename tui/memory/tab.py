"""The tab with each process's memory, and the lines and layers whose tensors hold it."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from opprof.analysis.memory.summary import LiveTensors, MemoryUse
from opprof.formats import text
from opprof.formats.text.memory import (
    TENSOR_TITLES,
    describe_device,
    describe_rss,
    describe_time_left,
    tensor_cells,
)
from opprof.instrument.options import MEMORY
from opprof.tui import palette
from opprof.tui.view import View
from opprof.tui.widgets import charts
from opprof.tui.widgets.hints import Hint
from opprof.tui.widgets.row_list import RowList
from opprof.tui.widgets.tab import Tab

_FIGURE_WIDTHS = (9, 9, 15)
_TREND_WIDTH = 16
_BEFORE_FIGURE_OR_UNIT = re.compile(r" (?=[-+]\d)|(?<=\d) ")
_NO_BREAK = "\N{NO-BREAK SPACE}"

_Row = Text | LiveTensors | tuple[str, ...]  # a sentence, a line's tensors, or their titles


class MemoryTab(Tab):
    KEY, LABEL = "8", "Memory"
    KEY_HELP = (("↑ ↓ PgUp PgDn", "Scroll"),)

    def __init__(self, view: View) -> None:
        self._table = _MemoryTable()
        self._has_requested = False
        super().__init__(view, self._table)

    def on_resize(self) -> None:
        self.show()

    def follow_tensors(self) -> None:
        self._has_requested |= self.view.feed.switch_on(MEMORY)

    def show(self) -> None:
        uses = self.view.narrowed(self.view.history.latest).memory_use
        rows = [row for use in uses for row in self._rows(use)]
        if not uses:
            rows.append(Text(" No process's memory has been read.", palette.FAINT))
        elif not self._are_tensors_followed():
            rows += Text(), Text(f" {self._how_to_follow()}", palette.FAINT)
        self._table.show(rows)

    def hints(self) -> list[Hint]:
        may_follow = self.view.feed.is_recording and not self._are_tensors_followed()
        return [Hint("m", "follow tensors", "screen.memory")] * may_follow + [self.pause_hint()]

    def settings(self) -> list[Text]:
        """Shows nothing, as neither the window nor a reset applies to levels."""
        return []

    def _rows(self, use: MemoryUse) -> Iterator[_Row]:
        name = (f" {self.view.name_of(use.process)}  ", f"bold {palette.ACCENT}")
        yield Text.assemble(name, describe_rss(use), "  ", (_trend(use), palette.ACCENT))
        if use.leak and (time_left := describe_time_left(use.memory, use.leak.bytes_per_second)):
            yield from self._wrapped(time_left, palette.WARNING)
        if tensors := use.tensors:
            for device in tensors.devices:
                yield from self._wrapped(describe_device(device, tensors), palette.FAINT)
                if lines := [each for each in tensors.lines if each.device == device.device]:
                    yield TENSOR_TITLES
                    yield from lines

    def _wrapped(self, sentence: str, style: str) -> Iterator[Text]:
        # A figure that is cut off at the edge would read as another figure.
        joined = _BEFORE_FIGURE_OR_UNIT.sub(_NO_BREAK, sentence)
        for line in textwrap.wrap(joined, max(self.app.size.width - 2, 1), break_on_hyphens=False):
            yield Text(" " + line.replace(_NO_BREAK, " "), style)

    def _are_tensors_followed(self) -> bool:
        uses = self.view.history.latest.memory_use
        followed = (use.tensors for use in uses if use.tensors and use.tensors.devices)
        return any(not each.is_leak_check for each in followed)

    def _how_to_follow(self) -> str:
        uses = self.view.history.latest.memory_use
        if self._has_requested or any(
            use.tensors and not use.tensors.is_leak_check for use in uses
        ):
            return "Tensors are followed, and none has been seen."
        if not self.view.feed.is_recording:
            return "Record with --memory to see which lines' tensors hold the memory."
        return "m follows every tensor from now on, to show which lines hold the memory."


class _MemoryTable(RowList):
    """Rows of tensors, under lines of text about their process and device."""

    _rows: Sequence[_Row] = ()
    _longest_line = _longest_layer = 0

    def show(self, rows: Sequence[_Row]) -> None:
        self._rows = rows
        tensors = {at: row for at, row in enumerate(rows) if isinstance(row, LiveTensors)}
        self._longest_line = max((cell_len(row.site or "") for row in tensors.values()), default=0)
        self._longest_layer = max(
            (cell_len(row.layer or "") for row in tensors.values()), default=0
        )
        # Where there are no tensors, the cursor scrolls the processes.
        self.set_rows(len(rows), {at: at for at in tensors or range(len(rows))})

    def action_move(self, step: int) -> None:
        super().action_move(step)
        if self.cursor == next(iter(self._identities), None):
            self.scroll_to(y=0, animate=False)  # no cursor reaches the lines above the first row

    def titles(self) -> Text:
        return Text(" Memory by process", "bold")

    def row(self, index: int) -> Text:
        row = self._rows[index]
        if isinstance(row, Text):
            return row
        if isinstance(row, tuple):
            return self._line(row, "bold")
        return self._line(tensor_cells(row), palette.WARNING if row.keeps_growing else "")

    def _line(self, cells: Sequence[str], style: str) -> Text:
        line, layer, *figures, source = cells
        room = max(self.size.width - sum(_FIGURE_WIDTHS) - 4, 2)
        line_width = min(max(self._longest_line, len("(no line)")), room // 2)
        layer_width = min(max(self._longest_layer, len("Layer")), room - line_width)
        names = f" {text.fit(line, line_width)}  {text.fit(layer, layer_width)}"
        numbers = "".join(map(str.rjust, figures, _FIGURE_WIDTHS))
        row = Text.assemble((names + numbers, style), (f"  {source}", style or palette.FAINT))
        row.truncate(self.size.width - 1, overflow="ellipsis")
        return row


def _trend(use: MemoryUse) -> str:
    levels = use.memory.held
    stride = max(-(-len(levels) // _TREND_WIDTH), 1)
    return charts.sparkline([each.low_bytes for each in levels[::stride]]) if levels else ""

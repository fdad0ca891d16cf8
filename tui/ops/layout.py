"""Which columns of the op table fit a width, and how each is drawn."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rich.text import Text

from opprof.analysis.metrics import Unit
from opprof.formats import text
from opprof.formats.report.columns import format_cell
from opprof.tui import palette
from opprof.tui.ops.rows import GroupLine, Listing, OpLine
from opprof.tui.widgets import charts


class _Bar(NamedTuple):
    column: str  # the one that it follows, and that a click on it sorts by
    priority: int  # as in the table of metrics
    min_width: int
    max_width: int


_BARS = {
    "phase_bar": _Bar("compute", priority=100, min_width=9, max_width=41),
    "ratio_bar": _Bar("ratio", priority=110, min_width=5, max_width=31),
    "gpu_bar": _Bar("gpu_ratio", priority=120, min_width=5, max_width=31),
}
# Widths include the gap before the column.
_MIN_WIDTHS: dict[Unit, int] = {
    "text": 20,
    "amount": 8,
    "count": 8,
    "duration": 9,
    "bytes": 9,
    "percent": 7,
    "change": 8,
}
_ROOMY_NAME_WIDTH = 32
_ROOMY_NAME_PRIORITY = 100  # whole names matter more than the bars
_MAX_NAME_WIDTH = 72
_PLACE_PRIORITY, _MIN_PLACE_WIDTH, _MAX_PLACE_WIDTH = 135, 18, 40
_HIGH_INFERSHAPE_SHARE = 0.25
_NOT_REVERSED = "not reverse"  # in a selected row, a reversed bar would read as its opposite


class TableLayout:
    def __init__(self, width: int, longest_name: int, listing: Listing) -> None:
        """Fits the columns in by priority. The names and the sorted column are always shown."""
        self._listing = listing
        self._columns = listing.columns
        candidates: dict[str, tuple[int, int]] = {}  # priority and least width, from left to right
        for key, metric in self._columns.items():
            candidates[key] = metric.priority, max(_MIN_WIDTHS[metric.unit], len(metric.title) + 2)
            for name, bar in _BARS.items():
                if bar.column == key:
                    candidates[name] = bar.priority, bar.min_width
        if listing.places:
            candidates["place"] = _PLACE_PRIORITY, _MIN_PLACE_WIDTH
        widths = {key: candidates[key][1] for key in ("name", listing.sort)}
        longest_place = max(map(len, listing.places.values()), default=0)
        place_width = min(longest_place + 2, _MAX_PLACE_WIDTH)

        def widen(key: str, by: int) -> None:
            if key in widths:
                widths[key] += max(min(by, width - sum(widths.values())), 0)

        for key in sorted(candidates.keys() - widths, key=lambda key: (candidates[key], key)):
            if candidates[key][0] > _PLACE_PRIORITY:
                widen("place", place_width - widths.get("place", 0))
            if candidates[key][0] >= _ROOMY_NAME_PRIORITY:
                widen("name", min(longest_name + 2, _ROOMY_NAME_WIDTH) - widths["name"])
            if sum(widths.values()) + candidates[key][1] > width:
                break
            widths[key] = candidates[key][1]
        widen("name", min(longest_name + 2, _ROOMY_NAME_WIDTH) - widths["name"])
        figures = [key for key in widths if key != "name"]
        if width - sum(widths.values()) >= len(figures):
            for key in figures:
                widen(key, 1)
        widen("name", min(longest_name + 2, _MAX_NAME_WIDTH) - widths["name"])
        widen("phase_bar", min((width - sum(widths.values())) * 3 // 5, _room(widths, "phase_bar")))
        widen("gpu_bar", min((width - sum(widths.values())) // 2, _room(widths, "gpu_bar")))
        widen("ratio_bar", _room(widths, "ratio_bar"))
        widen("name", width)
        self._widths = {key: widths[key] for key in candidates if key in widths}

    def sort_key_at(self, x: int) -> str | None:
        for key, width in self._widths.items():
            if (x := x - width) < 0:
                column = _BARS[key].column if key in _BARS else key
                return column if column in self._columns else None
        return None

    def header(self) -> Text:
        sort = self._listing.sort
        ascending = self._listing.reverse != (sort == "name")
        result = Text()
        for key, width in self._widths.items():
            title = {"phase_bar": "Phases", "place": " Mostly in"}.get(key, "")
            if key in self._columns:
                title = self._columns[key].title
            if key == sort:
                title = ("▲" if ascending else "▼") + title
            is_figure = key in self._columns and key != "name"
            cell = title.rjust(width) if is_figure else f" {title}".ljust(width)
            result.append(cell, f"bold {palette.ACCENT}" if key == sort else "bold")
        return result

    def line(self, line: OpLine | GroupLine) -> Text:
        if isinstance(line, GroupLine):
            label = (f" {line.label}  ", f"bold {palette.ACCENT}")
            return Text.assemble(label, (line.summary, palette.FAINT))
        return Text().append_tokens(self._cells(line))

    def _cells(self, line: OpLine) -> Iterator[tuple[str, str]]:
        row = line.row
        for key, width in self._widths.items():
            if key == "name":
                yield " " + text.fit(line.label, width - 1), ""
            elif key == "place":
                place = text.printable(self._listing.places.get(row.op, ""))
                yield "  " + _tail(place, width - 2), palette.FAINT
            elif key == "ratio_bar":
                yield " " + charts.bar(row.ratio, width - 1), f"{_NOT_REVERSED} {palette.ACCENT}"
            elif key == "gpu_bar":
                bar = charts.bar(row.gpu_ratio or 0, width - 1)
                yield " " + bar, f"{_NOT_REVERSED} {palette.WORK_COLOURS['kernel'][0]}"
            elif key == "phase_bar":
                amounts = {phase: timing.total_ns for phase, timing in row.phases.items()}
                yield " ", _NOT_REVERSED
                for glyphs, colour in charts.phase_bar(amounts, width - 1):
                    yield glyphs, f"{_NOT_REVERSED} {colour}"
            elif key == "change" and self._listing.baseline is not None:
                change = self._listing.baseline.cell(row)
                yield change.plain.rjust(width), str(change.style)
            else:
                cell = format_cell(self._columns[key], row)
                is_off_gpu = key in ("gpu", "gpu_ratio") and not row.gpu_ns
                style = palette.FAINT if cell == text.MISSING or is_off_gpu else ""
                if key == "infershape" and (row.infershape_share or 0) >= _HIGH_INFERSHAPE_SHARE:
                    style = f"bold {palette.PHASE_COLOURS['infershape']}"
                yield cell.rjust(width), style


def _tail(place: str, width: int) -> str:
    """Cuts the start off, since the end of a layer's or a file's path tells the most."""
    return text.fit(place if len(place) <= width else "…" + place[1 - width :], width)


def _room(widths: dict[str, int], bar: str) -> int:
    return _BARS[bar].max_width - widths.get(bar, 0)

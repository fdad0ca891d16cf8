"""Which columns of the op table fit a width, and how each is drawn."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from opprof.formats import text
from opprof.tui import palette
from opprof.tui.ops.rows import OF_GPU, GroupLine, Listing, OpLine
from opprof.tui.widgets import charts

_ORDER = (
    *("name", "calls", "total", "self", "min", "max", "ave", "change", "p50", "p99", "allocated"),
    *("ratio", "ratio_bar", "gpu", "gpu_ratio", "gpu_bar", "infershape", "compute", "phase_bar"),
)
# The narrowest width of each, gap included, in the order in which they are let in.
_BY_IMPORTANCE = {
    "ratio": 7,
    "calls": 8,
    "ave": 9,
    "change": 8,
    "gpu": 9,
    "allocated": 11,
    "infershape": 7,
    "total": 9,
    "gpu_ratio": 11,
    "phase_bar": 9,
    "ratio_bar": 5,
    "gpu_bar": 5,
    "p99": 9,
    "p50": 9,
    "max": 9,
    "min": 9,
    "self": 9,
    "compute": 9,
}
_SORTED_BY = {"ratio_bar": "ratio", "gpu_bar": "gpu_ratio", "phase_bar": "compute"}
_NARROWEST_NAME = 20
_ROOMY_NAME = 32
_WIDEST_NAME = 72
_WIDEST_BAR = {"phase_bar": 41, "gpu_bar": 31, "ratio_bar": 31}
_HIGH_INFERSHAPE_SHARE = 0.25
_AS_IS = "not reverse"  # in a selected row, a reversed bar would read as its opposite


class TableLayout:
    def __init__(self, width: int, longest_name: int, listing: Listing, *, with_self: bool) -> None:
        """The sorted column is always among those shown."""
        self._listing, self._columns, sort = listing, listing.columns, listing.sort
        bars = (bar for bar, column in _SORTED_BY.items() if column in self._columns)
        wanted = {*self._columns, *bars} - (set() if with_self else {"self"}) | {sort}
        widths = {"name": _NARROWEST_NAME}
        for key in sorted(_BY_IMPORTANCE, key=lambda key: key != sort):
            if key not in wanted:
                continue
            if key != sort and sum(widths.values()) + _BY_IMPORTANCE[key] > width:
                break
            widths[key] = _BY_IMPORTANCE[key]

        def widen(key: str, by: int) -> None:
            if key in widths:
                widths[key] += max(min(by, width - sum(widths.values())), 0)

        widen("name", min(longest_name + 2, _ROOMY_NAME) - widths["name"])
        figures = [key for key in widths if key != "name"]
        if width - sum(widths.values()) >= len(figures):
            for key in figures:
                widen(key, 1)
        widen("name", min(longest_name + 2, _WIDEST_NAME) - widths["name"])
        widen("phase_bar", min((width - sum(widths.values())) * 3 // 5, _room(widths, "phase_bar")))
        widen("gpu_bar", min((width - sum(widths.values())) // 2, _room(widths, "gpu_bar")))
        widen("ratio_bar", _room(widths, "ratio_bar"))
        widen("name", width)
        self._widths = {key: widths[key] for key in _ORDER if key in widths}

    def sort_key_at(self, x: int) -> str | None:
        for key, width in self._widths.items():
            if (x := x - width) < 0:
                return _SORTED_BY.get(key, key)
        return None

    def header(self) -> Text:
        sort = self._listing.sort
        ascending = self._listing.reverse != (sort == "name")
        result = Text()
        for key, width in self._widths.items():
            title = (
                self._columns[key].title
                if key in self._columns
                else "Phases" * (key == "phase_bar")
            )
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
            elif key == "ratio_bar":
                yield " " + charts.bar(row.ratio, width - 1), f"{_AS_IS} {palette.ACCENT}"
            elif key == "gpu_bar":
                bar = charts.bar(row.gpu_ratio or 0, width - 1)
                yield " " + bar, f"{_AS_IS} {palette.WORK_COLOURS['kernel'][0]}"
            elif key == "phase_bar":
                amounts = {phase: timing.total_ns for phase, timing in row.phases.items()}
                yield " ", _AS_IS
                for glyphs, colour in charts.phase_bar(amounts, width - 1):
                    yield glyphs, f"{_AS_IS} {colour}"
            elif key == "change" and self._listing.baseline is not None:
                change = self._listing.baseline.cell(row)
                yield change.plain.rjust(width), str(change.style)
            else:
                cell = self._columns[key].show(row)
                style = (
                    palette.FAINT
                    if cell == text.MISSING or (key in OF_GPU and not row.gpu_ns)
                    else ""
                )
                if key == "infershape" and (row.infershape_share or 0) >= _HIGH_INFERSHAPE_SHARE:
                    style = f"bold {palette.PHASE_COLOURS['infershape']}"
                yield cell.rjust(width), style


def _room(widths: dict[str, int], bar: str) -> int:
    return _WIDEST_BAR[bar] - widths.get(bar, 0)

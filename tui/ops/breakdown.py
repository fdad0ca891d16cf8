"""One op's calls by line, layer and shape, as three short tables that share the room they get."""

from __future__ import annotations

from rich.cells import cell_len
from rich.text import Text

from opprof.analysis.op_table import OpStats
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.instrument.frameworks import FRAMEWORKS
from opprof.model.breakdowns import (
    BREAKDOWN_KINDS,
    OPTION_FOR,
    BreakdownKey,
    BreakdownKind,
    Breakdowns,
    described_sites,
)
from opprof.model.totals import Timing, Totals
from opprof.tui import palette
from opprof.tui.widgets.drawing import in_cells

_WITH_SHAPES = [name for name, each in FRAMEWORKS.items() if each.has_shapes]
_TITLES: dict[BreakdownKind, str] = {"site": "Line", "module": "Layer", "shape": "Input shapes"}
_FIGURES = ("Share", "Total", "Calls", "Ave")
_WIDTH_FOR_ALL_FIGURES = 110
_MIN_ROWS = 2

_Row = tuple[str, Timing]


class BreakdownTables:
    def __init__(self, profile: Profile, op: OpStats, *, is_recording: bool) -> None:
        """Collects the op's rows from all groups."""
        self._op = op
        self._is_recording = is_recording
        self._all_calls = sum(row.calls for row in profile.ops.values() if row.op == op.op)
        self._tables = [process.breakdowns for process in profile.processes]
        parts: dict[BreakdownKey, list[Timing]] = {}
        for table in self._tables:
            for key, totals in table.of_op(op.op).items():
                parts.setdefault(key, []).append(totals.whole)
        self._rows: dict[BreakdownKind, list[_Row]] = {kind: [] for kind in BREAKDOWN_KINDS}
        for key, timings in parts.items():
            whole = timings[0] if len(timings) == 1 else Timing.combined(timings)
            self._rows[key.kind].append((key.value, whole))
        for rows in self._rows.values():
            rows.sort(key=lambda row: -row[1].total_ns)

    @property
    def max_lines(self) -> int:
        return sum(1 + len(rows) for rows in self._rows.values())

    @property
    def min_lines(self) -> int:
        return sum(1 + min(len(rows), _MIN_ROWS) for rows in self._rows.values())

    def draw(self, width: int, height: int) -> list[Text]:
        shown = dict.fromkeys(BREAKDOWN_KINDS, 0)
        rows_by_rank = sorted(
            (place, order, kind)
            for order, kind in enumerate(BREAKDOWN_KINDS)
            for place in range(min(len(self._rows[kind]), height))
        )
        for _, _, kind in rows_by_rank[: max(height - len(BREAKDOWN_KINDS), 1)]:
            shown[kind] += 1
        columns = len(_FIGURES) if width >= _WIDTH_FOR_ALL_FIGURES else 2
        lines = [
            line for kind in BREAKDOWN_KINDS for line in self._table(kind, shown[kind], columns)
        ]
        for line in lines:
            line.truncate(width, overflow="ellipsis")
        return lines

    def _table(self, kind: BreakdownKind, count: int, columns: int) -> list[Text]:
        rows = self._rows[kind]
        if not rows:
            title = f" {_TITLES[kind]}: "
            return [Text.assemble((title, "bold"), (self._why_empty(kind), palette.FAINT))]
        all_ns = sum(whole.total_ns for _, whole in rows) or 1
        titles = f"{_cells(_FIGURES, columns)}  {_TITLES[kind]}"
        lines = [Text.assemble((titles, "bold"), (self._remarks(rows, count), palette.FAINT))]
        rows = rows[:count]
        for (_, whole), label in zip(rows, self._labels(kind, rows), strict=True):
            figures = (
                *(text.percent(whole.total_ns / all_ns), text.duration(whole.total_ns)),
                *(text.count(whole.calls), text.duration(whole.ave_ns)),
            )
            lines.append(Text.assemble(_cells(figures, columns), "  ", label))
        return lines

    def _labels(self, kind: BreakdownKind, rows: list[_Row]) -> list[Text]:
        if kind != "site":
            return [Text(text.printable(value)) for value, _ in rows]
        own = {BreakdownKey(self._op.op, kind, value): Totals(whole) for value, whole in rows}
        sources = [Breakdowns(source_lines=table.source_lines) for table in self._tables]
        sites = described_sites([Breakdowns(totals=own), *sources])
        labels = {value: text.printable(sites[value].label) for value, _ in rows}
        width = max(map(cell_len, labels.values()), default=0)
        return [
            Text.assemble(
                (text.fit(label, width), palette.ACCENT),
                f"  {text.printable(sites[value].source or '')}",
            )
            for value, label in labels.items()
        ]

    def _remarks(self, rows: list[_Row], count: int) -> str:
        remarks = []
        if self._all_calls != self._op.calls:
            remarks.append("in all groups")
        # The other calls came before recording was switched on, or ran outside any layer.
        share = sum(whole.calls for _, whole in rows) / (self._all_calls or 1)
        if share < 0.99:
            remarks.append(f"for {text.percent(share, 0)} of the calls")
        if count < len(rows):
            remarks.append(f"{count} of {len(rows):,}; g lists all")
        return f"  ({', '.join(remarks)})" if remarks else ""

    def _why_empty(self, kind: BreakdownKind) -> str:
        if kind == "shape" and self._op.framework not in _WITH_SHAPES:
            return f"recorded only for the ops of {' and '.join(_WITH_SHAPES)}."
        if kind == "module" and self._rows["site"]:
            return "none was seen around its calls."
        if kind == "shape" and self._rows["site"] and self._was_recorded(kind):
            return "torch does not report them for this op."
        if self._is_recording:
            return "recording; waiting for the op's next call."
        if self._was_recorded(kind):
            return "none for these calls."
        return f"not recorded. Record with --{OPTION_FOR[kind]}."

    def _was_recorded(self, kind: BreakdownKind) -> bool:
        return any(kind in table.kinds for table in self._tables)


def _cells(figures: tuple[str, ...], columns: int) -> str:
    """Formats the figures, or every other one where the source text needs the room."""
    return in_cells(figures if columns == len(figures) else figures[::2])

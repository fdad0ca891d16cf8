"""One op's calls by line, layer and shape, as three short tables that share the room they get."""

from __future__ import annotations

from rich.cells import cell_len
from rich.text import Text

from opprof.analysis.op_table import OpStats, op_stats
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.instrument.frameworks import FRAMEWORKS, MARKS
from opprof.model.breakdowns import BREAKDOWN_KINDS, BreakdownKind
from opprof.tui import palette
from opprof.tui.widgets.drawing import in_cells

_WITH_SHAPES = [name for name, each in FRAMEWORKS.items() if each.has_shapes]
_TITLES: dict[BreakdownKind, str] = {"site": "Line", "module": "Layer", "shape": "Input shapes"}
_FIGURES = ("Share", "Total", "Calls", "Ave")
_WIDTH_FOR_ALL_FIGURES = 110
_MIN_ROWS = 2


class BreakdownTables:
    def __init__(self, profile: Profile, op: OpStats) -> None:
        """Collects the op's rows from all groups."""
        self._op = op
        self._profile = profile
        self._all_calls = sum(row.calls for row in profile.ops.values() if row.op == op.op)
        self._rows: dict[BreakdownKind, list[OpStats]] = {}
        for kind in BREAKDOWN_KINDS:
            rows = op_stats(profile.processes, kind, only=op.op)
            with_value = (row for row in rows if row.group is not None and row.calls)
            self._rows[kind] = sorted(with_value, key=lambda row: -row.total_ns)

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
        all_ns = sum(row.total_ns for row in rows) or 1
        titles = f"{_cells(_FIGURES, columns)}  {_TITLES[kind]}"
        lines = [Text.assemble((titles, "bold"), (self._remarks(rows, count), palette.FAINT))]
        rows = rows[:count]
        for row, label in zip(rows, self._labels(kind, rows), strict=True):
            figures = (
                *(text.percent(row.total_ns / all_ns), text.duration(row.total_ns)),
                *(text.count(row.calls), text.duration(row.ave_ns)),
            )
            marked = tuple("≈" * row.sampled + figure for figure in figures)
            lines.append(Text.assemble(_cells(marked, columns), "  ", label))
        return lines

    def _labels(self, kind: BreakdownKind, rows: list[OpStats]) -> list[Text]:
        if kind != "site":
            return [Text(text.printable(str(row.group))) for row in rows]
        sites = [self._profile.sites[str(row.group)] for row in rows]
        width = max((cell_len(text.printable(site.label)) for site in sites), default=0)
        return [
            Text.assemble(
                (text.fit(text.printable(site.label), width), palette.ACCENT),
                f"  {text.printable(site.source or '')}",
            )
            for site in sites
        ]

    def _remarks(self, rows: list[OpStats], count: int) -> str:
        remarks = []
        if self._all_calls != self._op.calls:
            remarks.append("in all groups")
        # The other calls have no value, as those outside any layer.
        share = sum(row.calls for row in rows) / (self._all_calls or 1)
        if share < 0.99:
            remarks.append(f"for {text.percent(share, 0)} of the calls")
        if count < len(rows):
            remarks.append(f"{count} of {len(rows):,}; g lists all")
        return f"  ({', '.join(remarks)})" if remarks else ""

    def _why_empty(self, kind: BreakdownKind) -> str:
        if kind == "shape" and self._op.framework == MARKS:
            return "a mark has them if it calls opprof.shapes()."
        if kind == "shape" and self._op.framework not in _WITH_SHAPES:
            return f"recorded only for the ops of {' and '.join(_WITH_SHAPES)}."
        if kind == "module" and self._rows["site"]:
            return "none was seen around its calls."
        if kind == "shape" and self._rows["site"]:
            return f"{self._op.framework} does not report them for this op."
        if any(kind in each.breakdowns.kinds for each in self._profile.processes):
            return "none for these calls."
        return "not recorded."


def _cells(figures: tuple[str, ...], columns: int) -> str:
    """Formats the figures, or every other one where the source text needs the room."""
    return in_cells(figures if columns == len(figures) else figures[::2])

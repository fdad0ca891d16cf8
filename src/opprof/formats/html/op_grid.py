"""A report's op table, whose rows open into phases, kernels, lines, layers and shapes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from opprof.analysis.gpu.summary import KernelStats
from opprof.analysis.metrics import Metric
from opprof.analysis.op_table import Grouping, OpStats, word_for
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.html.charts import Segment, distribution, stacked
from opprof.formats.html.grid import MAX_ROWS, Cell, Grid, Heading, Row
from opprof.formats.report import sections
from opprof.formats.report.columns import group_label, sort_rows
from opprof.formats.report.op_columns import Column, op_columns
from opprof.formats.report.sections import Block, Table
from opprof.formats.text.compiles import describe_kernel
from opprof.formats.text.kernel_names import short_name
from opprof.model.breakdowns import BREAKDOWN_KINDS, BreakdownKind
from opprof.model.keys import OpName
from opprof.model.totals import PHASES

# The largest ops get their latencies and more of their lines, and the others keep the page small.
_DETAILED_OPS = 50
_DETAILED_ROWS = 12
_BRIEF_ROWS = 2
_PRIORITIES = {
    "Op": 0,
    "GPU": 12,
    "Total": 35,
    "Mostly in": 45,
    "Source": 45,
    "Self/step": 100,
    "Calls/step": 110,
}
_LAST = 999
_WITH_BARS = ("ratio", "gpu_ratio")
_PHASES = Heading("Phases", True, 15, "How the op's own time divides", is_sortable=False)


def op_grid(profile: Profile, by: Grouping, sort: Metric, limit: int | None) -> Grid:
    every = profile.rows(by)
    wanted = sort_rows(every, sort)[:limit]
    largest = sorted(wanted, key=lambda row: -max(row.ratio, row.gpu_ratio or 0))
    places = {id(row): place for place, row in enumerate(largest[:MAX_ROWS])}
    rows = [row for row in wanted if id(row) in places]
    columns = op_columns(profile, rows, by)
    headings = [_heading(each, sort, rows) for each in columns]
    phases_at = [each.title for each in columns].index("Ratio") + 1
    has_phases = any(row.phases.keys() - {"other"} for row in rows)
    headings.insert(phases_at, _PHASES if has_phases else _PHASES._replace(priority=_LAST))
    details = _Details(profile) if by == "op" else None

    def grid_row(row: OpStats) -> Row:
        cells = [_cell(each, row) for each in columns]
        cells.insert(phases_at, Cell("", bar=_phase_bar(row)))
        is_large = places[id(row)] < _DETAILED_OPS
        return Row(
            cells,
            [_phase_table(row)] if row.phases else [],
            distribution(row.totals.histogram, "call") if is_large else None,
            list(details.of(row, _DETAILED_ROWS if is_large else _BRIEF_ROWS)) if details else [],
        )

    notes = sections.unlisted_gpu_time(profile, rows)
    if left_out := len(every) - len(rows):
        share = text.percent(sum(row.ratio for row in every if id(row) not in places))
        more = text.plural(left_out, "more row")
        notes.insert(0, f"Left out: {more}, with {share} of the time in ops.")
    return Grid(headings, list(map(grid_row, rows)), notes)


def _heading(column: Column, sort: Metric, rows: Sequence[OpStats]) -> Heading:
    is_text = column.figure is None
    if (metric := column.metric) is None:
        return Heading(column.title, is_text, _PRIORITIES.get(column.title, 0))
    has_bars = metric.key in _WITH_BARS
    priority = _PRIORITIES.get(column.title, metric.priority)
    if all(metric.value(row) is None for row in rows):
        priority = _LAST
    return Heading(column.title, is_text, priority, metric.help, metric is sort, has_bars=has_bars)


def _cell(column: Column, row: OpStats) -> Cell:
    figure = column.figure(row) if column.figure else None
    has_bar = column.metric and column.metric.key in _WITH_BARS
    bar = [Segment("share", 0, 100 * figure)] if has_bar and figure is not None else []
    return Cell(column.cell(row), figure, bar)


def _phase_bar(row: OpStats) -> list[Segment]:
    shares = {str(phase): share for phase in PHASES if (share := row.phase_share(phase))}
    return stacked(shares, lambda share: "≈" * row.sampled + text.percent(share))


def _phase_table(row: OpStats) -> Table:
    cells = [["Phase", "Share", "Total", "Calls", "Ave"]]
    cells += (
        [phase, *_figures(row.phase_share(phase), each.total_ns, each.calls, row.sampled)]
        for phase in PHASES
        if (each := row.phases.get(phase))
    )
    return Table(cells)


def _figures(share: float | None, total_ns: int, calls: int, is_sampled: bool) -> list[str]:
    ave = text.duration(total_ns / calls if calls else None)
    figures = text.percent(share), text.duration(total_ns), text.count(calls), ave
    return ["≈" * (is_sampled and each != text.MISSING) + each for each in figures]


class _Details:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._kernels: dict[OpName | None, list[KernelStats]] = defaultdict(list)
        for kernel in profile.kernels:
            self._kernels[kernel.op].append(kernel)
        self._parts: dict[tuple[OpName, BreakdownKind], list[OpStats]] = defaultdict(list)
        for kind in BREAKDOWN_KINDS:
            if any(kind in each.breakdowns.kinds for each in profile.processes):
                for row in sorted(profile.rows(kind), key=lambda row: -row.total_ns):
                    self._parts[row.op, kind].append(row)

    def of(self, row: OpStats, limit: int) -> Iterator[Block]:
        if kernel := self._profile.fused_kernels.get(row.op):
            yield describe_kernel(kernel)
        if kernels := self._kernels[row.op]:
            yield _kernel_table(kernels, limit)
        for kind in BREAKDOWN_KINDS:
            parts = [each for each in self._parts[row.op, kind] if each.calls]
            if any(each.group is not None for each in parts):
                yield self._breakdown(kind, parts, limit)

    def _breakdown(self, kind: BreakdownKind, rows: Sequence[OpStats], limit: int) -> Table:
        all_ns = sum(row.total_ns for row in rows) or 1
        cells = [[word_for(kind).title(), "Share", "Total", "Calls", "Ave", "Source"]]
        for row in rows[:limit]:
            site = self._profile.sites.get(str(row.group)) if kind == "site" else None
            figures = _figures(row.total_ns / all_ns, row.total_ns, row.calls, row.sampled)
            source = (site.source or "") if site else ""
            cells.append([group_label(kind, site.label if site else row.group), *figures, source])
        if rest := rows[limit:]:
            rest_ns, calls = sum(row.total_ns for row in rest), sum(row.calls for row in rest)
            figures = _figures(rest_ns / all_ns, rest_ns, calls, rest[0].sampled)
            cells.append([f"({len(rest):,} more)", *figures, ""])
        return Table(cells, (0, 5)) if kind == "site" else Table([row[:-1] for row in cells])


def _kernel_table(kernels: Sequence[KernelStats], limit: int) -> Table:
    all_ns = sum(each.gpu_ns for each in kernels) or 1
    groups = [(short_name(each.work), [each]) for each in kernels[:limit]]
    if rest := list(kernels[limit:]):
        groups.append((f"({len(rest):,} more)", rest))
    cells = [["Kernel or copy", "Share", "GPU", "Calls", "Ave"]]
    for name, group in groups:
        ns, calls = sum(each.gpu_ns for each in group), sum(e.totals.whole.calls for e in group)
        cells.append([name, *_figures(ns / all_ns, ns, calls, False)])
    return Table(cells)

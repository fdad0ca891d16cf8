"""The pane with one op's phases, latencies, memory and GPU work; opened, also its lines."""

from __future__ import annotations

import textwrap
from functools import reduce
from itertools import zip_longest

from rich.text import Text

from opprof.analysis.gpu.summary import KernelStats, allocation_stats
from opprof.analysis.metrics import COLUMNS
from opprof.analysis.op_table import OpStats
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.report.columns import format_cell
from opprof.formats.text.compiles import describe_compiles, describe_graph_break, describe_kernel
from opprof.formats.text.kernel_names import short_name
from opprof.model.gpu import CALL_ROWS, Allocations
from opprof.model.totals import PHASES, Phase
from opprof.tui import palette
from opprof.tui.ops.breakdown import BreakdownTables
from opprof.tui.ops.rows import OpLine
from opprof.tui.widgets import charts
from opprof.tui.widgets.drawing import CELL_WIDTH, Lines, in_cells, spread

_FIGURES = ("min", "p50", "ave", "p99", "max", "total", "self")
_PHASE_TITLES = ("Share", "Total", "Ave", "Calls", "Min", "Max")
_NAME_WIDTH = 13
_MIN_CHART_WIDTH = 36
_MIN_KERNELS_WIDTH = 80
_MIN_SUMMARY_HEIGHT = 8
_MAX_SUMMARY_HEIGHT = 12
_MAX_COMPILE_LINES = 6


class DetailPane(Lines):
    _line: OpLine | None = None
    _profile = Profile()
    is_open = False  # whether it has the op's lines, layers and shapes too

    def show(self, line: OpLine | None, profile: Profile) -> None:
        self._line = line
        self._profile = profile
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if self._line is None:
            return [Text("─" * width, palette.FAINT), Text(" No op is selected.", palette.FAINT)]
        if self._line.kernel is not None:
            return _about_kernel(self._line, self._line.kernel, width)
        if not self.is_open or self._line.row.op in CALL_ROWS:
            return self._summary(self._line, width, height)
        if not any(each.breakdowns.kinds for each in self._profile.processes):
            title = _title(self._line, width, "─ no lines, layers or shapes were recorded ")
            return [title, *self._summary(self._line, width, height)[1:]]
        tables = BreakdownTables(self._profile, self._line.row)
        own_height = max(min(height - tables.max_lines, _MAX_SUMMARY_HEIGHT), _MIN_SUMMARY_HEIGHT)
        if height - own_height < tables.min_lines:
            summary = self._brief_summary(self._line, width, height - tables.min_lines)
        else:
            summary = self._summary(self._line, width, own_height)[:own_height]
        return summary + tables.draw(width, height - len(summary))

    def _brief_summary(self, line: OpLine, width: int, height: int) -> list[Text]:
        row = line.row
        phases = Text()
        for phase in (phase for phase in PHASES if phase in row.phases):
            phases.append(f" {palette.PHASE_GLYPHS[phase]} ", palette.PHASE_COLOURS[phase])
            phases.append(f"{phase} {text.percent(row.phase_share(phase))} ")
        lines = [_title(line, width), _figures(row, width), phases]
        lines += _compile_lines(self._profile, row) + _memory_lines(self._profile, row)
        if row.gpu_ns and height - len(lines) > 2:
            lines += _kernel_lines(self._profile, row, height - len(lines))
        return lines[: max(height, 1)]

    def _summary(self, line: OpLine, width: int, height: int) -> list[Text]:
        row = line.row
        room = (width - _NAME_WIDTH - _MIN_CHART_WIDTH - 3) // CELL_WIDTH
        columns = min(max(room, 3), len(_PHASE_TITLES))
        left = _NAME_WIDTH + columns * CELL_WIDTH + 3
        tables = [_phase_titles(columns), *(_phase_line(row, phase, columns) for phase in PHASES)]
        allocations = _compile_lines(self._profile, row) + _memory_lines(self._profile, row)
        if row.gpu_ns:
            # Such an op's time is mostly on the GPU, so the phases are left out first.
            if set(row.phases) == {"other"} or height < len(tables) + len(allocations) + 5:
                tables = []
            tables += _kernel_lines(self._profile, row, height - 2 - len(tables) - len(allocations))
            left = width if width < _MIN_KERNELS_WIDTH + _MIN_CHART_WIDTH else width * 3 // 5
        if len(tables) + len(allocations) > height - 2 and not row.gpu_ns:
            seen = (_phase_line(row, phase, columns) for phase in PHASES if phase in row.phases)
            tables = [_phase_titles(columns), *seen]
        tables += allocations
        chart = charts.histogram_chart(row.totals.histogram, width - left - 1, height - 3)
        if chart:
            chart.insert(0, Text("Calls by latency (log scale)", "bold"))
        beside = zip_longest(tables, chart, fillvalue=Text())
        return [
            _title(line, width),
            _figures(row, width),
            *(Text.assemble(spread(figures, Text(" "), left), bars) for figures, bars in beside),
        ]


def _about_kernel(line: OpLine, kernel: KernelStats, width: int) -> list[Text]:
    ranges = ", ".join(map(text.printable, kernel.ranges))
    full_name = textwrap.wrap(text.printable(kernel.work.name), max(width - 2, 1))
    return [
        _title(line, width),
        _figures(line.row, width, _FIGURES[:-1]),
        *([Text.assemble((" In ", palette.FAINT), ranges)] if ranges else []),
        *(Text(f" {part}") for part in full_name),
    ]


def _kernel_lines(profile: Profile, row: OpStats, room: int) -> list[Text]:
    """Lists the op's kernels from all groups, as kernels are not kept by group."""
    kernels = [each for each in profile.kernels if each.op == row.op]
    all_ns = sum(each.gpu_ns for each in kernels) or 1
    shown = kernels if len(kernels) < room else kernels[: max(room - 2, 0)]
    titles = in_cells(("GPU", "Share", "Calls", "Ave"))
    scope = "" if all_ns == row.gpu_ns else ", in all groups"
    lines = [Text(f"{titles}  Kernel or copy{scope}", "bold")]
    for each in shown:
        whole = each.totals.whole
        cells = (
            *(text.duration(each.gpu_ns), text.percent(each.gpu_ns / all_ns)),
            *(text.count(whole.calls), text.duration(whole.ave_ns)),
        )
        lines.append(Text(f"{in_cells(cells)}  {short_name(each.work)}"))
    if rest := kernels[len(shown) :]:
        rest_ns = text.duration(sum(each.gpu_ns for each in rest)).rjust(CELL_WIDTH)
        lines.append(
            Text(f"{rest_ns:<{len(titles)}}  {len(rest)} more; g lists all", palette.FAINT)
        )
    return lines


def _compile_lines(profile: Profile, row: OpStats) -> list[Text]:
    """Describes a generated kernel, or the compiles of a compiled function."""
    if kernel := profile.fused_kernels.get(row.op):
        return [Text(f" {describe_kernel(kernel)}")]
    functions = [each for each in profile.compiles if each.op == row.op]
    sentences = [sentence for each in functions for sentence in describe_compiles(each)]
    if functions and row.framework == "torch":
        sentences += map(describe_graph_break, profile.graph_breaks)
    return [Text(f" {each}") for each in sentences[:_MAX_COMPILE_LINES]]


def _memory_lines(profile: Profile, row: OpStats) -> list[Text]:
    """Describes the op's allocations from all groups."""
    lines = []
    if profile.tensor_memory is not None:
        lines.append(_memory_line("Tensors", profile.tensor_memory.get(row.op, Allocations())))
    own = [sums for (op, _), sums in allocation_stats(profile.processes).items() if op == row.op]
    if own:
        lines.append(_memory_line("From the driver", reduce(Allocations.plus, own)))
    return lines


def _memory_line(source: str, sums: Allocations) -> Text:
    count, size, frees, freed = sums
    allocated = f"{text.size(size)} in {text.plural(count, 'allocation')}"
    return Text(f" {source}: {allocated}; {text.size(freed)} in {text.plural(frees, 'free')}")


def _title(line: OpLine, width: int, remark: str = "") -> Text:
    kind = line.kernel.work.kind if line.kernel else text.printable(line.row.framework)
    facts = f"  {kind}, {text.plural(line.row.calls, 'call')} "
    name = text.fit(line.label, max(width - len(facts) - 4, 8)).rstrip()
    rest = (facts + remark + "─" * width, palette.FAINT)
    return Text.assemble(("─ ", palette.FAINT), (name, f"bold {palette.ACCENT}"), rest)


def _figures(row: OpStats, width: int, keys: tuple[str, ...] = _FIGURES) -> Text:
    result = Text()
    for metric in (COLUMNS[key] for key in keys):
        figure = Text.assemble((f" {metric.title} ", palette.FAINT), format_cell(metric, row), " ")
        if result.cell_len + figure.cell_len <= width:
            result.append(figure)
    return result


def _phase_titles(columns: int) -> Text:
    return Text(" Phase".ljust(_NAME_WIDTH) + in_cells(_PHASE_TITLES[:columns]), "bold")


def _phase_line(row: OpStats, phase: Phase, columns: int) -> Text:
    cells = [text.MISSING] * len(_PHASE_TITLES)
    if timing := row.phases.get(phase):
        cells = [
            text.percent(row.phase_share(phase)),
            *map(text.duration, (timing.total_ns, timing.ave_ns)),
            text.count(timing.calls),
            *map(text.duration, (timing.min_ns, timing.max_ns)),
        ]
    figures = in_cells(cells[:columns])
    return Text.assemble(
        (f" {palette.PHASE_GLYPHS[phase]} ", palette.PHASE_COLOURS[phase]),
        (phase.ljust(_NAME_WIDTH - 3) + figures, "" if timing else palette.FAINT),
    )

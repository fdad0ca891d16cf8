"""The pane with one op's phases and latency histogram."""

from __future__ import annotations

from itertools import zip_longest

from rich.text import Text

from opprof.formats import text
from opprof.formats.columns import COLUMNS
from opprof.model.stats import OpStats
from opprof.model.totals import PHASES, Phase
from opprof.tui import charts, palette
from opprof.tui.drawing import Lines, spread
from opprof.tui.listing import OpLine

_FIGURES = ("min", "p50", "ave", "p99", "max", "total", "self")
_PHASE_TITLES = ("Share", "Total", "Ave", "Calls", "Min", "Max")
_NAME_WIDTH = 13
_CELL_WIDTH = 9
_NARROWEST_CHART = 36


class DetailPane(Lines):
    _line: OpLine | None = None

    def show(self, line: OpLine | None) -> None:
        self._line = line
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if self._line is None:
            return [Text("─" * width, palette.FAINT), Text(" No op is selected.", palette.FAINT)]
        row = self._line.row
        room = (width - _NAME_WIDTH - _NARROWEST_CHART - 3) // _CELL_WIDTH
        columns = min(max(room, 3), len(_PHASE_TITLES))
        phases = [_phase_titles(columns), *(_phase_line(row, phase, columns) for phase in PHASES)]
        left = _NAME_WIDTH + columns * _CELL_WIDTH + 3
        chart = charts.histogram_chart(row.totals.histogram, width - left - 1, height - 3)
        chart.insert(0, Text("Calls by latency (log scale)", "bold"))
        beside = zip_longest(phases, chart, fillvalue=Text())
        return [
            _title(self._line, width),
            _figures(row, width),
            *(Text.assemble(spread(figures, Text(), left), bars) for figures, bars in beside),
        ]


def _title(line: OpLine, width: int) -> Text:
    facts = f"  {text.printable(line.row.framework)}, {text.plural(line.row.calls, 'call')} "
    name = text.fit(line.label, max(width - len(facts) - 4, 8)).rstrip()
    rest = (facts + "─" * width, palette.FAINT)
    return Text.assemble(("─ ", palette.FAINT), (name, f"bold {palette.ACCENT}"), rest)


def _figures(row: OpStats, width: int) -> Text:
    result = Text()
    for column in (COLUMNS[key] for key in _FIGURES):
        figure = Text.assemble((f" {column.title} ", palette.FAINT), column.show(row), " ")
        if result.cell_len + figure.cell_len <= width:
            result.append(figure)
    return result


def _phase_titles(columns: int) -> Text:
    titles = "".join(title.rjust(_CELL_WIDTH) for title in _PHASE_TITLES[:columns])
    return Text(" Phase".ljust(_NAME_WIDTH) + titles, "bold")


def _phase_line(row: OpStats, phase: Phase, columns: int) -> Text:
    cells = [text.MISSING] * len(_PHASE_TITLES)
    if timing := row.phases.get(phase):
        cells = [
            text.percent(row.phase_share(phase)),
            *map(text.duration, (timing.total_ns, timing.ave_ns)),
            text.count(timing.calls),
            *map(text.duration, (timing.min_ns, timing.max_ns)),
        ]
    figures = "".join(cell.rjust(_CELL_WIDTH) for cell in cells[:columns])
    return Text.assemble(
        (f" {palette.PHASE_GLYPHS[phase]} ", palette.PHASE_COLOURS[phase]),
        (phase.ljust(_NAME_WIDTH - 3) + figures, "" if timing else palette.FAINT),
    )

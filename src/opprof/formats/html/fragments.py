"""A report or a diff in short, for a notebook. It has no script, and styles nothing but itself."""

from __future__ import annotations

from opprof.analysis.diff.compare import Diff
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.html.diff_view import diff_grid, diff_overview
from opprof.formats.html.overview import overview
from opprof.formats.html.rendering import render_fragment
from opprof.formats.report import sections
from opprof.formats.report.op_columns import op_columns
from opprof.formats.report.sections import Block, Table
from opprof.formats.report.table import op_table

_ROWS = 10
_MAX_PRIORITY = 120  # the columns of a screen of middling width


def report_fragment(profile: Profile) -> str:
    said = overview(profile)
    return render_fragment(
        heading=[" · ".join(said.facts), *said.totals]
        if profile.has_data
        else ["No op was recorded."],
        verdict=said.verdict,
        evidence=[*said.evidence, *said.findings, *sections.step_times(profile, 0)],
        advice=said.advice,
        blocks=[*sections.open_calls(profile, _ROWS), *_top_ops(profile)],
        footnotes=[*sections.lost_events(profile), *said.warnings],
    )


def diff_fragment(diff: Diff) -> str:
    said, grid = diff_overview(diff), diff_grid(diff, _ROWS)
    cells = [[each.title for each in grid.headings]]
    cells += ([cell.text for cell in row.cells] for row in grid.rows)
    text_columns = [at for at, each in enumerate(grid.headings) if each.is_text]
    return render_fragment(
        heading=[],
        verdict=said.verdict,
        evidence=said.evidence,
        advice=[],
        blocks=[Table(cells, text_columns), *grid.notes],
        footnotes=said.warnings,
    )


def _top_ops(profile: Profile) -> list[Block]:
    if not profile.ops:
        return sections.kernels(profile, profile.kernels[:_ROWS]) if profile.kernels else []
    every = sorted(profile.ops.values(), key=lambda row: -max(row.ratio, row.gpu_ratio or 0))
    rows = every[:_ROWS]
    columns = [
        each
        for each in op_columns(profile, rows, "op")
        if each.figure is None or (each.metric and each.metric.priority <= _MAX_PRIORITY)
    ]
    more = len(every) - len(rows)
    return [op_table(columns, rows), *[f"Left out: {text.plural(more, 'other op')}."] * bool(more)]

"""What a diff shows, on a page and in a notebook."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opprof.analysis.diff.compare import Diff
from opprof.analysis.diff.ops import OpChange
from opprof.analysis.metrics import COMPARED
from opprof.formats import text
from opprof.formats.html.charts import Segment, stacked
from opprof.formats.html.grid import MAX_ROWS, Cell, Grid, Heading, Row
from opprof.formats.html.overview import Conclusion, Split
from opprof.formats.html.report_sections import Section
from opprof.formats.report.diff import sentences
from opprof.formats.report.diff import table as diff_table
from opprof.formats.report.diff.memory import memory_sentence, tensor_cells
from opprof.formats.report.sections import Block, Table

_TONES = {"faster": "good", "slower": "bad"}
_PRIORITIES = (0, 50, 30, 40, 10, 20)
_HELP = {
    "Change": "The change of Ave, without start-up",
    "Effect": "How much the op changed the total, as a share of the first run's",
}


class DiffOverview(NamedTuple):
    verdict: Conclusion
    evidence: list[str]
    splits: list[Split]
    warnings: list[str]


def diff_overview(diff: Diff) -> DiffOverview:
    first, *rest = sentences.summary(diff)
    rest += filter(None, (memory_sentence(diff.memory), sentences.environment(diff)))
    tone = _TONES.get(diff.total.verdict, "plain") if diff.total else "plain"
    warnings = [f"Warning: {each}" for each in diff.warnings]
    return DiffOverview(Conclusion.of(first, tone), rest, list(_splits(diff)), warnings)


def _splits(diff: Diff) -> Iterator[Split]:
    """Yields each run's total, and then its step, with both runs on one scale."""
    if (total := diff.total) is None:
        return
    totals = {"total": (total.before_ns, total.after_ns)}
    for subject, parts in ((sentences.SUBJECTS[total.basis], totals), ("step", diff.step_parts)):
        runs = [{str(part): times[run] for part, times in parts.items()} for run in (0, 1)]
        sums_ns = [sum(run.values()) for run in runs]
        for name, run, ns in zip(("before", "after"), runs, sums_ns, strict=True) if parts else ():
            title = f"{subject.capitalize()} {name}: {text.duration(ns)}"
            yield Split(title, stacked(run, text.duration, whole=max(sums_ns)))


def diff_grid(diff: Diff, limit: int | None, only: OpChange | None = None) -> Grid:
    shown = [only] if only else diff_table.chosen(diff, min(limit or MAX_ROWS, MAX_ROWS))
    labels = diff_table.op_labels(diff)
    titles = diff_table.header(diff)
    headings = [
        Heading(
            title,
            title in ("Op", "Verdict"),
            priority,
            _HELP.get(title, ""),
            has_bars=title == "Effect",
        )
        for title, priority in zip(titles, _PRIORITIES, strict=True)
    ]
    between_effect = diff.between_ops_effect
    largest = max(abs(each) for each in (between_effect or 0, *(op.effect for op in diff.ops)))

    def row(cells: Sequence[str], *figures: float | None, tone: str = "") -> list[Cell]:
        name, calls, ave, change, effect, verdict = cells
        return [
            Cell(name),
            *map(Cell, (calls, ave, change), figures),
            Cell(effect, figures[-1], _effect_bar(figures[-1], largest)),
            Cell(verdict, tone=tone),
        ]

    rows = [
        Row(
            row(
                diff_table.op_cells(each, labels),
                each.calls[1],
                each.steady[1].ave_ns if each.steady[1] else None,
                each.steady_change,
                each.effect if each.is_in_total else None,
                tone=_TONES.get(diff_table.op_verdict(each).partition(" ")[0], ""),
            ),
            details=[*diff_table.details(each), *_tables(diff_table.phase_cells(each))],
        )
        for each in shown
    ]
    if not only and diff.between_ops and (cells := diff_table.between_ops_cells(diff)):
        between = row(cells, None, None, diff.between_ops.change, between_effect)
        rows.append(Row(between, details=["This is the part of the total that is in no op."]))
    rows.sort(key=lambda each: -abs(each.cells[4].figure or 0))
    notes = []
    if not only and (others := len(diff.ops) - len(shown)):
        rest = sum(each.effect for each in diff.ops) - sum(each.effect for each in shown)
        effect = f", with an effect of {text.signed_percent(rest)}" if diff.total else ""
        notes.append(f"Left out: {text.plural(others, 'other op')}{effect}.")
    return Grid(headings, rows, notes)


def _effect_bar(effect: float | None, largest: float) -> list[Segment]:
    """Draws a gain to the left of the middle, and a loss to the right."""
    if effect is None:
        return []
    width = 50 * abs(effect) / (largest or 1)
    return [Segment("gain", 50 - width, width) if effect < 0 else Segment("loss", 50, width)]


def diff_sections(diff: Diff, limit: int | None, only: OpChange | None) -> list[Section]:
    labels, rows = diff_table.op_labels(diff), limit or len(diff.ops)
    changes = [only] if only else diff.ops
    every = [
        Section(each.diff_title, _tables(diff_table.metric_cells(each, changes, labels, rows)))
        for each in COMPARED
    ]
    if diff.memory and not only:
        tensors = tensor_cells(diff.memory, limit or len(diff.memory.lines))
        every.append(Section("Tensors", _tables(tensors)))
    return [each for each in every if each.blocks]


def _tables(cells: Sequence[Sequence[str]]) -> list[Block]:
    if not cells:
        return []
    return [Table(cells, [0, *(at for at, title in enumerate(cells[0]) if title == "Verdict")])]

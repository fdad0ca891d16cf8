"""A diff as text. By default it fits a screen of 80 columns and 24 lines."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence

from rich.cells import cell_len

from opprof.analysis.diff.compare import Diff
from opprof.analysis.diff.ops import MIN_CALLS, OpChange, time_per_call
from opprof.analysis.diff.total import MIN_CHANGE, exceeds
from opprof.analysis.metrics import COMPARED, Metric
from opprof.analysis.op_table import display_names
from opprof.formats import text
from opprof.formats.report.columns import format_value
from opprof.formats.report.diff import sentences
from opprof.formats.report.diff.memory import memory_sentence, tensor_cells
from opprof.formats.report.diff.sentences import describe_noise, durations, pair
from opprof.formats.report.table import aligned
from opprof.model.keys import OpName
from opprof.model.totals import PHASES

WIDTH = 80

_HEIGHT = 23  # the prompt takes one line
_MAX_ROWS = 10
_MAX_METRIC_ROWS = 3
_MAX_WARNINGS = 2
_MAX_SENTENCE_LINES = 2
_MIN_NAME_WIDTH = 24
_MIN_EFFECT = 0.005
_NOTABLE = ("faster", "slower", "added", "removed")

Labels = Mapping[OpName, str]


def diff_as_table(diff: Diff, *, limit: int | None = None, width: int = WIDTH) -> str:
    """With a limit, each table has that many rows, and no sentence is cut short."""
    head, warnings = _head(diff, width, is_brief=not limit), _warnings(diff, width, not limit)
    labels = op_labels(diff)

    def lines(rows: int) -> list[str]:
        metric_rows = limit or min(rows, _MAX_METRIC_ROWS)
        metrics = (_metric_lines(each, diff.ops, labels, metric_rows, width) for each in COMPARED)
        ops = _op_lines(diff, chosen(diff, rows), labels, width)
        tensors = tensor_cells(diff.memory, metric_rows)
        return _joined(head, ops, *metrics, _fitted(tensors, width) if tensors else [], warnings)

    fitting = (each for rows in range(_MAX_ROWS, 0, -1) if len(each := lines(rows)) <= _HEIGHT)
    return "\n".join(lines(limit) if limit else next(fitting, lines(1))) + "\n"


def op_as_table(diff: Diff, change: OpChange, *, width: int = WIDTH) -> str:
    """Returns the total, and all that is known of one op."""
    labels = op_labels(diff)
    row = _fitted([header(diff), op_cells(change, labels)], width)
    metrics = (_metric_lines(each, [change], labels, 1, width) for each in COMPARED)
    sections = (row, list(details(change)), aligned(phase_cells(change)), *metrics)
    head, warnings = _head(diff, width, is_brief=False), _warnings(diff, width, False)
    return "\n".join(_joined(head, *sections, warnings)) + "\n"


def _joined(*sections: Sequence[str]) -> list[str]:
    return [line for section in sections if section for line in ("", *section)][1:]


def op_labels(diff: Diff) -> Labels:
    names = display_names(change.op for change in diff.ops)
    return {op: text.printable(name) for op, name in names.items()}


def _wrapped(sentence: str, width: int, is_brief: bool) -> list[str]:
    return textwrap.wrap(
        text.printable(sentence),
        width,
        subsequent_indent="  ",
        break_on_hyphens=False,
        max_lines=_MAX_SENTENCE_LINES if is_brief else None,
        placeholder=" … (--limit shows all)",
    )


def _head(diff: Diff, width: int, *, is_brief: bool) -> list[str]:
    said = (*sentences.summary(diff), memory_sentence(diff.memory), sentences.environment(diff))
    return [line for sentence in said for line in _wrapped(sentence, width, is_brief)]


def _warnings(diff: Diff, width: int, is_brief: bool) -> list[str]:
    shown = diff.warnings[:_MAX_WARNINGS] if is_brief else diff.warnings
    lines = [line for each in shown for line in _wrapped(f"Warning: {each}", width, is_brief)]
    if more := len(diff.warnings) - len(shown):
        lines.append(f"--limit shows {text.plural(more, 'more warning')}.")
    return lines


def chosen(diff: Diff, rows: int) -> list[OpChange]:
    """Returns the largest effects. Up to half the rows go first to ops that changed themselves."""
    notable = (each for each in diff.ops if each.verdict in _NOTABLE and _matters(diff, each))
    first = sorted(notable, key=_difference_ns, reverse=True)[: rows // 2]
    kept = list(dict.fromkeys(change.op for change in (*first, *diff.ops)))[:rows]
    return [change for change in diff.ops if change.op in kept]


def _matters(diff: Diff, change: OpChange) -> bool:
    if change.is_in_total:
        return abs(change.effect) >= _MIN_EFFECT
    # An op in the background, or in start-up, matters if it is a large part of its run.
    return max(row.ratio for row in (change.before, change.after) if row) >= MIN_CHANGE


def _difference_ns(change: OpChange) -> float:
    old, new = change.steady
    if old and new:
        return abs(new.self_ns - old.self_ns * new.calls / old.calls)
    return max(row.self_ns for row in change.steady if row)


def _op_lines(diff: Diff, shown: Sequence[OpChange], labels: Labels, width: int) -> list[str]:
    rows = [(abs(change.effect), op_cells(change, labels)) for change in shown]
    if between := between_ops_cells(diff):
        rows.append((abs(diff.between_ops_effect or 0), between))
    table = [header(diff), *(cells for _, cells in sorted(rows, key=lambda row: -row[0]))]
    if others := len(diff.ops) - len(shown):
        rest = sum(change.effect for change in diff.ops) - sum(change.effect for change in shown)
        effect_cell = text.signed_percent(rest if diff.total else None)
        table.append([f"({text.plural(others, 'other op')})", "", "", "", effect_cell, ""])
    return _fitted(table, width)


def between_ops_cells(diff: Diff) -> list[str]:
    if not diff.between_ops or (effect := diff.between_ops_effect) is None:
        return []
    changes = map(text.signed_percent, (diff.between_ops.change, effect))
    return ["(between ops)", "", durations(*diff.between_ops), *changes, ""]


def header(diff: Diff) -> list[str]:
    calls = "Calls/step" if diff.total and diff.total.basis == "step" else "Calls"
    return ["Op", calls, "Ave", "Change", "Effect", "Verdict"]


def op_cells(change: OpChange, labels: Labels) -> list[str]:
    calls = [text.MISSING if each is None else text.amount(each) for each in change.calls]
    return [
        labels[change.op],
        calls[0] if calls[0] == calls[1] else pair(*calls),
        durations(*(row.ave_ns if row else None for row in change.steady)),
        text.signed_percent(change.steady_change),
        text.signed_percent(change.effect if change.is_in_total else None),
        op_verdict(change),
    ]


def op_verdict(change: OpChange) -> str:
    calls = change.calls_growth or 0
    if abs(calls) >= MIN_CHANGE and exceeds(calls, _as_rise(change.steady_change or 0)):
        return "more calls" if calls > 0 else "fewer calls"
    if change.verdict != "inconclusive":
        return f"{change.verdict} ({change.cause})" if change.cause else change.verdict
    if any(row and row.calls < MIN_CALLS for row in change.steady):
        return f"under {MIN_CALLS} calls"
    return "inconclusive"


def _as_rise(change: float) -> float:
    return max(change, -change / (1 + change))


def _fitted(table: list[list[str]], width: int) -> list[str]:
    """Makes room for the names by dropping Change, which Ave implies, and then cuts them."""

    def room_for_names(rows: Sequence[Sequence[str]]) -> int:
        _, *columns = zip(*rows, strict=True)
        return width - sum(max(map(cell_len, column)) + 2 for column in columns)

    longest = max(cell_len(row[0]) for row in table)
    if "Effect" in table[0] and room_for_names(table) < min(longest, _MIN_NAME_WIDTH):
        change = table[0].index("Change")
        table = [row[:change] + row[change + 1 :] for row in table]
    name_width = max(min(room_for_names(table), longest), 1)
    text_columns = [0, *(at for at, title in enumerate(table[0]) if title == "Verdict")]
    return aligned([[text.fit(name, name_width), *rest] for name, *rest in table], text_columns)


def _metric_lines(
    metric: Metric, changes: Collection[OpChange], labels: Labels, rows: int, width: int
) -> list[str]:
    cells = metric_cells(metric, changes, labels, rows)
    return _fitted(cells, width) if cells else []


def metric_cells(
    metric: Metric, changes: Collection[OpChange], labels: Labels, rows: int
) -> list[list[str]]:
    """Lists the ops that have the metric, the largest difference first."""

    def difference(change: OpChange) -> float:
        amounts = zip(change.values_of(metric), change.calls, strict=True)
        before, after = ((value or 0) * (calls or 0) for value, calls in amounts)
        return abs(after - before)

    measured = [change for change in changes if any(change.values_of(metric))]
    has_verdicts = metric.key == "gpu"
    table = [[metric.diff_title, "Per call" if metric.is_sum else "Value", "Change", "Verdict"]]
    for change in sorted(measured, key=difference, reverse=True)[:rows]:
        values = pair(*(format_value(metric, value) for value in change.values_of(metric)))
        percent = text.signed_percent(change.change_of(metric))
        table.append([labels[change.op], values, percent, _gpu_verdict(change)])
    return [row if has_verdicts else row[:-1] for row in table] if measured else []


def _gpu_verdict(change: OpChange) -> str:
    if change.gpu:
        return change.gpu.verdict
    return change.verdict if change.verdict in ("added", "removed") else ""


def details(change: OpChange) -> Iterator[str]:
    if change.net_change is not None:
        noise = f", {describe_noise(change.noise, change.net_change)}" if change.noise else ""
        yield f"Ave with the drift taken out: {text.signed_percent(change.net_change)}{noise}."
    if change.calls_growth:
        yield f"Its time, with the change in calls: {text.signed_percent(change.time_change)}."


def phase_cells(change: OpChange) -> list[list[str]]:
    runs = [time_per_call(row) if row else {} for row in change.steady]
    parts = [part for part in (*PHASES, "children") if any(part in run for run in runs)]
    rows = [[part, durations(*(run.get(part) for run in runs))] for part in parts]
    return [["Phase", "Per call"], *rows] if set(parts) - {"other"} else []

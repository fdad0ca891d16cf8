"""A diff as a table or as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator

from opprof.analysis.diff.compare import MIN_CALLS, Diff, OpChange, time_per_call
from opprof.analysis.diff.noise import MIN_OPS_FOR_DRIFT
from opprof.analysis.metrics import COMPARED, Metric
from opprof.analysis.op_table import display_names
from opprof.formats import text
from opprof.formats.report.columns import format_value
from opprof.formats.report.records import SCHEMA, op_record
from opprof.formats.report.table import aligned
from opprof.model.totals import PHASES

_CHANGE_FIELDS = ("change", "verdict", "net_change", "noise", "effect", "cause")
_CALLS_FIELDS = ("calls_change", "calls_effect")


def diff_as_json(diff: Diff) -> str:
    ops = [
        {
            **change.op._asdict(),
            "before": op_record(change.before) if change.before else None,
            "after": op_record(change.after) if change.after else None,
            **{field: getattr(change, field) for field in (*_CHANGE_FIELDS, *_CALLS_FIELDS)},
            **{f"{metric.key}_change": change.change_of(metric) for metric in COMPARED},
        }
        for change in diff.ops
    ]
    document = {"schema": SCHEMA, "drift": diff.drift, "ops": ops, "work_ratio": diff.work_ratio}
    complete = dict(zip(("before", "after"), diff.complete, strict=True))
    caveats = {"complete": complete, "warnings": diff.warnings}
    return json.dumps(document | caveats, indent=2) + "\n"


def diff_as_table(diff: Diff) -> str:
    names = display_names(change.op for change in diff.ops)
    labels = [text.printable(names[change.op]) for change in diff.ops]
    header = ["Op", "Calls", "Ave", "Change", "Net", "Effect", "Verdict"]
    verdicts = aligned([header, *map(_cells, labels, diff.ops)], (0, len(header) - 1))
    notes = [
        f"Calls of {label} for equal work: {text.signed_percent(change.calls_change)}. That alone "
        f"changes the time in ops by {text.signed_percent(change.calls_effect)}."
        for label, change in zip(labels, diff.ops, strict=True)
        if change.calls_change is not None
    ]
    notes += (f"Warning: {text.printable(warning)}" for warning in diff.warnings)
    metrics = (_metric_lines(metric, labels, diff) for metric in COMPARED)
    sections = (list(_preamble(diff)), verdicts, _phase_lines(labels, diff), *metrics, notes)
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _preamble(diff: Diff) -> Iterator[str]:
    if diff.drift is None:
        yield (
            f"Drift: not estimated, which takes {MIN_OPS_FOR_DRIFT} ops with {MIN_CALLS} "
            "calls in both runs. A change in the machine's speed counts as the ops' own."
        )
    else:
        drift = text.signed_percent(diff.drift)
        yield f"Drift: {drift}, the shift that all ops share. Net, Effect and Verdict omit it."
    if round(diff.work_ratio, 2) != 1:
        yield f"The second run did {diff.work_ratio:.3g} times the work. Effect is for equal work."
    effect = text.signed_percent(sum(change.effect for change in diff.ops))
    yield f"Time in ops: {effect}, the sum of Effect."


def _pair(before: str, after: str) -> str:
    """Joins two figures with an arrow. A unit that both share is written once."""
    figure, _, unit = before.partition(" ")
    return f"{figure if unit and after.endswith(f' {unit}') else before} → {after}"


def _cells(label: str, change: OpChange) -> list[str]:
    rows = (change.before, change.after)
    calls = [text.count(row.calls) if row else text.MISSING for row in rows]
    return [
        label,
        calls[0] if calls[0] == calls[1] else _pair(*calls),
        _pair(*(text.duration(row.ave_ns if row else None) for row in rows)),
        *map(text.signed_percent, (change.change, change.net_change, change.effect)),
        _verdict(change) + (", calls changed" if change.calls_change is not None else ""),
    ]


def _verdict(change: OpChange) -> str:
    if change.verdict != "inconclusive":
        return f"{change.verdict} ({change.cause})" if change.cause else change.verdict
    if any(row and row.calls < MIN_CALLS for row in (change.before, change.after)):
        return "inconclusive (few calls)"
    return f"inconclusive (±{text.percent(change.noise, 0)})" if change.noise else "inconclusive"


def _phase_lines(labels: list[str], diff: Diff) -> list[str]:
    times = [
        [time_per_call(row) if row else {} for row in (change.before, change.after)]
        for change in diff.ops
    ]
    seen = {part for pair in times for run in pair for part in run}
    if seen <= {"other"}:
        return []
    parts = [part for part in (*PHASES, "children") if part in seen]
    cells = [["Ave by phase", *parts]]
    for label, pair in zip(labels, times, strict=True):
        figures = (
            _pair(*(text.duration(run.get(part)) for run in pair))
            if any(part in run for run in pair)
            else text.MISSING
            for part in parts
        )
        cells.append([label, *figures])
    return aligned(cells)


def _metric_lines(metric: Metric, labels: list[str], diff: Diff) -> list[str]:
    """Lists the ops that have the metric, the largest first. Verdicts are about CPU time alone."""

    def largest(change: OpChange) -> float:
        return max(metric.value(row) or 0 for row in (change.before, change.after) if row)

    changes = [each for each in zip(labels, diff.ops, strict=True) if largest(each[1])]
    cells = [[metric.diff_title, "Per call" if metric.is_sum else "Value", "Change"]]
    for label, change in sorted(changes, key=lambda each: -largest(each[1])):
        before, after = (format_value(metric, value) for value in change.values_of(metric))
        cells.append([label, _pair(before, after), text.signed_percent(change.change_of(metric))])
    return aligned(cells) if changes else []

"""A diff as a table or as JSON."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator

from opprof.formats import text
from opprof.formats.report import SCHEMA, op_record
from opprof.formats.table import aligned
from opprof.model.diff import FEWEST_CALLS, Diff, OpChange, time_per_call
from opprof.model.noise import FEWEST_OPS_FOR_DRIFT
from opprof.model.stats import OpStats, display_names
from opprof.model.totals import PHASES

_FIGURES = ("change", "verdict", "net_change", "noise", "effect", "cause")
_CALL_FIGURES = ("calls_change", "calls_effect")


def diff_as_json(diff: Diff) -> str:
    ops = [
        {
            **change.op._asdict(),
            "before": change.before and op_record(change.before),
            "after": change.after and op_record(change.after),
            **{field: getattr(change, field) for field in (*_FIGURES, *_CALL_FIGURES)},
        }
        for change in diff.ops
    ]
    document = {"schema": SCHEMA, "drift": diff.drift, "ops": ops, "work_ratio": diff.work_ratio}
    return json.dumps(document | {"warnings": diff.warnings}, indent=2) + "\n"


def diff_as_table(diff: Diff) -> str:
    names = display_names(change.op for change in diff.ops)
    labels = [text.printable(names[change.op]) for change in diff.ops]
    header = ["Op", "Calls", "Ave", "Change", "Net", "Noise", "Effect", "Verdict"]
    title, *rows = aligned([header, *map(_cells, labels, diff.ops)], (0, len(header) - 1))
    lines = [*_preamble(diff), "", title]
    for row, change in zip(rows, diff.ops, strict=True):
        lines += filter(None, (row, _phase_line(change)))
    notes = [
        f"Calls of {label} for equal work: {text.signed_percent(change.calls_change)}. That alone "
        f"changes the time in ops by {text.signed_percent(change.calls_effect)}."
        for label, change in zip(labels, diff.ops, strict=True)
        if change.calls_change is not None
    ]
    notes += (f"Warning: {text.printable(warning)}" for warning in diff.warnings)
    return "\n".join([*lines, *([""] if notes else []), *notes]) + "\n"


def _preamble(diff: Diff) -> Iterator[str]:
    if diff.drift is None:
        yield (
            f"Drift: not estimated, which takes {FEWEST_OPS_FOR_DRIFT} ops with {FEWEST_CALLS} "
            "calls in both runs. A change in the machine's speed counts as the ops' own."
        )
    else:
        drift = text.signed_percent(diff.drift)
        yield f"Drift: {drift}, the shift that all ops share. Net, Effect and Verdict omit it."
    if round(diff.work_ratio, 2) != 1:
        yield f"The second run did {diff.work_ratio:.3g} times the work. Effect is for equal work."


def _both(change: OpChange, show: Callable[[OpStats], str]) -> str:
    return " → ".join(show(row) if row else text.MISSING for row in (change.before, change.after))


def _cells(label: str, change: OpChange) -> list[str]:
    verdict: str = change.verdict
    if change.cause:
        verdict += f" ({change.cause})"
    elif change.verdict == "inconclusive":
        few = any(row and row.calls < FEWEST_CALLS for row in (change.before, change.after))
        verdict += " (few calls)" if few else " (noise)"
    return [
        label,
        _both(change, lambda row: f"{row.calls:,}"),
        _both(change, lambda row: text.duration(row.ave_ns)),
        text.signed_percent(change.change),
        text.signed_percent(change.net_change),
        text.MISSING if change.noise is None else f"±{text.percent(change.noise, 0)}",
        text.signed_percent(change.effect),
        verdict + (", calls changed" if change.calls_change is not None else ""),
    ]


def _phase_line(change: OpChange) -> str:
    before, after = (time_per_call(row) if row else {} for row in (change.before, change.after))
    if {*before, *after} <= {"other"}:
        return ""
    return "    " + ", ".join(
        f"{part} {text.duration(before.get(part))} → {text.duration(after.get(part))}"
        for part in (*PHASES, "children")
        if part in before or part in after
    )

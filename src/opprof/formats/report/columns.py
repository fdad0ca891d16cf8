"""Formats and sorts the op table's columns, for the screen and the report."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from opprof.analysis.metrics import Metric, Unit
from opprof.analysis.op_table import Grouping, GroupValue, OpStats, word_for
from opprof.formats import text

_FORMATTERS: dict[Unit, Callable[[Any], str]] = {
    "text": text.printable,
    "count": text.count,
    "amount": text.amount,
    "duration": text.duration,
    "bytes": text.size,
    "percent": text.percent,
    "change": text.signed_percent,
}


def format_value(metric: Metric, value: object) -> str:
    return text.MISSING if value is None else _FORMATTERS[metric.unit](value)


def format_cell(metric: Metric, row: OpStats) -> str:
    value = metric.value(row)
    is_estimate = row.sampled or (metric.is_extreme and row.totals.approximate)
    about = "≈" if is_estimate and metric.unit != "text" and value is not None else ""
    return about + format_value(metric, value)


def sort_rows(rows: Iterable[OpStats], metric: Metric, *, reverse: bool = False) -> list[OpStats]:
    """Sorts names from A to Z and figures from the largest. Unmeasured rows are always last."""
    measured: list[OpStats] = []
    missing: list[OpStats] = []
    for row in rows:
        (missing if metric.value(row) is None else measured).append(row)
    return sorted(measured, key=metric.value, reverse=(metric.unit != "text") != reverse) + missing


def group_label(by: Grouping, value: GroupValue) -> str:
    if value is None:
        return "(several)" if by == "thread" else f"(no {word_for(by)})"
    return text.printable(str(value))

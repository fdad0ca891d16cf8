"""The columns of the op table, shared by the screen and the report."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from opprof.analysis.op_table import Grouping, GroupValue, OpStats
from opprof.formats import text


@dataclass(frozen=True, slots=True)
class Column:
    key: str  # what `--sort` calls it
    title: str
    value: Callable[[OpStats], Any]
    format: Callable[[Any], str]
    is_extreme: bool = False  # known only from the histogram in a window

    def show(self, row: OpStats) -> str:
        value = self.value(row)
        about = "≈" if self.is_extreme and row.totals.approximate and value is not None else ""
        return about + self.format(value)


COLUMNS = {
    column.key: column
    for column in (
        Column("name", "Op", lambda row: row.name, text.printable),
        Column("calls", "Calls", lambda row: row.calls, text.count),
        Column("total", "Total", lambda row: row.total_ns, text.duration),
        Column("self", "Self", lambda row: row.self_ns, text.duration),
        Column("min", "Min", lambda row: row.min_ns, text.duration, is_extreme=True),
        Column("max", "Max", lambda row: row.max_ns, text.duration, is_extreme=True),
        Column("ave", "Ave", lambda row: row.ave_ns, text.duration),
        Column("p50", "p50", lambda row: row.p50_ns, text.duration),
        Column("p99", "p99", lambda row: row.p99_ns, text.duration),
        Column("ratio", "Ratio", lambda row: row.ratio, text.percent),
        Column("infershape", "Infer", lambda row: row.infershape_share, text.percent),
        Column("compute", "Compute", lambda row: row.phase_share("compute"), text.percent),
        Column("gpu", "GPU", lambda row: row.gpu_ns, text.duration),
        Column("gpu_ratio", "GPU Ratio", lambda row: row.gpu_ratio, text.percent),
    )
}


def sort_rows(rows: Iterable[OpStats], column: Column, *, reverse: bool = False) -> list[OpStats]:
    """Names from A to Z and figures from the largest. What was not measured is always last."""
    measured: list[OpStats] = []
    missing: list[OpStats] = []
    for row in rows:
        (missing if column.value(row) is None else measured).append(row)
    return sorted(measured, key=column.value, reverse=(column.key != "name") != reverse) + missing


def group_label(by: Grouping, value: GroupValue) -> str:
    if value is None:
        return "(several)" if by == "thread" else f"(no {by})"
    return text.printable(str(value))

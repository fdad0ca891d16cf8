"""The columns of the report's op table, for text and HTML."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from opprof.analysis.metrics import COLUMNS, Metric
from opprof.analysis.op_table import Grouping, OpStats, display_names, word_for
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.report.columns import format_cell, group_label
from opprof.model.steps import OpSum

_PROCESS_FIELDS = {"thread": ("host", "rank", "pid"), "process": ("host", "rank")}

_Columns = dict[str, Callable[[OpStats], str]]  # for each title, what makes a row's cell


class Column(NamedTuple):
    title: str
    cell: Callable[[OpStats], str]
    figure: Callable[[OpStats], float | None] | None = None  # None for a column of text
    metric: Metric | None = None


def op_columns(profile: Profile, rows: Sequence[OpStats], by: Grouping) -> list[Column]:
    # A line's or a layer's row can be read an instant before its op has one.
    names = display_names(row.op for row in (*profile.ops.values(), *rows))
    calls = COLUMNS["calls"]
    return [
        Column("Op", lambda row: text.printable(names[row.op]), None, COLUMNS["name"]),
        *(Column(title, cell) for title, cell in _group_columns(profile, by).items()),
        Column("Calls", lambda row: f"{'≈' * row.sampled}{row.calls:,}", calls.value, calls),
        *(
            Column(metric.title, partial(format_cell, metric), metric.value, metric)
            for key, metric in COLUMNS.items()
            if key not in ("name", "calls") and metric.is_shown(profile, rows)
        ),
        *(_step_columns(profile) if by == "op" else ()),
        *(Column(title, cell) for title, cell in _remarks(profile, by).items()),
    ]


def _group_columns(profile: Profile, by: Grouping) -> _Columns:
    """Returns the group's column, after those that tell several processes apart."""
    processes = {process.id: process for process in profile.processes}

    def process_cell(field: str, row: OpStats) -> str:
        value = getattr(processes[row.process_id], field)
        return text.MISSING if value in (None, "") else text.printable(str(value))

    def group_cell(row: OpStats) -> str:
        site = profile.sites.get(str(row.group)) if by == "site" else None
        return group_label(by, site.label if site else row.group)

    columns: _Columns = {}
    for field in _PROCESS_FIELDS.get(by, ()) if len(processes) > 1 else ():
        if any(getattr(each, field) not in (None, "") for each in processes.values()):
            columns["Process" if field == "pid" else field.title()] = partial(process_cell, field)
    if by != "op":
        columns[word_for(by).title()] = group_cell
    return columns


def _remarks(profile: Profile, by: Grouping) -> _Columns:
    """Returns the column of text that ends each row, if there is one."""
    if by == "site":
        sources = {key: site.source or "" for key, site in profile.sites.items()}
        return {"Source": lambda row: text.printable(sources.get(str(row.group), ""))}
    if by == "op" and (places := profile.places):
        return {"Mostly in": lambda row: text.printable(places.get(row.op, ""))}
    return {}


def _step_columns(profile: Profile) -> list[Column]:
    if profile.steady_steps is None:
        return []
    per_step = profile.steady_steps.per_step

    def column(title: str, of: Callable[[OpSum], float], show: Callable[[float], str]) -> Column:
        # A 0 would read as free for an op that runs between the steps, such as sampling.
        return Column(
            title,
            lambda row: show(of(per_step[row.op])) if row.op in per_step else text.MISSING,
            lambda row: of(per_step[row.op]) if row.op in per_step else None,
        )

    return [
        column("Calls/step", lambda sums: sums.calls, text.amount),
        column("Self/step", lambda sums: sums.self_ns, text.duration),
    ]

"""A profile as JSON or CSV, for programs to read."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Sequence

from opprof.formats import text
from opprof.model.profile import Profile
from opprof.model.stats import Grouping, OpStats

SCHEMA = 1

_MEASURED_FIELDS = (
    *("name", "framework", "calls", "total_ns", "self_ns", "min_ns", "max_ns", "ave_ns"),
    *("p50_ns", "p99_ns", "ratio"),
    *("infershape_ns", "compute_ns", "alloc_ns", "wait_ns", "other_ns"),
)
_GPU_FIELDS = ("gpu_ns", "gpu_ratio")  # no GPU is observed yet
_STARTS_A_FORMULA = ("=", "+", "-", "@")


def op_record(row: OpStats, by: Grouping = "op") -> dict[str, object]:
    record = {field: getattr(row, field) for field in _MEASURED_FIELDS}
    return record | dict.fromkeys(_GPU_FIELDS) | ({} if by == "op" else {by: row.group})


def as_json(profile: Profile, rows: Sequence[OpStats], by: Grouping) -> str:
    document = {
        "schema": SCHEMA,
        "duration_ns": profile.duration_ns,
        "nested": profile.nested,
        "processes": [
            {
                "pid": process.pid,
                "host": process.host,
                "rank": process.rank,
                "command": process.command,
                "exit_code": process.exit_code,
            }
            for process in profile.processes
        ],
        "ops": [op_record(row, by) for row in rows],
        "ranges": [
            {"name": name, "calls": timing.calls, "total_ns": timing.total_ns}
            for name, timing in profile.ranges.items()
        ],
        "gpu": None,
        "lost_events": profile.lost_events,
        "warnings": profile.warnings,
        "exit_code": profile.exit_code,
    }
    return json.dumps(document, indent=2) + "\n"


def as_csv(rows: Sequence[OpStats], by: Grouping) -> str:
    """A figure that was not measured is an empty cell."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow((*_MEASURED_FIELDS, *_GPU_FIELDS, *(() if by == "op" else (by,))))
    writer.writerows(map(_csv_cell, op_record(row, by).values()) for row in rows)
    return output.getvalue()


def _csv_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    cell = text.printable(value)
    return "'" + cell if cell.lstrip().startswith(_STARTS_A_FORMULA) else cell

"""A profile as JSON or CSV, for programs to read."""

from __future__ import annotations

import csv
import dataclasses
import io
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opprof.analysis.epochs import summed
from opprof.analysis.gpu.summary import GpuSummary, KernelStats, allocation_stats
from opprof.analysis.metrics import FIELDS
from opprof.analysis.op_table import Grouping, OpStats
from opprof.analysis.profile import Profile
from opprof.analysis.steps.summary import Excess, StepStats, StepSummary
from opprof.analysis.verdict.op_time import PARTS
from opprof.analysis.verdict.rules import Verdict
from opprof.formats import text
from opprof.formats.report.hangs import stack_records
from opprof.formats.report.kernels import as_op_row
from opprof.formats.report.layers import layer_records
from opprof.formats.report.memory import memory_record
from opprof.model.gpu import Allocations
from opprof.model.keys import OpName
from opprof.model.totals import Totals

SCHEMA = 1

# A CSV column keeps its position, so the metrics from here on follow the columns of `--by`.
_GROUP_POSITION = list(FIELDS).index("allocations")
_KERNEL_FIELDS = ("kernel", "kind", "ranges")
_SITE_FIELDS = ("site", "path", "source")
_RANGE_FIELDS = ("calls", "total_ns", "p50_ns", "p99_ns")
_PLACE_FIELDS = {"thread": ("pid", "host", "rank"), "process": ("host", "rank")}
_STARTS_A_FORMULA = ("=", "+", "-", "@")

Record = dict[str, object]


class Records(NamedTuple):
    group_fields: tuple[str, ...]  # those that a row has besides the metrics
    rows: list[Record]


def op_record(row: OpStats) -> Record:
    return {field: metric.value(row) for field, metric in FIELDS.items()}


def op_records(profile: Profile, rows: Sequence[OpStats], by: Grouping) -> Records:
    """Makes the records. With several processes, a thread or process has its host and rank."""
    if by == "op":
        places = profile.places
        return Records((), [op_record(row) | {"mostly_in": places.get(row.op)} for row in rows])
    if by == "shape":
        return Records((by,), list(map(_shape_record, rows)))
    if by == "site":
        return Records(_SITE_FIELDS, [_site_record(profile, row) for row in rows])
    if by == "range":
        fields = (by, *(f"range_{field}" for field in _RANGE_FIELDS))
        return Records(fields, [_range_record(profile, row) for row in rows])
    processes = {process.id: process for process in profile.processes}
    place = _PLACE_FIELDS.get(by, ()) if len(processes) > 1 else ()
    records = [
        op_record(row)
        | {by: row.group}
        | {field: getattr(processes[row.process_id], field) for field in place}
        for row in rows
    ]
    return Records((by, *place), records)


def _site_record(profile: Profile, row: OpStats) -> Record:
    site = profile.sites.get(str(row.group), (None, None, None))
    return op_record(row) | dict(zip(_SITE_FIELDS, site, strict=True))


def _shape_record(row: OpStats) -> Record:
    """Adds the inputs as numbers. A size that varies is a pair of its bounds."""
    inputs = [
        {
            "dtype": dtype or None,
            "sizes": sizes and [low if low == high else [low, high] for low, high in sizes],
        }
        for dtype, sizes in row.inputs
    ]
    return op_record(row) | {"shape": row.group, "inputs": inputs}


def _range_record(profile: Profile, row: OpStats) -> Record:
    """Adds the range's own figures to the row, as CSV has no other place for them."""
    stats = None if row.group is None else profile.ranges.get(str(row.group))
    figures = {f"range_{field}": getattr(stats, field, None) for field in _RANGE_FIELDS}
    return op_record(row) | {"range": row.group} | figures


def kernel_records(kernels: Sequence[KernelStats]) -> Records:
    records: list[Record] = [
        op_record(as_op_row(row))
        | (row.op._asdict() if row.op else dict.fromkeys(OpName._fields))
        | {"self_ns": row.gpu_ns, "other_ns": None}
        | {"kernel": row.work.name, "kind": row.work.kind, "ranges": row.ranges}
        for row in kernels
    ]
    return Records(_KERNEL_FIELDS, records)


def as_json(profile: Profile, records: Records) -> str:
    document = {
        "schema": SCHEMA,
        "duration_ns": profile.duration_ns,
        "nested": profile.nested,
        "complete": profile.complete,
        "processes": [
            {
                "pid": process.pid,
                "host": process.host,
                "rank": process.rank,
                "command": process.command,
                "exit_code": process.exit_code,
            }
            for process in summed(profile.processes)
        ],
        "ops": records.rows,
        "layers": layer_records(profile.layers),
        "ranges": [
            {"name": name} | {field: getattr(stats, field) for field in _RANGE_FIELDS}
            for name, stats in profile.ranges.items()
        ],
        "gpu": _gpu_record(profile.gpu) | _allocations(profile) if profile.gpu else None,
        "collectives": list(map(dataclasses.asdict, profile.collectives)),
        "compiles": list(map(dataclasses.asdict, profile.compiles)),
        "graph_breaks": _with_field_names([*profile.graph_breaks]),
        "fused_kernels": _with_field_names([*profile.fused_kernels.values()]),
        "open_calls": list(map(dataclasses.asdict, profile.open_calls)),
        "stuck_threads": stack_records(profile.hang.processes) if profile.hang else [],
        "lost_events": profile.lost_events,
        "warnings": profile.warnings,
        "warning_codes": [warning.code for warning in profile.coded_warnings],
        "exit_code": profile.exit_code,
        "verdict": _verdict_record(profile.verdict),
        "findings": [
            {"code": each.code, "text": each.text, "evidence": _with_field_names(each.evidence)}
            for each in profile.findings
        ],
        "advice": list(map(dataclasses.asdict, profile.advice)),
        "functions": None if profile.functions is None else _with_field_names([*profile.functions]),
        "overhead": profile.overhead,
        "steps": _steps_record(profile),
        "memory_use": list(map(memory_record, profile.memory_use)),
        "memory": None if (memory := profile.tensor_memory) is None else _memory_records(memory),
    }
    return json.dumps(document, indent=2) + "\n"


def _with_field_names(value: object) -> object:
    """Turns named tuples into objects, as json would write them as bare arrays."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _with_field_names(each) for key, each in value.items()}
    return list(map(_with_field_names, value)) if isinstance(value, list) else value


def _verdict_record(verdict: Verdict) -> Record:
    wall = verdict.wall_time
    return {
        "kind": verdict.kind,
        "code": verdict.code,
        "text": verdict.text,
        "most_gain": verdict.most_gain,
        "startup_ns": verdict.startup_ns,
        "tail_ns": verdict.tail_ns,
        "rank": verdict.rank,
        "second": verdict.second._asdict() if verdict.second else None,
        "unseen_frameworks": verdict.unseen_frameworks,
        "causes": verdict.causes if wall else None,
        "between_ops": verdict.between_ops._asdict(),
        "pid": wall.process.pid if wall else None,
        "thread": wall.tid if wall else None,
        "wall_ns": wall.wall_ns if wall else None,
        "shares": {part: wall.shares.get(part) for part in PARTS} if wall else None,
        "scheduling": wall.scheduling._asdict() if wall and wall.scheduling else None,
    }


def _steps_record(profile: Profile) -> Record | None:
    if (steps := profile.steps) is None:
        return None
    return {
        "marked": steps.are_marked,
        "kind": steps.kind,
        "ranks": steps.ranks,
        **_step_figures(steps),
        "steady": _step_figures(profile.steady_steps or steps),
        "lagging": _step_figures(profile.lagging_steps) if profile.lagging_steps else None,
        "slowest": [_step_record(each, steps.excess_of(each)) for each in steps.slowest],
        "typical": [_step_record(each, None) for each in steps.typicals.values()],
    }


def _step_figures(steps: StepSummary) -> Record:
    per_step = sorted(steps.per_step.items(), key=lambda item: -item[1].self_ns)
    return {
        "count": steps.count,
        "per_second": steps.per_second,
        "between_share": steps.between_share,
        "ave_ns": steps.totals.whole.ave_ns,
        "p50_ns": steps.p50_ns,
        "p99_ns": steps.p99_ns,
        "split_ns": steps.split_ns,
        "prefill": _stage_record(steps.prefill),
        "decode": _stage_record(steps.decode),
        "per_step": [op._asdict() | sums._asdict() for op, sums in per_step],
    }


def _stage_record(totals: Totals | None) -> Record | None:
    if totals is None:
        return None
    return {
        "count": totals.whole.calls,
        "ave_ns": totals.whole.ave_ns,
        "p50_ns": totals.percentile(50),
        "p99_ns": totals.percentile(99),
    }


def _step_record(kept: StepStats, excess: Excess | None) -> Record:
    ops = sorted(kept.ops.items(), key=lambda item: -item[1].self_ns)
    return {
        "pid": kept.process.pid,
        "number": kept.step.number,
        "duration_ns": kept.step.duration_ns,
        "split_ns": kept.split_ns,
        "between_ops_ns": kept.between_ops_ns,
        "ops": [op._asdict() | sums._asdict() for op, sums in ops] if kept.is_whole else None,
        "excess": _excess_record(excess) if excess else None,
    }


def _excess_record(excess: Excess) -> Record:
    pause = {"kind": excess.pause.framework, "name": excess.pause.name} if excess.pause else None
    return {
        "op": _name(excess.op),
        "ns": excess.ns,
        "pause": pause,
        "throttled_ns": excess.throttled_ns or None,
        "page_faults": excess.page_faults or None,
    }


def _name(op: OpName | None) -> str | None:
    return op.name if op else None


def _memory_records(memory: Mapping[OpName | None, Allocations]) -> list[Record]:
    return [
        (op._asdict() if op else dict.fromkeys(OpName._fields)) | sums._asdict()
        for op, sums in sorted(memory.items(), key=lambda item: -item[1].allocated_bytes)
    ]


def _gpu_record(gpu: GpuSummary) -> Record:
    timings = {"kernels": gpu.kernels, "memcpys": gpu.memcpys, "memsets": gpu.memsets}
    return {
        **{
            kind: {"count": each.calls, "total_ns": each.total_ns} for kind, each in timings.items()
        },
        "streams": gpu.streams,
        "unattributed_ns": gpu.unattributed_ns,
    }


def _allocations(profile: Profile) -> Record:
    """Lists the allocations from the driver, which only a live recording has."""
    rows = [
        {"op": _name(op), "range": within, **sums._asdict()}
        for (op, within), sums in allocation_stats(profile.processes).items()
    ]
    return {"allocations": rows} if rows else {}


def csv_fields(records: Records) -> list[str]:
    fields = list(FIELDS)
    fields[_GROUP_POSITION:_GROUP_POSITION] = records.group_fields
    if any("mostly_in" in row for row in records.rows):
        fields.append("mostly_in")
    return fields


def as_csv(records: Records) -> str:
    """Formats the records. A figure that was not measured is an empty cell."""
    fields = csv_fields(records)
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(fields)
    writer.writerows([_csv_cell(row[field]) for field in fields] for row in records.rows)
    return output.getvalue()


def _csv_cell(value: object) -> object:
    if isinstance(value, tuple):
        value = "; ".join(value)
    if not isinstance(value, str):
        return value
    cell = text.printable(value)
    return "'" + cell if cell.lstrip().startswith(_STARTS_A_FORMULA) else cell

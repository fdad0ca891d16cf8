"""A diff as JSON."""

from __future__ import annotations

import json
from collections.abc import Sequence

from opprof.analysis.diff.compare import Diff, Times
from opprof.analysis.diff.ops import OpChange
from opprof.analysis.diff.total import Total
from opprof.analysis.metrics import COMPARED
from opprof.formats.report.diff.memory import memory_change_record
from opprof.formats.report.records import SCHEMA, Record, op_record

_TOTAL_FIELDS = ("basis", "before_ns", "after_ns", "change", "noise", "verdict")
_OP_FIELDS = (
    *("change", "verdict", "steady_change", "net_change", "noise", "time_change", "effect"),
    *("cause", "calls_change", "calls_effect"),
)


def diff_as_json(diff: Diff, ops: Sequence[OpChange]) -> str:
    between_ops = _times(diff.between_ops)
    document = {
        "schema": SCHEMA,
        "total": _total(diff.total),
        "second_total": _total(diff.second_total),
        "gpu_total": _total(diff.gpu_total),
        "startup": _times(diff.startup),
        "tail": _times(diff.tail),
        "environment": [difference._asdict() for difference in diff.environment],
        "memory": memory_change_record(diff.memory) if diff.memory else None,
        "drift": diff.drift,
        "work_ratio": diff.work_ratio,
        "between_ops": between_ops and between_ops | {"effect": diff.between_ops_effect},
        "step_parts": {part: _times(times) for part, times in diff.step_parts.items()},
        "ops": list(map(_op, ops)),
        "complete": dict(zip(("before", "after"), diff.complete, strict=True)),
        "warnings": diff.warnings,
    }
    return json.dumps(document, indent=2) + "\n"


def _total(total: Total | None) -> Record | None:
    return None if total is None else {field: getattr(total, field) for field in _TOTAL_FIELDS}


def _times(times: Times | None) -> Record | None:
    return None if times is None else {**times._asdict(), "change": times.change}


def _op(change: OpChange) -> Record:
    return {
        **change.op._asdict(),
        "before": op_record(change.before) if change.before else None,
        "after": op_record(change.after) if change.after else None,
        **{field: getattr(change, field) for field in _OP_FIELDS},
        **{f"{metric.key}_change": change.change_of(metric) for metric in COMPARED},
        "gpu_noise": change.gpu.noise if change.gpu else None,
        "gpu_verdict": change.gpu.verdict if change.gpu else None,
    }

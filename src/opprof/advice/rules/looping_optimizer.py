"""An optimizer updates its parameters one op at a time, where it has a kernel for all of them."""

from __future__ import annotations

import re
from collections.abc import Mapping

from opprof.advice.measures import judged, judged_process, share_of_time
from opprof.advice.proposal import Place, Proposal
from opprof.analysis.op_table import op_stats
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.model.keys import OpName
from opprof.model.totals import Totals, combined_by_key

# The optimizers of torch that take `fused`.
_TORCH_UPDATE = re.compile(r"Optimizer\.step#(Adam|AdamW|Adagrad|SGD)\.step")
# Of Paddle's, only Adam gains from `use_multi_tensor`. Its merged kernel is about twice as fast.
_PADDLE_ADAM = (OpName("adam", "paddle"), OpName("adam_", "paddle"))
_MOST_MERGED_SPEEDUP = 3
_MIN_UPDATES = 3

_Ops = Mapping[OpName, Totals]


def find(profile: Profile) -> Proposal | None:
    process, thread = judged_process(profile), judged(profile).thread
    found = [
        _in_torch(profile, match[1], key.name, totals)
        for key, totals in process.ranges.items()
        if key.thread == thread and (match := _TORCH_UPDATE.fullmatch(key.name))
    ]
    proposals = filter(None, [*found, _in_paddle(profile)])
    return max(proposals, key=lambda each: sum((each.costs_ns or {}).values()), default=None)


def _in_torch(profile: Profile, name: str, label: str, updates: Totals) -> Proposal | None:
    process, thread = judged_process(profile), judged(profile).thread
    ops: _Ops = combined_by_key(
        (key.op, totals)
        for key, totals in process.ops.items()
        if key.thread == thread and key.range == label
    )
    # The passes that a closure runs cannot be told from the update's own ops.
    if any("_fused_" in op.name or "Backward" in op.name for op in ops):
        return None
    # On a GPU these update all the parameters at once already. On a CPU they still loop.
    if process.gpu is not None and any("_foreach_" in op.name for op in ops):
        return None
    applying = [op for op in ops if op.name.endswith("add_" if name == "SGD" else "addcdiv_")]
    if not applying or updates.whole.calls < _MIN_UPDATES:
        return None
    last = max(applying, key=lambda op: ops[op].self_ns)
    line = _line_with_calls(profile, last, ops[last].whole.calls)
    costs_ns = {Place(op, line): float(totals.self_ns) for op, totals in ops.items()}
    costs_ns[Place("python", line)] = updates.whole.total_ns - sum(costs_ns.values())
    # A fused kernel goes over the memory once, which takes no less than the last op does now.
    if process.gpu is None:
        # With momentum, SGD calls that op twice for each parameter.
        passes = 2 if name == "SGD" and any(op.name.endswith("mul_") for op in ops) else 1
        costs_ns[Place(last, line)] -= _compute_ns(ops[last]) / passes
    calls = sum(totals.whole.calls for totals in ops.values()) / updates.whole.calls
    return Proposal(
        evidence=(
            f"{name} makes {text.count(round(calls))} calls for each update, which takes "
            f"{text.duration(updates.whole.ave_ns)} and is "
            f"{share_of_time(profile, updates.whole.total_ns)} of the time."
        ),
        action="Use the optimizer's fused kernel.",
        fix=f"torch.optim.{name}(model.parameters(), ..., fused=True)",
        line=line,
        costs_ns=costs_ns,
        changes_results=True,  # it rounds differently
    )


def _in_paddle(profile: Profile) -> Proposal | None:
    process, thread = judged_process(profile), judged(profile).thread
    steps = process.steps
    ops = combined_by_key(
        (key.op, totals)
        for key, totals in process.ops.items()
        if key.thread == thread and key.op in _PADDLE_ADAM
    )
    if not ops or steps is None or steps.totals.whole.calls < _MIN_UPDATES:
        return None
    op, totals = max(ops.items(), key=lambda item: item[1].self_ns)
    updating_ns, count = (steps.parts_ns or {}).get("optimizer", 0), steps.totals.whole.calls
    if updating_ns < totals.self_ns / 2:  # a static graph, whose update is not timed
        return None
    line = _line_with_calls(profile, op, totals.whole.calls)
    return Proposal(
        evidence=(
            f"Adam makes {text.count(round(totals.whole.calls / count))} calls for each update. "
            f"The optimizer takes {text.duration(updating_ns / count)} of each step, which is "
            f"{share_of_time(profile, updating_ns)} of the time."
        ),
        action="Update all the parameters in one call.",
        fix="paddle.optimizer.Adam(..., use_multi_tensor=True)",
        line=line,
        costs_ns={
            Place(op, line): totals.self_ns - _compute_ns(totals) / _MOST_MERGED_SPEEDUP,
            Place("python", line): updating_ns - totals.self_ns,
        },
        changes_results=True,
    )


def _compute_ns(totals: Totals) -> int:
    compute = totals.phases.get("compute")
    return compute.total_ns if compute else 0


def _line_with_calls(profile: Profile, op: OpName, calls: int) -> str | None:
    """Rows by line do not have ranges, and the model may call the same op. So the count decides."""
    rows = op_stats([judged_process(profile)], "line", only=op)
    row = min(rows, key=lambda each: abs(each.calls - calls), default=None)
    return str(row.group) if row and ":" in str(row.group) else None

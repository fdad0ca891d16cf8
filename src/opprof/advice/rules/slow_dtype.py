"""Ops in a dtype that is slower than float32 on this CPU. Only torch's ops have known dtypes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from math import log, prod

from opprof.advice.measures import judged, judged_process, judged_profile, share_of_time
from opprof.advice.proposal import Place, Proposal
from opprof.analysis.op_table import OpStats, op_stats
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.model.shapes import TensorShape

_HALVES = ("float16", "bfloat16")
# In each ns, one slow core does this much in float32, and one fast core that much.
_LEAST_FLOPS, _LEAST_BYTES, _MOST_FLOPS = 15, 5, 250
_MIN_SLOWDOWN = 2  # against the slow core
_MIN_CALL_NS = 10_000  # a shorter call is largely dispatch, which no dtype changes
# float32 halves the bytes and doubles the lanes, and its exp and tanh also need fewer terms.
_MOST_SAVED_OF_FLOAT64 = 0.72


def find(profile: Profile) -> Proposal | None:
    if judged_process(profile).gpu is not None:
        return None
    # Time that the thread spent waiting for a CPU says nothing about a dtype.
    scheduling = judged(profile).scheduling
    ran = 1 - (scheduling.waiting_for_cpu or 0) if scheduling else 1
    rows = [
        row
        for row in judged_profile(profile).rows("shape")
        if row.inputs and row.calls and row.self_ns
    ]
    found = filter(None, (_emulated_half(profile, rows, ran), _promoted(profile, rows, ran)))
    return max(found, key=lambda each: sum((each.costs_ns or {}).values()), default=None)


def _emulated_half(profile: Profile, rows: Sequence[OpStats], ran: float) -> Proposal | None:
    slow = [
        row
        for row in rows
        if row.flops
        and _is_long(row, ran)
        and row.inputs[0].dtype in _HALVES
        and row.self_ns * ran > _MIN_SLOWDOWN * _most_float32_ns(row)
    ]
    # A backward node's inputs are only gradients, so the bytes that it reads are not known.
    forward = [row for row in slow if row.name.startswith("aten::")]
    if not forward:
        return None
    worst = max(forward, key=lambda row: row.self_ns)
    threads = judged_process(profile).environment.thread_counts.get("torch", 1)
    return Proposal(
        evidence=(
            f"{text.printable(worst.name)} reaches only {text.amount(worst.gflops_per_second)} "
            f"GFLOP/s in {worst.inputs[0].dtype}, so this CPU has no fast kernel for it. Such "
            f"products take {share_of_time(profile, sum(row.self_ns for row in slow))} of the time."
        ),
        action="Compute in float32 on this CPU.",
        fix="model = model.float()  # and its inputs: x.float()",
        line=_line_of(profile, worst),
        costs_ns=_by_op(slow, lambda row: row.self_ns - row.flops / (_MOST_FLOPS * threads)),
        changes_results=True,
    )


def _most_float32_ns(row: OpStats) -> float:
    byte_count = 4 * sum(map(_elements, row.inputs)) * row.calls
    return row.totals.flops / _LEAST_FLOPS + byte_count / _LEAST_BYTES


def _promoted(profile: Profile, rows: Sequence[OpStats], ran: float) -> Proposal | None:
    """Finds an op that widens float32 data. A program that is all in float64 means to be."""
    wide = [row for row in rows if _largest(row, "float64") > 1]
    promoting = [
        row
        for row in wide
        if _largest(row, "float32") >= _largest(row, "float64")
        and not row.name.endswith("_")  # an op that works in place keeps its dtype
        and row.name.startswith("aten::")
    ]
    if not promoting:
        return None
    first = max(promoting, key=lambda row: row.self_ns)
    return Proposal(
        evidence=(
            f"{text.printable(first.name)} mixes float32 with float64, which makes its result "
            f"float64. Ops on float64 take "
            f"{share_of_time(profile, sum(row.self_ns for row in wide))} of the time."
        ),
        action="Cast the float64 operand to float32.",
        fix="operand = operand.float()  # once; a tensor from NumPy is float64 by default",
        line=_line_of(profile, first),
        costs_ns=_by_op(
            [row for row in wide if _is_long(row, ran)],
            lambda row: row.self_ns * _MOST_SAVED_OF_FLOAT64,
        ),
        changes_results=True,
    )


def _is_long(row: OpStats, ran: float) -> bool:
    return row.self_ns * ran > _MIN_CALL_NS * row.calls


def _elements(tensor: TensorShape) -> int:
    return prod(size.highest for size in tensor.sizes or ())


def _largest(row: OpStats, dtype: str) -> int:
    return max((_elements(each) for each in row.inputs if each.dtype == dtype), default=0)


def _by_op(rows: Sequence[OpStats], cost_ns: Callable[[OpStats], float]) -> dict[Place, float]:
    costs_ns: Counter[Place] = Counter()
    for row in rows:
        costs_ns[Place(row.op)] += round(cost_ns(row))
    return dict(costs_ns)


def _line_of(profile: Profile, shape: OpStats) -> str | None:
    """Returns the op's line whose calls are most like a shape's. No row has both."""
    lines = [
        row
        for row in op_stats([judged_process(profile)], "line", only=shape.op)
        if row.group in profile.sites and row.calls and row.self_ns > shape.self_ns / 2
    ]
    nearest = min(
        lines,
        key=lambda row: abs(log(row.self_ns * shape.calls / (row.calls * shape.self_ns))),
        default=None,
    )
    return None if nearest is None else str(nearest.group)

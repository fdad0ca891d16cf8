"""Ops in a dtype that is slower than float32 on this CPU. Those of torch and NumPy are known."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from math import log, prod

from opprof.advice.measures import (
    judged,
    judged_process,
    judged_profile,
    share_of_time,
    with_cold_caches,
)
from opprof.advice.proposal import Place, Proposal
from opprof.analysis.op_table import OpStats, op_stats
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.model.shapes import TensorShape

_HALVES = ("float16", "bfloat16")
# In each ns, one slow core does this much in float32, and one fast core that much.
_LEAST_FLOPS, _LEAST_BYTES, _MOST_FLOPS = 15, 5, 250
_MIN_SLOWDOWN = 2  # against the slow core
# A product of two large matrices runs near the peak, which is over twice this on a core with AVX2.
_LEAST_LARGE_FLOPS, _LARGE_FLOPS_PER_THREAD = 30, 10_000_000
_PLAIN_PRODUCTS = ("aten::linear", "aten::mm", "aten::addmm")
_NUMPY_PRODUCTS = ("numpy.matmul", "numpy.dot", "numpy.ndarray.dot")
_MIN_CALL_NS = 10_000  # a shorter call is largely dispatch, which no dtype changes
# float32 halves the bytes and doubles the lanes, and its exp and tanh also need fewer terms.
_MOST_SAVED_OF_FLOAT64 = 0.72
_MOST_SAVED_OF_MIXING = 0.85  # it also copies its float32 operand
_MOST_OF_THE_REST = 0.3  # the other ops are in half precision too, and also gain
_HALF_FIXES = {
    "torch": "model = model.float()  # and its inputs: x.float()",
    "numpy": "array = array.astype(np.float32)  # once, for both operands",
}
_OPERAND_FIXES = {
    "torch": "operand = operand.float()  # once; NumPy's data is float64 by default",
    "numpy": "operand = operand.astype(np.float32)  # once, before the loop",
}


def find(profile: Profile) -> Proposal | None:
    if judged_process(profile).gpu is not None:
        return None
    # Time that the thread spent waiting for a CPU says nothing about a dtype.
    scheduling = judged(profile).scheduling
    ran = 1 - (scheduling.waiting_for_cpu or 0) if scheduling else 1
    rows = [
        row
        for row in judged_profile(profile).rows("shape")
        if row.inputs and row.calls and row.self_ns and row.framework in _HALF_FIXES
    ]
    found = filter(None, (_emulated_half(profile, rows, ran), _promoted(profile, rows, ran)))
    return max(found, key=lambda each: sum((each.costs_ns or {}).values()), default=None)


def _emulated_half(profile: Profile, rows: Sequence[OpStats], ran: float) -> Proposal | None:
    environment = judged_process(profile).environment
    threads = environment.thread_counts.get("torch", 1)
    cores = min(threads, environment.usable_cpus or 1, environment.cores or 1)
    slow = [
        row
        for row in rows
        if _flops(row)
        and _is_long(row, ran)
        and row.inputs[0].dtype in _HALVES
        and row.self_ns * ran > _too_long_ns(row, cores)
    ]
    # A backward node's inputs are only gradients, so the bytes that it reads are not known.
    forward = [row for row in slow if _is_forward(row)]
    if not forward:
        return None
    worst = max(forward, key=lambda row: row.self_ns)
    rate = text.amount(_flops(worst) / worst.self_ns)
    # NumPy's float32 products may use every core.
    most_flops = _MOST_FLOPS * (threads if worst.framework == "torch" else environment.cores or 1)
    costs_ns = _by_op(slow, lambda row: row.self_ns - _flops(row) / most_flops)
    return Proposal(
        evidence=(
            f"{text.printable(worst.name)} reaches only {rate} GFLOP/s in "
            f"{worst.inputs[0].dtype}, so it has no fast kernel for that on this CPU. Such "
            f"products take {share_of_time(profile, sum(row.self_ns for row in slow))} of the time."
        ),
        action="Compute in float32 on this CPU.",
        fix=_HALF_FIXES[worst.framework],
        line=_line_of(profile, worst),
        costs_ns=with_cold_caches(profile, costs_ns, _MOST_OF_THE_REST),
        changes_results=True,
    )


def _flops(row: OpStats) -> float:
    """NumPy's are not counted, so they come from the shapes, where those never vary."""
    if row.name not in _NUMPY_PRODUCTS or len(row.inputs) < 2 or row.size_range:
        return row.flops or 0
    left, right = ([size.highest for size in each.sizes or ()] for each in row.inputs[:2])
    columns = right[-1] if len(right) > 1 else 1
    return 2 * max(prod(left) * columns, prod(right)) * row.calls


def _too_long_ns(row: OpStats, cores: float) -> float:
    """Returns a time that the same calls would stay well below in float32."""
    flops = _flops(row)
    reading_ns = 4 * sum(map(_elements, row.inputs)) * row.calls / _LEAST_BYTES
    busy_cores = min(flops / row.calls / _LARGE_FLOPS_PER_THREAD, max(cores, 1))
    if row.name in _PLAIN_PRODUCTS and busy_cores >= 1:
        return max(flops / (_LEAST_LARGE_FLOPS * busy_cores), _MIN_SLOWDOWN * reading_ns)
    return _MIN_SLOWDOWN * (flops / _LEAST_FLOPS + reading_ns)


def _is_forward(row: OpStats) -> bool:
    return row.name.startswith(("aten::", "numpy."))


def _promoted(profile: Profile, rows: Sequence[OpStats], ran: float) -> Proposal | None:
    """Finds an op that widens float32 data. A program that is all in float64 means to be."""
    wide = [row for row in rows if _largest(row, "float64") > 1]
    promoting = [
        row
        for row in wide
        if _largest(row, "float32") >= _largest(row, "float64")
        and not row.name.endswith("_")  # an op that works in place keeps its dtype
        and _is_forward(row)
    ]
    if not promoting:
        return None
    first = max(promoting, key=lambda row: row.self_ns)
    # Another library's float64 is not this op's doing.
    wide = [row for row in wide if row.framework == first.framework]
    return Proposal(
        evidence=(
            f"{text.printable(first.name)} mixes float32 with float64, which makes its result "
            f"float64. Ops on float64 take "
            f"{share_of_time(profile, sum(row.self_ns for row in wide))} of the time."
        ),
        action="Cast the float64 operand to float32.",
        fix=_OPERAND_FIXES[first.framework],
        line=_line_of(profile, first),
        costs_ns=_by_op(
            [row for row in wide if _is_long(row, ran)],
            lambda row: (
                row.self_ns * (_MOST_SAVED_OF_MIXING if row is first else _MOST_SAVED_OF_FLOAT64)
            ),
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

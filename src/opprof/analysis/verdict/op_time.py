"""Divides a thread's time in ops into kernels and the framework's own work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, cast, get_args

from opprof.analysis.compiles import runs_compiled_code
from opprof.model.gpu import GRAPH_REPLAY
from opprof.model.keys import OpKey, OpName
from opprof.model.process import Process
from opprof.model.totals import Totals, combined_by_key

Part = Literal["compute", "infershape", "alloc", "wait", "dispatch", "unclassified", "between_ops"]
PARTS: tuple[Part, ...] = get_args(Part)

# In these frameworks, compute may include parsing arguments and allocating, which is all that a
# tiny op does. They also work between their ops: in indexing, random numbers or the executor.
_COARSELY_HOOKED = ("numpy", "onnxruntime")
_TINY_OP_NS = 2000
_TINY_OP_COMPUTE_SHARE = 0.8
# What such a node does itself is to run the nodes of its subgraph.
_CONTROL_FLOW = {OpName(name, "onnxruntime") for name in ("Loop", "If", "Scan")}
# An op may run one small kernel that a hook sees, and do its real work where none does.
_MAX_DISPATCH_NS = 100_000
# A view, such as aten::select, runs no kernel. Dispatch alone takes about this long.
_MAX_VIEW_NS = 3000


class OpTime(NamedTuple):
    """Nanoseconds in the self time of ops."""

    parts: Counter[Part]  # a part that was not observed is absent
    # Time that is timed as compute but is the framework's: "launches", "tiny_ops" and "executor".
    not_compute: Counter[str]
    unclassified: Counter[OpName]
    coarse: Counter[str]  # by framework, for those that are hooked coarsely


def rows_of(process: Process, thread: int | None) -> Mapping[OpKey, Totals]:
    return {key: totals for key, totals in process.ops.items() if key.thread == thread}


def op_time(process: Process, rows: Iterable[tuple[OpKey, Totals]]) -> OpTime:
    on_gpu = {key.origin.op_name for key in process.gpu.totals} if process.gpu else set()
    on_gpu.add(GRAPH_REPLAY)  # its work may all belong to the ops that were captured
    time = OpTime(Counter(), Counter(), Counter(), Counter())
    by_op = combined_by_key((key.op, totals) for key, totals in rows)
    # A compiled region works for each op within it. With few of those, its kernels are not seen.
    most_for_regions_ns = sum(each.whole.calls for each in by_op.values()) * _MAX_DISPATCH_NS
    sees_kernels = any(
        op.framework == "torch" and "compute" in each.phases for op, each in by_op.items()
    )
    for op, totals in by_op.items():
        phases = {phase: each.total_ns for phase, each in totals.phases.items()}
        other_ns, compute_ns = phases.pop("other", 0), phases.get("compute", 0)
        for phase, ns in phases.items():
            time.parts[cast(Part, phase)] += ns
        if op.framework == "jax":  # all of XLA's kernels are seen
            is_dispatch = True
        elif runs_compiled_code(op):
            is_dispatch = other_ns <= most_for_regions_ns
        elif "compute" in phases:
            is_dispatch = other_ns <= totals.whole.calls * _MAX_DISPATCH_NS
        else:
            is_brief = other_ns <= totals.whole.calls * _MAX_VIEW_NS
            is_dispatch = is_brief and op.framework == "torch" and sees_kernels
        if is_dispatch:
            time.parts["dispatch"] += other_ns
        else:
            time.unclassified[op] = other_ns
        if op.framework in _COARSELY_HOOKED:
            time.coarse[op.framework] += totals.self_ns
        if op in on_gpu:
            time.not_compute["launches"] += compute_ns
        elif op in _CONTROL_FLOW:
            time.not_compute["executor"] += compute_ns
        elif op.framework in _COARSELY_HOOKED and _is_tiny(totals, compute_ns):
            time.not_compute["tiny_ops"] += compute_ns
    time.parts["unclassified"] = time.unclassified.total()
    return time


def _is_tiny(totals: Totals, compute_ns: int) -> bool:
    """If so short an op is nearly all compute, the hook has timed its argument parsing too."""
    is_short = totals.self_ns < totals.whole.calls * _TINY_OP_NS
    return is_short and compute_ns > totals.self_ns * _TINY_OP_COMPUTE_SHARE

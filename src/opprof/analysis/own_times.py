"""The times that Ratios are shares of."""

from __future__ import annotations

from collections.abc import Iterable

from opprof.analysis.compiles import JAX_WAIT, runs_compiled_code
from opprof.model.keys import OpName
from opprof.model.totals import Totals


def own_times_ns(rows: Iterable[tuple[OpName, Totals]]) -> list[float]:
    """Returns each row's Self. XLA's ops are taken out of the waits for them, to count once."""
    times_ns = [(op, totals.self_ns) for op, totals in rows]
    waited_ns = sum(ns for op, ns in times_ns if op == JAX_WAIT)
    in_xla_ns = sum(
        ns for op, ns in times_ns if op.framework == "jax" and not runs_compiled_code(op)
    )
    unfilled = max(1 - in_xla_ns / (waited_ns or 1), 0)
    return [ns * unfilled if op == JAX_WAIT else ns for op, ns in times_ns]

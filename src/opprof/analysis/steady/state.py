"""Cuts processes down to their steady state."""

from __future__ import annotations

from dataclasses import replace

from opprof.analysis.steady.bounds import last_op_ns
from opprof.model.process import Process


def steady_part(process: Process) -> Process:
    """Returns the process itself if no start-up or tail can be told apart."""
    start, end = process.checkpoints.steady_start, process.checkpoints.steady_end
    if start is None and end is None:
        return process
    part = process if end is None else process.until(end)
    part = part if start is None else part.since(start)
    # A program's exit takes a while, but GPU work can go on after the last op.
    if not part.gpu:
        part = replace(part, end_ns=max(min(last_op_ns(part), part.end_ns), part.start_ns))
    return replace(part, startup_ns=process.startup_ns + part.start_ns - process.start_ns)

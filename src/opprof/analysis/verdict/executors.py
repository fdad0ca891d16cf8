"""Recognises the ranges and threads in which a framework runs a graph by itself."""

from __future__ import annotations

from opprof.analysis.compiles import runs_compiled_code
from opprof.model.process import Process

# All the time in these ranges that is not in an op is the executor's.
RUN_RANGES = {
    "onnxruntime": ("InferenceSession.run",),
    "paddle": ("run_program", "while", "if", "pylayer"),
}


def is_executor(process: Process, thread: int) -> bool:
    """Returns whether the thread belongs to a framework, and so runs no Python between its ops."""
    ops = [key.op for key in process.ops if key.thread == thread]
    own_ranges = {key.name for key in process.ranges if key.thread == thread}
    if any(op.framework == "paddle" for op in ops):
        runs = (key for key in process.ranges if key.name in RUN_RANGES["paddle"])
        return any(runs) and "run_program" not in own_ranges
    if any(op.framework == "jax" for op in ops):
        return not any(map(runs_compiled_code, ops))
    if any(op.framework == "onnxruntime" for op in ops):
        return own_ranges.isdisjoint(RUN_RANGES["onnxruntime"])
    # Autograd's threads run little else than the backward pass. A trainer runs the forward one too.
    has_steps = process.steps is not None and process.steps.thread == thread
    return not has_steps and any("Backward" in op.name for op in ops)

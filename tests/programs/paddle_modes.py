"""Runs the Paddle example under paddle.profiler, under opprof, and under both.

Prints JSON with each op's figures. `shares` has the infershape share of every single call.
"""

import contextlib
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

import paddle

import opprof

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
import paddle_pyramid

STEPS = 40


@contextlib.contextmanager
def under_opprof(ops):
    with opprof.profile(frameworks="paddle") as run:
        yield
    for op in run.result().ops.values():
        ops[op.name] = {"calls": op.calls, "phases": list(op.phases), "shares": []}
    timeline, pending, total = run.result().processes[0].timeline, Counter(), Counter()
    for _, duration, label, thread, _ in timeline.events.tolist():
        name, kind, _ = timeline.labels[label]
        if kind == "op":  # it comes after its phases
            ops[name]["shares"].append(pending[thread] / max(duration, 1))
            total[name] += pending.pop(thread, 0)
        elif name == "infershape":
            pending[thread] += duration
    for op in run.result().ops.values():
        ops[op.name]["events_match_totals"] = total[op.name] == (op.infershape_ns or 0)


@contextlib.contextmanager
def under_paddle_profiler(ops):
    targets = [paddle.profiler.ProfilerTarget.CPU]
    with paddle.profiler.Profiler(targets=targets, on_trace_ready=id) as profiler:
        yield
    shares = defaultdict(list)
    for root in profiler.profiler_result.get_data().values():
        for op in outermost_ops(root):
            shares[op.name].append(infershape_ns(op) / max(op.end_ns - op.start_ns, 1))
    ops.update({name: {"calls": len(each), "shares": each} for name, each in shares.items()})


def outermost_ops(node):
    if node.type == paddle.profiler.TracerEventType.Operator:
        yield node
    else:
        for child in node.children_node:
            yield from outermost_ops(child)


def infershape_ns(node):
    if node.name.endswith(("infer_meta", "infermeta", "infer_shape")):
        return node.end_ns - node.start_ns
    return sum(map(infershape_ns, node.children_node))


def run_steps():
    for _ in range(STEPS):
        step()


step = paddle_pyramid.MODES[sys.argv[1]]()
run_steps()
figures = {name: {} for name in ("paddle", "opprof", "paddle together", "opprof together")}
with under_paddle_profiler(figures["paddle"]):
    run_steps()
print("opprof begins", flush=True)
with under_opprof(figures["opprof"]):
    run_steps()
with under_paddle_profiler(figures["paddle together"]), under_opprof(figures["opprof together"]):
    run_steps()
print(json.dumps(figures))

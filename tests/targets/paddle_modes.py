"""Runs the Paddle example for some steps under paddle.profiler, under opprof, or under both.

Prints JSON: for each profiler each op's calls, time and infershape time.
"""

import contextlib
import json
import sys
from collections import defaultdict
from pathlib import Path

import paddle

import opprof

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
import paddle_pyramid

STEPS = 20


def steps_under_opprof():
    with opprof.profile() as run:
        run_steps()
    ops = run.result().ops.values()
    return {op.name: [op.calls, op.self_ns, op.infershape_ns, op.compute_ns] for op in ops}


def run_steps():
    for _ in range(STEPS):
        step()


@contextlib.contextmanager
def paddle_profiler(ops):
    profiler = paddle.profiler.Profiler(
        targets=[paddle.profiler.ProfilerTarget.CPU], on_trace_ready=id
    )
    with profiler:
        yield
    for root in profiler.profiler_result.get_data().values():
        add_up(root, None, ops)


def add_up(node, op, ops):
    duration = node.end_ns - node.start_ns
    if node.type == paddle.profiler.TracerEventType.Operator and op is None:
        ops[node.name][0] += 1
        ops[node.name][1] += duration
        op = None if node.name.startswith("Global_") else node.name
    elif op and node.name.endswith(("infer_meta", "infermeta", "infer_shape")):
        ops[op][2] += duration
    for child in node.children_node:
        add_up(child, op, ops)


step = paddle_pyramid.MODES[sys.argv[1]]()
step()
figures = {"rounds": []}
for _ in range(5):
    theirs = defaultdict(lambda: [0, 0, 0])
    with paddle_profiler(theirs):
        run_steps()
    ours = steps_under_opprof()
    figures["rounds"].append({"paddle": theirs, "opprof": ours})
theirs = defaultdict(lambda: [0, 0, 0])
with paddle_profiler(theirs):
    ours = steps_under_opprof()
print(json.dumps(figures | {"together": {"paddle": theirs, "opprof": ours}}))

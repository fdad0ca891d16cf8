"""Runs the Paddle example under paddle.profiler, under opprof, and under both.

Prints JSON with each op's figures. `shares` has the infershape share of every single call.
With a second argument it also writes the trace of the run under both there, with its `summary`.
"""

import contextlib
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

import paddle
from paddle.profiler.profiler_statistic import StatisticData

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
        yield profiler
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


def summary_of(profiler):
    """Returns the calls and times that profiler.summary() prints, for each op."""
    result = profiler.profiler_result
    items = StatisticData(result.get_data(), result.get_extra_info()).event_summary.items
    return {name: [item.call, item.cpu_time] for name, item in items.items()}


def run_steps(after_each=lambda: None):
    for _ in range(STEPS):
        step()
        after_each()


step = paddle_pyramid.MODES[sys.argv[1]]()
run_steps()
figures = {name: {} for name in ("paddle", "opprof", "paddle together", "opprof together")}
with under_paddle_profiler(figures["paddle"]):
    run_steps()
print("opprof begins", flush=True)
with under_opprof(figures["opprof"]):
    run_steps()
with (
    under_paddle_profiler(figures["paddle together"]) as together,
    under_opprof(figures["opprof together"]),
):
    run_steps(together.step)
for path in sys.argv[2:]:
    together.export(path)
    figures["summary"] = summary_of(together)
print(json.dumps(figures))

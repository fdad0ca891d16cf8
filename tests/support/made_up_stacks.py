"""Stacks with chosen times."""

import numpy as np

from opprof.model.keys import OpName
from opprof.model.stacks import (
    STACK_INTERVAL,
    Activity,
    Frame,
    SampledThread,
    SampleKey,
    SiteKey,
    Stacks,
)
from opprof.sampler.stacks.py_spy_output import StackTree

SECOND = 10**9
LINEAR, RELU = OpName("aten::linear", "torch"), OpName("aten::relu", "torch")
MAIN = Frame("main", "/app/infer.py", 30)
TORCH = Frame("Linear.forward", "/venv/site-packages/torch/nn/modules/linear.py", 125)
LIBRARY = Frame("Block.forward", "/venv/site-packages/transformers/gpt2.py", 400)


def own(function, line):
    return Frame(function, "/app/infer.py", line)


def in_op(op, phase=None):
    return Activity("op", op, phase)


def stacks(samples, sites=(), idle=(), **fields):
    """A sample is frames, an activity and seconds; a site is a frame, op, phase and seconds."""
    tree, times_ns, intervals, now_ns = StackTree(), {}, [], 0
    for thread, rows in enumerate((samples, idle)):
        for frames, activity, seconds in rows:
            stack, ns = tree.number(list(frames)), round(seconds * SECOND)
            times_ns[SampleKey(thread, stack, activity, bool(thread))] = ns
            if not thread:
                intervals.append((now_ns, ns, stack, thread))
                now_ns += ns
    return Stacks(
        100,
        now_ns,
        tuple(tree.frames),
        tuple(tree.nodes),
        (SampledThread("MainThread", 41, 0), SampledThread("monitor", 43)),
        times_ns,
        {SiteKey(at.site, op, phase): round(s * SECOND) for at, op, phase, s in sites},
        intervals=np.array(intervals, STACK_INTERVAL),
        **fields,
    )


def leaves(root, start=1):
    """Seconds by the names on the way to each leaf, below the thread."""
    return {
        tuple(name.text.partition(" (")[0] for name in box.path[start:]): round(own_ns / SECOND, 3)
        for box in root.walk()
        if (own_ns := box.time_ns - sum(each.time_ns for each in box.children.values()))
    }

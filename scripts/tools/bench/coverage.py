"""How much of a real model's op time no hook explains."""

from collections.abc import Iterator

import opprof
from tools.bench.figure import Figure
from tools.bench.workloads import distilgpt2, resnet50


def measure() -> Iterator[Figure]:
    for build in (distilgpt2, resnet50):
        step = build().step
        step()
        with opprof.profile() as run:
            for _ in range(10):
                step()
        ops = run.result().ops.values()
        share = sum(op.other_ns for op in ops) / sum(op.self_ns for op in ops)
        yield Figure(f"`other` in {build.__name__}", share * 100, "%", at_most=10)

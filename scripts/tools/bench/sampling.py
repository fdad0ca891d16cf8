"""What sampling lines, layers and shapes costs, and how close it comes to an exact run.

For the cost, one recorded process switches the sampling off and on between short blocks, so that
its memory layout is the same on both sides. It is timed by the thread's own CPU clock.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Literal

import opprof
from opprof.instrument import _native
from tools.bench.figure import Figure
from tools.bench.workloads import WORKLOADS

# The seconds to run for, and the most points that sampling may add.
_COSTS = {"tiny_mlp": (10, 1.0), "distilgpt2": (30, 0.5)}
_KINDS: tuple[Literal["line", "layer", "shape"], ...] = ("line", "layer", "shape")
_RUNS, _TURNS = 10, 20_000


def measure_cost(name: str) -> Iterator[Figure]:
    record = [sys.executable, "-m", "opprof", "record", "-o", os.devnull, "--"]
    worker = [sys.executable, "-m", "tools.bench.sampling", name]
    points = json.loads(subprocess.run(record + worker, capture_output=True, check=True).stdout)
    medians = sorted(statistics.median(random.choices(points, k=len(points))) for _ in range(400))
    interval = f"95%: {medians[10]:.2f} to {medians[-11]:.2f}"
    added = statistics.median(points)
    yield Figure("sampling adds", added, " pt", interval, _COSTS[name][1], decimals=2)


def measure_bias() -> Iterator[Figure]:
    """Compares shares of time, averaged over runs, so that what remains is bias and not chance."""
    runs = [(_shares(is_exact=False), _shares(is_exact=True)) for _ in range(_RUNS)]
    for by in _KINDS:
        rows = {row for _, exact in runs for row in exact if row[0] == by}
        errors = [
            [100 * (ours.get(row, 0) - exact.get(row, 0)) for ours, exact in runs] for row in rows
        ]
        bias = max(abs(statistics.mean(each)) for each in errors)
        yield Figure(f"by {by}, the largest bias", bias, " pt", at_most=3)
        yield Figure("  the largest error of one run", max(max(map(abs, e)) for e in errors), " pt")


def _shares(*, is_exact: bool) -> dict[tuple[str, str, object], float]:
    import torch

    torch.set_num_threads(1)
    layers = [torch.nn.Linear(16, 16), torch.nn.Linear(16, 2048), torch.nn.Linear(2048, 16)]
    model, x = torch.nn.Sequential(*layers), torch.ones(1, 16)
    small, medium, large = torch.ones(4), torch.ones(16_384), torch.ones(262_144)
    with torch.inference_mode(), opprof.profile(sites=is_exact, shapes=is_exact) as block:
        for turn in range(_TURNS):
            torch.neg(small)
            if turn % 2:
                torch.neg(medium)
            if turn % 16 == 0:
                torch.neg(large)
            if turn % 256 < 64:
                model(x)
    profile = block.result()
    return {(by, row.name, row.group): row.ratio for by in _KINDS for row in profile.rows(by)}


def _alternate(name: str) -> list[float]:
    """Returns the points that sampling added in each pair of blocks."""
    step = WORKLOADS[name]().step
    for _ in range(5):
        step()
    points, deadline = [], time.thread_time() + _COSTS[name][0]
    while time.thread_time() < deadline:
        times_ns = {}
        for is_paused in random.sample((False, True), 2):
            _native.sampling.set_paused(is_paused)
            start_ns = time.thread_time_ns()
            step()
            times_ns[is_paused] = time.thread_time_ns() - start_ns
        points.append(100 * (times_ns[False] / times_ns[True] - 1))
    return points


if __name__ == "__main__":
    print(json.dumps(_alternate(sys.argv[1])))

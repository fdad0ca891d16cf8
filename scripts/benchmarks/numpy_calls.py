"""What opprof adds to one call of NumPy.

Blocks with and without a profile take turns in one process, in a shuffled order, so that all have
the same memory layout. A second kind of block without a profile is the control. Each turn counts
its quickest block, as whatever else the machine does only ever adds time.
"""

import contextlib
import random
import statistics
import timeit
from collections.abc import Iterator

import numpy as np

import opprof
from benchmarks.figure import Figure

_ROUNDS, _BLOCKS, _CALLS = 30, 40, 500
_MOST_ADDED_NS = 100
_STATEMENTS = {
    "a + a": "numpy.add",
    "a * 2.0": "numpy.multiply",
    "m @ m": "numpy.matmul",
    "np.add.reduce(a)": "numpy.add.reduce",
    "a.sum()": "numpy.ndarray.sum",
    "m.dot(m)": "numpy.ndarray.dot",
    "np.concatenate((a, a))": "numpy.concatenate",
}


def measure() -> Iterator[Figure]:
    names = {"np": np, "a": np.ones(8), "m": np.ones((4, 4))}
    for statement, op in _STATEMENTS.items():
        timer = timeit.Timer(statement, globals=names)
        rounds = [_round(timer, op) for _ in range(_ROUNDS)]
        added, control = (
            statistics.median(times[mode] - times["plain"] for times in rounds)
            for mode in ("opprof", "control")
        )
        plain = statistics.median(times["plain"] for times in rounds)
        remark = f"added to {plain:.0f} ns; control {control:+.0f} ns"
        yield Figure(statement, added, " ns", remark, at_most=_MOST_ADDED_NS, decimals=0)


def _round(timer: timeit.Timer, op: str) -> dict[str, float]:
    times, run = {}, opprof.profile(gpu=False)
    for mode in random.sample(("plain", "control", "opprof"), 3):
        with run if mode == "opprof" else contextlib.nullcontext():
            times[mode] = min(timer.repeat(_BLOCKS, _CALLS)) / _CALLS * 1e9
    # A profiler that saw nothing would look very cheap.
    row = run.result().ops[op]
    if row.calls != _BLOCKS * _CALLS or not row.compute_ns:
        raise RuntimeError(f"opprof did not record every {op} with its compute")
    return times

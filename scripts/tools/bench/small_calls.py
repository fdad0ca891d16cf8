"""What opprof adds to one small call, of NumPy or of torch.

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
from tools.bench.figure import Figure

_ROUNDS, _BLOCKS, _CALLS = 30, 40, 500
_NUMPY_OPS = {
    "a + a": "numpy.add",
    "a * 2.0": "numpy.multiply",
    "m @ m": "numpy.matmul",
    "np.add.reduce(a)": "numpy.add.reduce",
    "a.sum()": "numpy.ndarray.sum",
    "m.dot(m)": "numpy.ndarray.dot",
    "np.concatenate((a, a))": "numpy.concatenate",
}
_TORCH_OPS = {"a + a": "aten::add", "linear(m, m, a)": "aten::linear"}


def measure_numpy() -> Iterator[Figure]:
    names = {"np": np, "a": np.ones(8), "m": np.ones((4, 4))}
    return _measure(_NUMPY_OPS, names, at_most=100)


def measure_torch() -> Iterator[Figure]:
    import torch

    names = {"linear": torch.nn.functional.linear, "a": torch.ones(32), "m": torch.ones(32, 32)}
    return _measure(_TORCH_OPS, names, at_most=None)


def _measure(
    ops: dict[str, str], names: dict[str, object], at_most: int | None
) -> Iterator[Figure]:
    for statement, op in ops.items():
        timer = timeit.Timer(statement, globals=names)
        rounds = [_round(timer, op) for _ in range(_ROUNDS)]
        added, control = (
            statistics.median(times[mode] - times["plain"] for times in rounds)
            for mode in ("opprof", "control")
        )
        plain, shown, estimate = (
            statistics.median(times[key] for times in rounds)
            for key in ("plain", "shown", "estimate")
        )
        remark = (
            f"added to {plain:.0f} ns; control {control:+.0f} ns; estimated {estimate:.0f} ns; "
            f"p50 reads {shown:.0f} ns"
        )
        yield Figure(statement, added, " ns", remark, at_most, decimals=0)


def _round(timer: timeit.Timer, op: str) -> dict[str, float]:
    times, run = {}, opprof.profile(gpu=False)
    for mode in random.sample(("plain", "control", "opprof"), 3):
        with run if mode == "opprof" else contextlib.nullcontext():
            times[mode] = min(timer.repeat(_BLOCKS, _CALLS)) / _CALLS * 1e9
    # A profiler that saw nothing would look very cheap.
    row = run.result().ops[op]
    if row.calls != _BLOCKS * _CALLS or not row.compute_ns:
        raise RuntimeError(f"opprof did not record every {op} with its compute")
    hook_ns = sum(each.hook_ns or 0 for each in run.result().processes[0].thread_times.values())
    return times | {"shown": row.p50_ns or 0, "estimate": hook_ns / row.calls}

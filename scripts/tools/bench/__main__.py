"""Runs the chosen benchmarks, and exits with 1 if one misses its target."""

import argparse
import platform
import sys
from collections.abc import Callable, Iterable
from functools import partial

from tools.bench import (
    accuracy,
    advice,
    attaching,
    collector,
    compiled,
    coverage,
    diffs,
    every_core,
    first_table,
    follow,
    healthy,
    layers,
    live_screen,
    marks,
    memory,
    onnx_nodes,
    overhead,
    pauses,
    sampling,
    screen,
    small_calls,
    step_split,
    traces,
    trials,
    verdicts,
)
from tools.bench.figure import Figure

BENCHMARKS: dict[str, Callable[[], Iterable[Figure]]] = {
    **{name: partial(overhead.measure, name) for name in overhead.COMPARISONS},
    **{f"attach_{name}": partial(attaching.measure, name) for name in attaching.WORKLOADS},
    "advice": advice.measure,
    "bottlenecks": accuracy.measure_bottlenecks,
    "collector": collector.measure,
    "compiled_kernels": compiled.measure,
    "coverage": coverage.measure,
    "diff_identical_numpy": diffs.measure_identical_numpy,
    "diff_identical_torch": diffs.measure_identical_torch,
    "diff_totals": diffs.measure_totals,
    "every_core": every_core.measure,
    "first_table": first_table.measure,
    "follow": follow.measure,
    "healthy": healthy.measure,
    "layers": layers.measure,
    "live_record": live_screen.measure_record,
    "live_screen": live_screen.measure_top,
    "mark_error": accuracy.measure_marks,
    "marks": marks.measure,
    "memory": memory.measure,
    "numpy": small_calls.measure_numpy,
    "onnxruntime": onnx_nodes.measure,
    "paddle_phases": accuracy.measure_paddle_phases,
    "sampling_bias": sampling.measure_bias,
    "sampling_distilgpt2": partial(sampling.measure_cost, "distilgpt2"),
    "sampling_tiny_mlp": partial(sampling.measure_cost, "tiny_mlp"),
    "pauses": pauses.measure,
    "screen": screen.measure,
    "small_op": small_calls.measure_torch,
    "stack_shares": accuracy.measure_stack_shares,
    "step_split": step_split.measure,
    "torch_phases": accuracy.measure_torch_phases,
    "traces": traces.measure,
    "try_identical": trials.measure_identical,
    "try_threads": trials.measure_threads,
    "verdicts": verdicts.measure,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(BENCHMARKS)}")
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"no benchmark is called {unknown[0]}")
    print(f"Python {platform.python_version()} on {platform.machine()}")
    missed = False
    for name in names:
        print(f"\n{name}", flush=True)
        for figure in BENCHMARKS[name]():
            print(figure, flush=True)
            missed |= figure.missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

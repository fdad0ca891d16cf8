"""What each profiler adds to a node of ONNX Runtime.

The model is a chain of nodes that do almost nothing, with names as long as an exporter's. Processes
take turns as in overhead.py. The cost of making each run a step is part of the figure.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tools.bench.figure import Figure

_NODES, _RUNS = 56, 200  # so that the untimed rounds touch every page of the ring
_ROUNDS, _SETS = 30, 8
_BASELINE = "no profiler"
_TARGET_NS = 60


def measure() -> Iterator[Figure]:
    sets = [_run_set() for _ in range(_SETS)]
    run_ns = statistics.median(run for times in sets for run in times[_BASELINE])
    yield Figure(f"{_BASELINE}, a node", run_ns / _NODES, " ns")
    for mode in list(sets[0])[1:]:
        added = [
            statistics.median(a - b for a, b in zip(times[mode], times[_BASELINE], strict=True))
            / _NODES
            for times in sets
        ]
        means = sorted(statistics.mean(random.choices(added, k=_SETS)) for _ in range(2000))
        interval = f"95%: {means[50]:.0f} to {means[-51]:.0f}"
        target = _TARGET_NS if mode == "opprof" else None
        yield Figure(f"{mode} adds", statistics.mean(added), " ns", interval, target)


def _run_set() -> dict[str, list[int]]:
    import opprof
    from tools.bench.overhead import take_turns

    with tempfile.TemporaryDirectory() as folder:
        _write_model(Path(folder, "chain.onnx"))
        worker = [sys.executable, "-m", "tools.bench.onnx_nodes", folder]
        snapshot = f"{folder}/run.opprof"
        commands = {
            _BASELINE: worker,
            "no profiler again (control)": worker,
            "opprof": [sys.executable, "-m", "opprof", "record", "-o", snapshot, "--", *worker],
            "its own profiler": [*worker, "own"],
        }
        times = take_turns(commands, _ROUNDS, Path(folder, "log"))
        # A profiler that saw nothing would look very cheap.
        ops = opprof.load(snapshot).ops.values()
        if sum(op.calls for op in ops if op.framework == "onnxruntime") < _NODES * _RUNS * _ROUNDS:
            raise RuntimeError("opprof missed nodes")
    return times


def _write_model(path: Path) -> None:
    from onnx import TensorProto, helper

    kinds = ("Neg", "Abs", "Relu", "Floor") * (_NODES // 4)
    nodes = [
        helper.make_node(kind, [f"v{at}"], [f"v{at + 1}"], f"/encoder/layer.{at}/output/{kind}")
        for at, kind in enumerate(kinds)
    ]
    first, last = (
        helper.make_tensor_value_info(f"v{at}", TensorProto.FLOAT, [8]) for at in (0, _NODES)
    )
    graph = helper.make_graph(nodes, "chain", [first], [last])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 15)])
    path.write_bytes(model.SerializeToString())


def _work(folder: str, *, profiles_itself: bool) -> None:
    """Answers each line of input with the nanoseconds of the median run in a block."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_profiling = profiles_itself
    options.profile_file_prefix = f"{folder}/own"
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(f"{folder}/chain.onnx", options)
    feed = {"v0": np.ones(8, np.float32)}
    for _ in sys.stdin:
        durations_ns = []
        for _ in range(_RUNS):
            start_ns = time.perf_counter_ns()
            session.run(None, feed)
            durations_ns.append(time.perf_counter_ns() - start_ns)
        print(statistics.median_low(durations_ns), flush=True)
    os._exit(0)  # its own profiler would now write out every event


if __name__ == "__main__":
    _work(sys.argv[1], profiles_itself="own" in sys.argv[2:])

"""Compares the kernels of compiled distilgpt2 with torch.profiler's, in one process."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator

import opprof
from opprof.analysis.verdict.op_time import op_time
from tools.bench.figure import Figure
from tools.bench.workloads import compiled_distilgpt2

_PASSES = 20
_KERNEL = "cpp_fused"


def measure() -> Iterator[Figure]:
    command = [sys.executable, "-m", "tools.bench.compiled"]
    # This changes the generated code, so the oracle has a process of its own.
    profiling = os.environ | {"TORCHINDUCTOR_CPP_ENABLE_KERNEL_PROFILE": "1"}
    expected = json.loads(subprocess.check_output([*command, "own"], env=profiling))
    with tempfile.TemporaryDirectory() as folder:
        record = [sys.executable, "-m", "opprof", "record", "-o", f"{folder}/run", "--"]
        subprocess.run([*record, *command], check=True, capture_output=True)
        profile = opprof.load(f"{folder}/run")
    counts = {name: op.calls for name, op in profile.ops.items() if name.startswith(_KERNEL)}
    differing = [name for name in {*counts, *expected} if counts.get(name) != expected.get(name)]
    remark = f"of {len(expected)}, with {sum(expected.values())} calls"
    yield Figure("kernels whose counts differ", len(differing), "", remark, at_most=0, decimals=0)
    [process] = profile.steady.processes
    parts = op_time(process, process.ops.items()).parts
    yield Figure(
        "unclassified op time", 100 * parts["unclassified"] / parts.total(), "%", at_most=5
    )


def _run(use_own_profiler: bool) -> None:
    import torch

    workload = compiled_distilgpt2()
    if not use_own_profiler:
        for _ in range(_PASSES):
            workload.step()
        return
    with torch.profiler.profile() as profiler:
        for _ in range(_PASSES):
            workload.step()
    names = [each.name for each in profiler.events() if _KERNEL in each.name]
    print(json.dumps(Counter(name[name.index(_KERNEL) :] for name in names)))


if __name__ == "__main__":
    _run(sys.argv[1:] == ["own"])

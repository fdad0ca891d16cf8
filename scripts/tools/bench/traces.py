"""The time and memory that it takes to open a large torch.profiler trace."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tools.bench.figure import Figure

_SIZES = (125_000_000, 10**9)
_KERNEL = "void at::native::vectorized_elementwise_kernel<4, at::native::Functor{}<float> >(int)"
# torch.profiler's layout, with no shapes or stacks: these would only mean fewer events in a file.
_SPAN = """  {{
    "ph": "X", "cat": "{}", "name": "{}", "pid": {}, "tid": {},
    "ts": {}.125, "dur": {}.5,
    "args": {{
      "External id": {}, {}
    }}
  }},
"""
_FLOW = """  {{
    "ph": "{}", "id": {}, "pid": {}, "tid": 7, "ts": {}.125,
    "cat": "ac2g", "name": "ac2g"
  }},
"""


def _layer(number: int) -> str:
    """Returns the JSON of five ops, three deep, of which one launches a kernel."""
    time = 4_000_000_000_000 + 100 * number
    spans = [
        ("cpu_op", f"aten::layer{number % 50}", 0, 60),
        ("cpu_op", "aten::t", 2, 8),
        ("cpu_op", "aten::transpose", 3, 5),
        ("cpu_op", "aten::addmm", 15, 40),
        ("cpu_op", "aten::empty", 16, 3),
        *([("user_annotation", "step", -1, 9_990)] if number % 100 == 0 else []),
    ]
    events = [
        _SPAN.format(kind, name, 41, 41, time + start, length, 8 * number + n, f'"Ev Idx": {n}')
        for n, (kind, name, start, length) in enumerate(spans)
    ]
    launch = f'"correlation": {number}'
    shape = f'{launch}, "device": 0, "stream": 7, "grid": [64, 1, 1], "block": [128, 1, 1]'
    events += (
        _SPAN.format("cuda_runtime", "cudaLaunchKernel", 41, 41, time + 30, 9, number, launch),
        _SPAN.format("kernel", _KERNEL.format(number % 20), 0, 7, time + 45, 70, number, shape),
        _FLOW.format("s", number, 41, time + 30),
        _FLOW.format("f", number, 0, time + 45),
    )
    return "".join(events)


def write_trace(path: Path, size: int) -> int:
    """Writes a trace of about `size` bytes, and returns the number of kernels in it."""
    layers = written = 0
    with path.open("w") as file:
        file.write('{"schemaVersion": 1, "traceEvents": [\n')
        while written < size:
            written += file.write(_layer(layers))
            layers += 1
        file.write('{"ph": "i", "name": "Record Window End"}]}\n')
    return layers


def _open(path: Path, kernels: int, *flags: str) -> tuple[float, float]:
    """Returns the CPU seconds and the peak megabytes of `opprof report`."""
    command = [sys.executable, "-m", "opprof", "report", str(path), "--format", "json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        report = json.load(process.stdout)
        _, _, usage = os.wait4(process.pid, 0)
    assert report["gpu"]["kernels"]["count"] == kernels and not report["gpu"]["unattributed_ns"]
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def measure() -> Iterator[Figure]:
    seconds_per_byte = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        for size in _SIZES:
            kernels = write_trace(path, size)
            seconds, megabytes = _open(path, kernels, "--nested")
            seconds_per_byte.append(seconds / size)
            name = f"{size / 1e6:,.0f} MB, nested"
            yield Figure(f"{name}: time", seconds, " s", f"{7 * kernels:,} ops, calls and kernels")
            yield Figure(f"{name}: memory", megabytes, " MB", at_most=500)
        _, megabytes = _open(path, kernels)
        yield Figure(f"{size / 1e6:,.0f} MB, outermost: memory", megabytes, " MB", at_most=500)
    growth = seconds_per_byte[-1] / seconds_per_byte[0]
    yield Figure("time per byte, large over small", growth, "×", at_most=1.25, decimals=2)

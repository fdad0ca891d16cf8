"""From the end of a million ops, nested ones included, until their table is ready.

Each profiler takes turns in a fresh process, as torch.profiler needs about 5 GB for this.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

import opprof
from tools.bench.figure import Figure
from tools.bench.workloads import tiny_mlp

_EVENTS, _EVENTS_IN_A_STEP = 1_000_000, 4800
_ROUNDS = 3


def measure() -> Iterator[Figure]:
    rounds = [(_seconds("opprof"), _seconds("torch.profiler")) for _ in range(_ROUNDS)]
    yield Figure("opprof", statistics.median(ours for ours, _ in rounds) * 1000, " ms")
    yield Figure("torch.profiler", statistics.median(theirs for _, theirs in rounds), " s")
    ratios = [theirs / ours for ours, theirs in rounds]
    spread = f"from {min(ratios):.0f} to {max(ratios):.0f}"
    yield Figure("sooner by", statistics.median(ratios), "×", spread, decimals=0, at_least=100)


def _seconds(profiler: str) -> float:
    command = [sys.executable, "-m", "tools.bench.first_table", profiler]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def _work(profiler: str) -> None:
    workload, is_ours = tiny_mlp(), profiler == "opprof"
    with opprof.profile(nested=True) if is_ours else workload.own_profiler() as run:
        for _ in range(_EVENTS // _EVENTS_IN_A_STEP + 1):
            workload.step()
        began_s = time.perf_counter()
    if isinstance(run, opprof.Run):
        calls = sum(row.calls for row in run.result().rows())
    else:
        calls = sum(row.count for row in run.key_averages())  # type: ignore[attr-defined]
    print(time.perf_counter() - began_s, flush=True)
    if calls < _EVENTS:
        raise RuntimeError(f"{profiler} saw only {calls} ops")


if __name__ == "__main__":
    _work(sys.argv[1])

"""What the hooks for collections, imports and the GIL add to the tiny MLP, and to each pause.

One recorded process switches them on and off between blocks, so its memory layout is the same.
"""

import gc
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

from tools.bench.figure import Figure, mean_ratio
from tools.bench.workloads import tiny_mlp

_SETS = 10
_ROUNDS = 60
_COLLECTIONS = 1000


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        record = [sys.executable, "-m", "opprof", "record", "-o", f"{folder}/run", "--"]
        command = [*record, sys.executable, "-m", __name__]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
    ratios, added_ns = json.loads(result.stdout)
    yield mean_ratio("tiny MLP, with and without them", ratios, at_most=1.003)
    yield Figure("added to a collection", added_ns, " ns", decimals=0)


def _pairs_ns(block: Callable[[], object]) -> Iterator[tuple[int, int]]:
    """Yields the block's CPU time with the hooks and without them, in a random order."""
    hooks = vars(sys.__spec__)["_opprof_agent"].module("features.pauses")
    for _ in range(_ROUNDS):
        times_ns = {}
        for is_on in random.sample([True, False], 2):
            hooks.switch_off()
            if is_on:
                hooks.switch_on()
            block()
            start_ns = time.thread_time_ns()
            block()
            times_ns[is_on] = time.thread_time_ns() - start_ns
        yield times_ns[True], times_ns[False]


def _collect() -> None:
    for _ in range(_COLLECTIONS):
        gc.collect(0)


if __name__ == "__main__":
    step = tiny_mlp().step
    medians = [statistics.median(on / off for on, off in _pairs_ns(step)) for _ in range(_SETS)]
    each_ns = statistics.median(on - off for on, off in _pairs_ns(_collect)) / _COLLECTIONS
    print(json.dumps([medians, each_ns]))

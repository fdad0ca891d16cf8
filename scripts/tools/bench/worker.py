"""Times a block of steps for each line on stdin. It knows nothing of opprof.

Arguments: the workload, the steps in a block, and "own" to use the framework's own profiler.
"""

import contextlib
import os
import sys
import threading
import time

from tools.bench.workloads import WORKLOADS


def main(name: str, steps: int, use_own_profiler: bool) -> None:
    # A Predictor frees memory on a second thread. On one core that would double its time.
    if "predictor" not in name:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    workload = WORKLOADS[name]()
    for line in sys.stdin:
        if line.strip() == "thread":
            threading.Thread(target=int).start()
        # Starting and stopping a profiler is not timed, nor the step that warms the caches again.
        with workload.own_profiler() if use_own_profiler else contextlib.nullcontext():
            workload.step()
            start = time.perf_counter_ns()
            for _ in range(steps):
                workload.step()
            elapsed = time.perf_counter_ns() - start
        print(elapsed, flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3:] == ["own"])

"""Works out what the GPU's rules should cost from a trace's JSON, with none of opprof's code.

It paints the time microsecond by microsecond, where opprof works with sorted spans.
"""

import gzip
import json

import numpy as np

_WORK = ("kernel", "Kernel", "gpu_memcpy", "Memcpy", "gpu_memset", "Memset")
_CALLS = ("cuda_runtime", "cuda_driver", "Runtime")


def expected_shares(path, start_us, end_us):
    """Returns each rule's cost as a share of the time between these two moments."""
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    work = [each for each in events if each.get("cat") in _WORK]
    calls = [each for each in events if each.get("cat") in _CALLS]
    length = round(end_us - start_us)

    def cell(time_us):
        return min(max(round(time_us - start_us), 0), length)

    def painted(spans, *words):
        cells = np.zeros(length, bool)
        for span in spans:
            if not words or any(word in span["name"] for word in words):
                cells[cell(span["ts"]) : cell(span["ts"] + span["dur"])] = True
        return cells

    busy = painted(work)
    allocating = painted(calls, "cudaMalloc", "cudaFree")
    waiting = painted(calls, "Synchronize", "Memcpy")
    launches = {each["args"]["correlation"]: each["ts"] for each in calls}
    launch_of_work_at = {
        cell(each["ts"]): launches.get(each["args"]["correlation"]) for each in work
    }
    after_waits = late = 0
    for first, last in np.flatnonzero(np.diff(~busy, prepend=False, append=False)).reshape(-1, 2):
        idle = np.count_nonzero(~allocating[first:last])
        launch_us = launch_of_work_at.get(last)
        if waiting[first]:
            after_waits += idle
        elif last - first < 1000 and launch_us is not None and cell(launch_us) >= first:
            late += idle
    kernels = painted([each for each in work if each["cat"].lower() == "kernel"])
    # Of these traces only the V100's has float32 kernels that could use tensor cores. They would
    # be up to 8 times as fast, and the other kernels up to twice.
    words = ("volta_s", "convolve_sgemm", "dgrad_engine", "dgrad2d", "wgrad_alg")
    float32 = painted(work, *words) & painted(work, "volta_s").any()
    faster = np.mean(float32) * 7 / 8 + np.mean(kernels & ~float32) / 2 if float32.any() else 0
    return {
        # A GPU with time to spare holds the program up only while that waits for it.
        "tensor-cores-unused": faster if np.mean(busy) > 0.7 else min(faster, np.mean(waiting)),
        "allocator-churn": np.mean(allocating & ~busy),
        "pageable-copy": np.mean(painted(work, "Pageable") & ~kernels),
        "gpu-sync": min(after_waits / length, np.mean(waiting & busy)),
        "launch-bound": late / length,
    }

"""Works out a torch.profiler trace's totals from its JSON, with none of opprof's code."""

import gzip
import json
from collections import Counter, defaultdict
from decimal import Decimal
from typing import NamedTuple

import numpy as np

# Traces from before 2022 have the capitalized categories.
_KINDS = {
    **dict.fromkeys(("kernel", "Kernel"), "kernels"),
    **dict.fromkeys(("gpu_memcpy", "Memcpy"), "memcpys"),
    **dict.fromkeys(("gpu_memset", "Memset"), "memsets"),
    **dict.fromkeys(("cpu_op", "Operator"), "ops"),
    **dict.fromkeys(("cuda_runtime", "cuda_driver", "Runtime"), "calls"),
}
GPU_KINDS = ("kernels", "memcpys", "memsets")


class Expected(NamedTuple):
    rank: int | None
    op_calls: int
    work: dict  # (count, nanoseconds) for each of GPU_KINDS
    streams: list  # of (device, stream)
    gpu_ns: Counter  # by the name of the innermost op around the launch, or None


def expected_totals(path):
    document = json.loads(gzip.decompress(path.read_bytes()), parse_float=Decimal)
    events = defaultdict(list)
    for event in document["traceEvents"]:
        if event.get("ph") == "X" and event.get("cat") in _KINDS:
            events[_KINDS[event["cat"]]].append(event)
    on_gpu = [event for kind in GPU_KINDS for event in events[kind]]
    op_names = _ops_by_correlation(events["ops"], events["calls"])
    gpu_ns = Counter()
    for event in on_gpu:
        gpu_ns[op_names.get(event["args"]["correlation"])] += _duration_ns(event)
    return Expected(
        rank=document.get("distributedInfo", {}).get("rank"),
        op_calls=len(events["ops"]),
        work={
            kind: (len(events[kind]), sum(map(_duration_ns, events[kind]))) for kind in GPU_KINDS
        },
        streams=sorted({(event["args"]["device"], event["args"]["stream"]) for event in on_gpu}),
        gpu_ns=gpu_ns,
    )


def assert_has_the_gpu_work(profile, expected):
    for kind in GPU_KINDS:
        found = getattr(profile.gpu, kind, None)
        assert ((found.calls, found.total_ns) if found else (0, 0)) == expected.work[kind]
    gpu = profile.processes[0].gpu
    assert list(gpu.streams if gpu else ()) == expected.streams


def _ops_by_correlation(ops, calls):
    ops = sorted(ops, key=lambda op: (op["ts"], -op["dur"]))  # inner ones last
    starts_ns = np.array([_start_ns(op) for op in ops], np.int64)
    ends_ns = starts_ns + [_duration_ns(op) for op in ops]
    threads = np.array([int(op["tid"]) for op in ops])
    names = {}
    for call in calls:
        start_ns, end_ns = _start_ns(call), _start_ns(call) + _duration_ns(call)
        is_around = (threads == int(call["tid"])) & (starts_ns <= start_ns) & (end_ns <= ends_ns)
        if is_around.any():
            names[call["args"]["correlation"]] = ops[np.flatnonzero(is_around)[-1]]["name"]
    return names


def _start_ns(event):
    return round(event["ts"] * 1000)


def _duration_ns(event):
    return round(event["dur"] * 1000)

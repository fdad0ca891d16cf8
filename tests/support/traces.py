"""Small traces in torch.profiler's layout. Times are microseconds."""

import json
import os
from pathlib import Path

import pytest

# docs/traces.md says where these traces from real GPUs are published.
PUBLIC = Path(os.environ.get("OPPROF_TEST_TRACES", ""))
needs_public_traces = pytest.mark.skipif(
    "OPPROF_TEST_TRACES" not in os.environ, reason="`scripts/check traces FOLDER` runs this"
)
PUBLIC_NAMES = (
    *("a100_alexnet", "a100_cuda_graphs", "a100_event_sync_streams", "a100_nccl_ns"),
    *("a100_range_counters", "a100_triton_driver_launch", "mi250_rocm", "nccl_rank0", "nccl_rank1"),
    "v100_resnet50_2021",
)


def span(category, name, ts, dur, pid=41, tid=41, **args):
    place = {"pid": pid, "tid": tid, "ts": ts, "dur": dur}
    return {"ph": "X", "cat": category, "name": name, **place, "args": args}


def op(name, ts, dur, **more):
    return span("cpu_op", name, ts, dur, **more)


def annotation(name, ts, dur, **more):
    return span("user_annotation", name, ts, dur, **more)


def launch(correlation, ts, dur=2, category="cuda_runtime", **more):
    return span(category, "cudaLaunchKernel", ts, dur, correlation=correlation, **more)


def kernel(correlation, ts, dur, name="gemm", category="kernel", device=0, stream=7, **args):
    place = {"device": device, "stream": stream, "correlation": correlation}
    return span(category, name, ts, dur, device, stream, **place, **args)


def collective(
    correlation, ts, dur, name="allreduce", given=1000, returned=1000, ranks=2, dtype="Float"
):
    args = {"Collective name": name, "In msg nelems": given, "Out msg nelems": returned}
    args |= {"Group size": ranks, "dtype": dtype}
    return kernel(correlation, ts, dur, "ncclDevKernel_Generic", **args)


def memory(ts, args):
    return {"ph": "i", "name": "[memory]", "pid": 41, "tid": 41, "ts": ts, "args": args}


def document(events, **facts):
    return {"schemaVersion": 1, **facts, "traceEvents": events}


def step(start=1000, gemm_us=30):
    """An upload, a linear layer with an addmm within, and a memset that no op launched."""
    upload = {"name": "Memcpy HtoD (Pinned -> Device)", "category": "gpu_memcpy", "bytes": 4096}
    return [
        annotation("step é", start, 100),
        op("aten::to", start + 1, 9),
        launch(start + 1, start + 2),
        op("aten::linear", start + 20, 20.5),
        op("aten::addmm", start + 22, 10.25),
        launch(start + 2, start + 24),
        launch(start + 3, start + 50),
        kernel(start + 1, start + 5, 4, stream=20, **upload),
        kernel(start + 2, start + 29, gemm_us, grid=[8, 4, 1], block=[128, 1, 1]),
        kernel(start + 3, start + 90, 1, "Memset (Device)", "gpu_memset", bytes=512),
    ]


def write(path, events, **facts):
    path.write_text(json.dumps(document(events, **facts)))
    return path

"""Small traces in torch.profiler's layout. Times are microseconds."""

import json
import os
from pathlib import Path

import pytest

# CONTRIBUTING.md says where these traces from real GPUs are published.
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


def paddle_event(category, name, start, dur, lane="C++", tid=41, **args):
    """An event as paddle.profiler writes it, with the start's fraction in an argument alone."""
    times = {"start_time": f"{start:.3f} us", "end_time": f"{start + dur:.3f} us"}
    place = (0, args["stream"]) if "stream" in args else (41, f"{tid}({lane})")
    event = span(category, f"{name}[{dur:.3f} us]", 10**15 + int(start), dur, *place)
    return event | {"cname": "thread_state_runnable", "args": times | args}


def paddle_document(events, **facts):
    return {"schemaVersion": "1.0.2", "span_index": "0", **facts, "traceEvents": [*events, {}]}


def paddle_step(start=0):
    """A batch, a layer that launches a kernel, a copy that waits, backward and an update."""

    def at(category, name, offset, dur, lane="C++", **args):
        return paddle_event(category, name, start + offset, dur, lane, **args)

    def ids(number, **args):
        return {"correlation id": start + number, **args}

    return [
        at("ProfileStep", f"ProfileStep#{start}", 0, 100, "Python"),
        at("Dataloader", "_DataLoaderIterSingleProcess", 1, 5, "Python"),
        at("Forward", "Net", 9, 25, "Python"),
        at("Forward", "Linear", 10, 22, "Python"),
        at("Operator", "matmul dygraph", 10.9, 20.05),
        at("OperatorInner", "matmul infer_meta", 11, 2.5),
        at("DygraphKernelLaunch", "matmul kernel launch", 14, 16.9),
        at("CudaRuntime", "cudaLaunchKernel", 15, 3, **ids(1)),
        at("Kernel", "gemm", 20, 30, **ids(1, device=0, stream=7, grid=[8, 4, 1])),
        at("Operator", "memcpy_d2h dygraph", 35, 20),
        at("DygraphKernelLaunch", "memcpy_d2h kernel launch", 36, 18),
        at("CudaRuntime", "cudaMemcpy", 37, 16, **ids(2)),
        at("Memcpy", "MEMCPY_DtoH", 50, 2, **ids(2, stream=7, bytes=64)),
        at("Backward", "Gradient Backward", 60, 20, "Python"),
        at("Operator", "Global_Conv2dTransposeGradNodeFinal", 61, 18),
        at("Optimization", "Optimization Step", 85, 10, "Python"),
    ]


def onnx_node(name, kind, ts, dur, tid=41, provider="CPUExecutionProvider"):
    args = {"op_name": kind, "provider": provider, "input_type_shape": [{"float": [2, 3]}]}
    return span("Node", f"{name}_kernel_time", ts, dur, tid=tid, **args)


def onnx_run(start=1000):
    """A run as a build for CUDA writes it: events as they end, and kernels after their node."""
    shape = {f"{each}_{axis}": "2" for each in ("grid", "block") for axis in "xyz"}
    of_node = {"stream": "7", "parent_name": "/fc/Gemm_kernel_time", **shape}
    return [
        span("Node", "/fc/Gemm_fence_before", start + 1, 0, op_name="Gemm"),
        onnx_node("/fc/Gemm", "Gemm", start + 2, 10, provider="CUDAExecutionProvider"),
        span("Kernel", "MemcpyHostToDevice", start + 4, 3, -1, -1, **of_node),
        span("Kernel", "sgemm", start + 8, 40, -1, -1, **of_node),
        onnx_node("/inner/Sin", "Sin", start + 20, 5),
        onnx_node("/If", "If", start + 20, 5),
        span("Session", "SequentialExecutor::Execute", start + 1, 50),
        span("Session", "model_run", start, 52),
    ]


def legacy_event(name, ts, dur, pid="CPU functions"):
    return {"name": name, "ph": "X", "ts": ts, "dur": dur, "tid": 1, "pid": pid, "args": {}}

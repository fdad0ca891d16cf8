import pytest

import opprof
from opprof.analysis.gpu.activity import device_activities
from opprof.analysis.gpu.idle_causes import Cause
from opprof.model.gpu import Work
from opprof.model.timeline import Missing
from tests.support.builders import OnGpu, Span, traced_process
from tests.support.traces import PUBLIC, needs_public_traces


def activity(spans, work, missing=(), is_growing=False, **fields):
    process = traced_process(spans, work, missing, **fields)
    [only] = device_activities(process, is_growing=is_growing)
    return only


def test_overlapping_streams_make_a_gpu_no_more_than_fully_busy():
    work = [OnGpu("a", 0, 100, stream=1), OnGpu("b", 0, 80, stream=2), OnGpu("c", 50, 50, stream=3)]
    gpu = activity([], work, end_ns=200)
    assert gpu.usage(0, 100).busy_share == 1
    assert gpu.usage(-500, 500).busy_share == 0.5


def test_time_in_collectives_alone_is_told_apart():
    work = [OnGpu("gemm", 0, 40), OnGpu("ncclDevKernel_AllReduce", 30, 70, stream=9)]
    assert activity([], work).usage(0, 100).collectives_only_ns == 60


def test_what_was_not_observed_is_not_idle():
    work = [OnGpu("a", 600, 100), OnGpu("b", 800, 100)]
    gpu = activity([], work, [Missing(0, 500, "expired")], is_growing=True, end_ns=2000)
    assert [gpu.gaps.span(index) for index in gpu.longest_gaps(0, 2000)] == [(500, 600), (700, 800)]
    assert gpu.usage(0, 2000).busy_share == 0.5
    assert gpu.usage(0, 400) is None and gpu.usage(900, 2000) is None
    assert device_activities(traced_process([Span("add", 0, 9)], [])) == []


def test_each_moment_of_a_gap_goes_to_what_the_cpu_was_doing():
    spans = [
        Span("ProfilerStep#7", 0, 1000, "range"),
        Span("load", 100, 400, "range"),
        Span("aten::to", 550, 300),
        Span("cudaMalloc", 560, 200, "call"),
        Span("cudaLaunchKernel", 800, 50, "call"),
        Span("bystander", 0, 1000, thread=1),
    ]
    gpu = activity(spans, [OnGpu("first", 0, 100), OnGpu("fill", 920, 80, launch_ns=800)])
    assert gpu.causes.between(0, 1000, 9) == [
        Cause(400, range="load"),
        Cause(300, op="aten::to", call="cudaMalloc", range="ProfilerStep#N"),
        Cause(70, "queued", range="ProfilerStep#N", queued=Work("fill")),
        Cause(50, range="ProfilerStep#N"),
    ]
    assert [cause.idle_ns for cause in gpu.causes.between(480, 560, 9)] == [50, 20, 10]


def test_a_gap_before_the_backward_pass_is_shared_between_the_threads():
    spans = [
        Span("train", 0, 500, "range"),
        Span("loss", 0, 200),
        Span("MulBackward", 200, 150, thread=1),
    ]
    work = [OnGpu("a", 20, 30, launch_ns=10), OnGpu("b", 300, 200, launch_ns=300, thread=1)]
    gpu = activity(spans, work, [Missing(280, 300, "lost", 1)])
    assert gpu.causes.between(50, 300, 9) == [
        Cause(150, op="loss", range="train"),
        Cause(80, op="MulBackward", range="train"),
        Cause(20, "lost", range="train"),
    ]


@needs_public_traces
@pytest.mark.parametrize(
    ("name", "op", "call"),
    [
        ("a100_alexnet", "aten::to", "cudaDeviceGetStreamPriorityRange"),
        ("nccl_rank0", None, None),
    ],
)
def test_in_a_real_trace_the_causes_add_up_to_the_idle_time(name, op, call):
    [process] = opprof.load(PUBLIC / f"{name}.json.gz").processes
    [gpu], run = device_activities(process), (process.start_ns, process.end_ns)
    causes = gpu.causes.between(*run, 1000)
    assert (causes[0].op, causes[0].call) == (op, call)
    assert sum(cause.idle_ns for cause in causes) == gpu.usage(*run).idle_ns

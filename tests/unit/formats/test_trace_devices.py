"""Waiting for a device, and devices other than NVIDIA's and AMD's."""

import pytest

from tests.support.helpers import assert_adds_up
from tests.support.traces import kernel, launch, op, span


def call(name, ts, dur, correlation=9, category="cuda_runtime", **more):
    return span(category, name, ts, dur, correlation=correlation, **more)


def test_a_thread_that_waits_for_a_busy_gpu_is_gpu_bound(load):
    events = [op("aten::mm", 0, 20), launch(1, 5), kernel(1, 15, 600)]
    profile = load([*events, op("aten::copy_", 30, 970), call("cudaStreamSynchronize", 35, 960)])
    copy = profile.ops["aten::copy_"]
    assert (copy.wait_ns, copy.other_ns, copy.self_ns) == (960_000, 10_000, 970_000)
    assert profile.ops["aten::mm"].wait_ns is None and profile.verdict.kind == "gpu"


@pytest.mark.parametrize(
    ("name", "direction", "waits"),
    [
        ("cudaDeviceSynchronize", None, True),
        ("cuCtxSynchronize_v2", None, True),
        ("hipEventSynchronize", None, True),
        ("hipMemcpyWithStream", "HtoD", True),
        ("cudaMemcpy", "HtoD", True),
        ("cudaMemcpy_ptds", None, True),
        ("cudaMemcpy", "DtoD", False),
        ("cudaMemcpyAsync", "DtoH", True),
        ("cudaMemcpyAsync", "HtoD", False),
        ("cuMemcpyHtoDAsync_v2", "HtoD", False),
        ("cudaFree", None, False),
        ("cudaFreeAsync", None, False),
        ("cudaStreamWaitEvent", None, False),
        ("urEventWait", None, True),
        ("synchronizeStream", None, True),
    ],
)
def test_which_calls_wait(load, name, direction, waits):
    copies = [kernel(9, 3, 1, f"Memcpy {direction}", "gpu_memcpy")] if direction else []
    profile = load([op("aten::copy_", 0, 10), call(name, 2, 5), *copies])
    assert profile.ops["aten::copy_"].wait_ns == (5_000 if waits else None)


@pytest.mark.parametrize(("kernel_us", "wait_ns"), [(1, None), (290, 200_000), (5000, 800_000)])
def test_a_free_waits_only_while_earlier_work_runs(load, kernel_us, wait_ns):
    events = [op("aten::mm", 0, 1000), launch(1, 5), kernel(1, 10, kernel_us)]
    events += [call("cudaFree", 100, 800, correlation=2), launch(3, 950), kernel(3, 6000, 10)]
    assert load(events).ops["aten::mm"].wait_ns == wait_ns


def test_waiting_outside_every_op_is_not_time_between_ops(load):
    events = [call("cudaEventSynchronize", 0, 5000, tid=99)]  # a watchdog, which gets no row
    for index, start in enumerate(range(0, 5000, 1000), 10):
        events += [call("cudaGraphLaunch", start, 20, index), kernel(index, start + 25, 900)]
        events.append(call("cudaDeviceSynchronize", start + 20, 930))
    profile = load(events)
    assert (profile.ops["device wait"].calls, profile.ops["device wait"].wait_ns) == (5, 4_650_000)
    assert profile.verdict.wall_time.share("between_ops") == pytest.approx(0.05)
    assert_adds_up(profile)


def test_a_wait_counts_once_and_in_the_innermost_op_with_a_row(load):
    events = [
        *(op("aten::item", 0, 20), op("aten::copy_", 1, 18), op("aten::item", 30, 5)),
        *(call("cudaStreamSynchronize", 2, 10), call("cudaStreamSynchronize", 13, 4)),
        call("cuStreamSynchronize", 3, 8, category="cuda_driver"),
        call("cudaDeviceSynchronize", 40, 50),
    ]
    outermost, nested = load(events), load(events, nested=True)
    wait = outermost.ops["aten::item"].phases["wait"]
    assert (wait.calls, wait.total_ns) == (1, 14_000)
    assert [nested.ops[name].wait_ns for name in ("aten::item", "aten::copy_")] == [None, 14_000]
    assert_adds_up(nested)


@pytest.mark.parametrize(
    "category", ["xpu_runtime", "xpu_driver", "privateuse1_runtime", "privateuse1_driver"]
)
def test_other_devices_work_goes_to_its_op(load, category):
    profile = load([op("aten::addmm", 0, 99), launch(4, 10, category=category), kernel(4, 40, 50)])
    assert profile.ops["aten::addmm"].gpu_ns == 50_000 and not profile.warnings


def test_mtia_has_kernels_copies_and_waits_in_one_category(load):
    def on_device(name, ts, dur, **args):
        return span("mtia_ccp_events", name, ts, dur, 17, 4, stream=1, **args)

    profile = load(
        [
            op("aten::mm", 0, 100),
            call("runFunction", 10, 20, 1, "mtia_runtime", device=17),
            call("synchronize", 50, 1, 2, "mtia_runtime", pid=17, device=17),
            on_device("pe_exe", 40, 500, correlation=1),
            on_device("dma_request", 600, 8, direction="DEVICE_TO_HOST", size=16),
            on_device("event_wait", 700, 900),
        ]
    )
    [process] = profile.processes
    assert (profile.ops["aten::mm"].gpu_ns, profile.gpu.total_ns) == (500_000, 508_000)
    assert process.gpu.events["bytes"][1] == 16 and process.gpu.works[1].direction == "DtoH"


def test_each_device_keeps_its_hardware_counters(load):
    samples = [
        {"ph": "C", "name": "SM", "pid": f"GPU {gpu} Counters", "ts": ts, "args": {"%": value}}
        for ts in (1, 2)
        for gpu, value in enumerate((90, 5))
    ]
    counters = load([op("a", 0, 9), *samples]).processes[0].counters
    assert {each.device: each.values.tolist() for each in counters} == {0: [90, 90], 1: [5, 5]}


def test_categories_that_are_not_read_are_named(load):
    unknown = [span("npu_task", "k", ts, 1) for ts in (1, 2)]
    begun = {"ph": "B", "cat": "dma", "name": "k", "ts": 1}
    redundant = [span(each, "k", 1, 1) for each in ("python_function", "gpu_user_annotation")]
    [warning] = load([op("a", 0, 9), *unknown, begun, *redundant]).warnings
    assert ': 2 of "npu_task", 1 of "dma". ' in warning

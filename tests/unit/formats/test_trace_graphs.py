"""Graphs, collectives, and kernels that no op launched."""

import pytest

import opprof
from tests.support import traces
from tests.support.helpers import assert_adds_up, calls
from tests.support.traces import annotation, collective, kernel, launch, op, span


def graph_launch(correlation, ts, dur=5, name="cudaGraphLaunch", category="cuda_runtime"):
    return span(category, name, ts, dur, correlation=correlation)


@pytest.mark.parametrize("name", ["cudaGraphLaunch", "hipGraphLaunch", "cudaGraphLaunch_ptsz"])
def test_a_replay_outside_ops_has_a_row_with_its_kernels(load, name):
    events = [
        *(op("aten::copy_", 0, 5), annotation("decode", 9, 20), op("aten::argmax", 50, 5)),
        *(graph_launch(1, 10, name=name), graph_launch(1, 11, 2, "cuGraphLaunch", "cuda_driver")),
        *(kernel(1, 20, 7, "gemm"), kernel(1, 27, 3, "softmax")),
        *(op("CompiledFunction", 60, 10), graph_launch(2, 61, name=name), kernel(2, 70, 4)),
    ]
    profile = load(events)
    replay = profile.ops["graph replay"]
    assert (replay.calls, replay.total_ns, replay.gpu_ns) == (1, 5_000, 10_000)
    assert (profile.ops["CompiledFunction"].gpu_ns, profile.gpu.unattributed_ns) == (4_000, 0)
    assert [(row.work.name, row.ranges) for row in profile.kernels if row.op == replay.op] == [
        *(("gemm", ("decode",)), ("softmax", ("decode",)))
    ]
    assert calls(profile)["aten::argmax"] == 1
    assert_adds_up(profile)


def test_a_kernel_that_an_extension_launches_outside_ops_has_a_row(load):
    events = [op("aten::mm", 0, 5), annotation("Optimizer.step#Fused", 9, 9), launch(1, 10)]
    profile = load([*events, kernel(1, 20, 7), kernel(2, 30, 1)])
    [row] = [each for each in profile.rows("range") if each.name == "kernel launch"]
    assert (row.group, row.calls, row.gpu_ns) == ("Optimizer.step#Fused", 1, 7_000)
    assert profile.gpu.unattributed_ns == 1_000


@pytest.mark.parametrize(
    ("written", "given", "returned", "name", "bus_bytes"),
    [
        ("allreduce", 1000, 1000, "all_reduce", 3000),
        ("allreduce_coalesced", 1000, 1000, "all_reduce", 3000),
        ("_allgather_base", 250, 1000, "all_gather", 1500),
        ("_reduce_scatter_base", 1000, 250, "reduce_scatter", 1500),
        ("all_to_allv", 1000, 1000, "all_to_all", 1500),
        ("broadcast", 1000, 1000, "broadcast", 2000),
        ("reduce", 1000, 1000, "reduce", 2000),
        ("send", 1000, 1000, "send", 2000),
    ],
)
def test_each_collective_among_four_ranks(load, written, given, returned, name, bus_bytes):
    [row] = load([collective(1, 5, 10, written, given, returned, 4, "BFloat16")]).collectives
    assert (row.name, row.ranks, row.calls, row.bytes, row.total_ns) == (name, 4, 1, 2000, 10_000)
    assert row.bus_bytes_per_second == pytest.approx(bus_bytes / 10e-6)


def test_the_steps_of_one_process_add_up_and_a_window_subtracts(tmp_path):
    paths = [
        traces.write(tmp_path / str(count), [collective(n, 50 * n, 10) for n in range(1, count)])
        for count in (2, 4)
    ]
    [both] = opprof.load(*paths).collectives
    assert (both.calls, both.bytes, both.bus_bytes_per_second) == (4, 16_000, 4e8)
    earlier, later = (opprof.load(path).processes[0] for path in paths)
    [window] = opprof.Profile((later.since(earlier),)).collectives
    assert (window.calls, window.bytes) == (2, 8000)


def test_what_a_trace_does_not_say_is_not_made_up(load):
    events = [
        *(annotation("nccl:_all_gather_base", 0, 5), launch(1, 1), kernel(1, 9, 4, "ncclKernel")),
        collective(2, 20, 3, dtype="NewType"),
        kernel(4, 50, 5, "ncclDevKernel_AllReduce"),
        collective(3, 30, 2, "broadcast", ranks=1),
        annotation("gloo:barrier", 40, 1),
    ]
    assert [
        (row.name, row.ranks, row.bytes, row.bus_bytes_per_second)
        for row in load(events).collectives
    ] == [
        ("(unknown)", None, None, None),
        ("all_gather", None, None, None),
        ("all_reduce", None, None, None),
        ("broadcast", 1, 4000, None),
        ("barrier", None, None, None),
    ]

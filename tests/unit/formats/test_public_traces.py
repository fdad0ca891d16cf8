"""Traces that others recorded on real GPUs, against totals that were computed without opprof."""

import gzip
import json

import pytest

import opprof
from opprof.model.gpu import GRAPH_REPLAY, KERNEL_LAUNCH, UNKNOWN
from tests.support.helpers import assert_adds_up
from tests.support.traces import PUBLIC, PUBLIC_NAMES, needs_public_traces, ns

pytestmark = needs_public_traces


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_totals_equal_the_expected_ones(name, snapshot):
    expected = json.loads((PUBLIC / "expected.json").read_text())[f"{name}.json.gz"]
    profile = opprof.load(PUBLIC / f"{name}.json.gz", nested=True)
    listed_as_ops = 24 if name == "v100_resnet50_2021" else 0
    ops = [op for op in profile.ops.values() if op.framework == "torch"]
    assert sum(op.calls for op in ops) + listed_as_ops == expected["cpu_op_count"]
    assert not listed_as_ops or sum(each.calls for each in profile.ranges.values()) == listed_as_ops
    assert profile.processes[0].rank == expected["rank"]
    assert_adds_up(profile)

    for kind in ("kernel", "memcpy", "memset"):
        found = getattr(profile.gpu, f"{kind}s", None)
        sums = (found.calls, found.total_ns) if found else (0, 0)
        assert sums == (expected[f"{kind}_count"], ns(expected[f"{kind}_us"]))
    streams = [
        list(stream) for each in profile.processes if each.gpu for stream in each.gpu.streams
    ]
    assert streams == expected["streams"]
    top = sorted((op for op in ops if op.gpu_ns), key=lambda op: -op.gpu_ns)[:3]
    by_time = expected["by_time"]
    assert [(op.name, op.gpu_ns) for op in top] == [(op, ns(us)) for op, us in by_time["top_ops"]]
    unattributed = [row for row in profile.kernels if row.op in (None, GRAPH_REPLAY, KERNEL_LAUNCH)]
    assert sum(row.totals.whole.calls for row in unattributed) == by_time["unattributed_count"]
    assert sum(row.gpu_ns for row in unattributed) == ns(by_time["unattributed_us"])
    assert bool(profile.warnings) == (name == "a100_range_counters")

    profile.save(snapshot)
    assert opprof.load(snapshot) == profile


def test_nearly_all_work_whose_launch_is_in_the_trace_has_a_row():
    gpu = opprof.load(PUBLIC / "a100_cuda_graphs.json.gz").processes[0].gpu
    launched = gpu.events[gpu.events["launch_ns"] != UNKNOWN]
    has_no_op = [gpu.origins[index].op is None for index in launched["origin"]]
    assert launched["duration_ns"][has_no_op].sum() < 0.05 * launched["duration_ns"].sum()


def test_collectives_equal_the_arithmetic_over_the_json():
    path = PUBLIC / "a100_nccl_ns.json.gz"
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    kernels = [each for each in events if each.get("cat") == "kernel"]
    rows = {row.name: row for row in opprof.load(path).collectives}
    assert set(rows) == {"all_reduce", "broadcast"}
    for name, row in rows.items():
        own = [
            each for each in kernels if each["args"].get("Collective name") == name.replace("_", "")
        ]
        element_bytes = {"Float": 4, "Long": 8}
        size = sum(
            each["args"]["In msg nelems"] * element_bytes[each["args"]["dtype"]] for each in own
        )
        seconds = sum(each["dur"] for each in own) / 1e6
        assert (row.calls, row.ranks, row.bytes) == (len(own), 2, size)
        # Between two ranks, an all-reduce's factor 2(n-1)/n is 1, like a broadcast's.
        assert row.bus_bytes_per_second == pytest.approx(size / seconds, rel=1e-9)


def test_two_ranks_merge():
    profile = opprof.load(PUBLIC / "nccl_rank0.json.gz", PUBLIC / "nccl_rank1.json.gz")
    assert [process.rank for process in profile.processes] == [0, 1]
    assert (profile.gpu.kernels.calls, profile.gpu.streams) == (1154 + 1104, 10)
    attributed_ns = sum(op.gpu_ns for op in profile.ops.values())
    assert attributed_ns + profile.gpu.unattributed_ns == profile.gpu.total_ns

"""Traces that others recorded on real GPUs, against totals that were computed without opprof."""

import json

import pytest

import opprof
from tests.formats.traces import PUBLIC, needs_public_traces
from tests.helpers import assert_adds_up

pytestmark = needs_public_traces

NAMES = (
    *("a100_alexnet", "a100_cuda_graphs", "a100_event_sync_streams", "a100_nccl_ns"),
    *("a100_range_counters", "a100_triton_driver_launch", "mi250_rocm", "nccl_rank0", "nccl_rank1"),
    "v100_resnet50_2021",
)


def ns(microseconds):
    return round(microseconds * 1000)


@pytest.mark.parametrize("name", NAMES)
def test_totals_equal_the_expected_ones(name, snapshot):
    expected = json.loads((PUBLIC / "expected.json").read_text())[f"{name}.json.gz"]
    profile = opprof.load(PUBLIC / f"{name}.json.gz", nested=True)
    listed_as_ops = 24 if name == "v100_resnet50_2021" else 0
    assert sum(op.calls for op in profile.ops.values()) + listed_as_ops == expected["cpu_op_count"]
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
    top = sorted((op for op in profile.ops.values() if op.gpu_ns), key=lambda op: -op.gpu_ns)[:3]
    by_time = expected["by_time"]
    assert [(op.name, op.gpu_ns) for op in top] == [(op, ns(us)) for op, us in by_time["top_ops"]]
    unattributed = [row for row in profile.kernels if row.op is None]
    assert sum(row.totals.whole.calls for row in unattributed) == by_time["unattributed_count"]
    assert sum(row.gpu_ns for row in unattributed) == ns(by_time["unattributed_us"])
    assert bool(profile.warnings) == (name == "a100_range_counters")

    profile.save(snapshot)
    assert opprof.load(snapshot) == profile


def test_two_ranks_merge():
    profile = opprof.load(PUBLIC / "nccl_rank0.json.gz", PUBLIC / "nccl_rank1.json.gz")
    assert [process.rank for process in profile.processes] == [0, 1]
    assert (profile.gpu.kernels.calls, profile.gpu.streams) == (1154 + 1104, 10)
    attributed_ns = sum(op.gpu_ns for op in profile.ops.values())
    assert attributed_ns + profile.gpu.unattributed_ns == profile.gpu.total_ns

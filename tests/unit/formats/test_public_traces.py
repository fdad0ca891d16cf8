"""Traces that others recorded on real GPUs, against totals that were computed without opprof."""

import gzip
import json
from collections import Counter

import pytest

import opprof
from opprof.model.gpu import CALL_ROWS, UNKNOWN
from tests.support import traces
from tests.support.helpers import assert_adds_up
from tests.support.trace_oracle import assert_has_the_gpu_work, expected_totals
from tests.support.traces import PUBLIC, PUBLIC_NAMES, needs_public_traces


def assert_totals_equal_the_oracles(path):
    expected, profile = expected_totals(path), opprof.load(path, nested=True)
    ops = [op for op in profile.ops.values() if op.framework == "torch"]
    op_calls = sum(op.calls for op in ops)
    if path.name.startswith("v100"):  # a trace of 2021 lists its ranges as ops
        op_calls += sum(each.calls for each in profile.ranges.values())
    assert (op_calls, profile.processes[0].rank) == (expected.op_calls, expected.rank)
    assert_adds_up(profile)
    assert_has_the_gpu_work(profile, expected)
    gpu_ns = Counter()
    for row in profile.kernels:
        is_in_an_op = row.op not in (None, *CALL_ROWS)
        gpu_ns[row.op.name if is_in_an_op else None] += row.gpu_ns
    assert gpu_ns == expected.gpu_ns
    assert all((op.gpu_ns or 0) == expected.gpu_ns[op.name] for op in ops)
    return profile


def test_a_made_up_traces_totals_equal_the_oracles(tmp_path):
    document = traces.document([*traces.step(1000), *traces.step(2000, gemm_us=41.5)])
    (path := tmp_path / "trace.json.gz").write_bytes(gzip.compress(json.dumps(document).encode()))
    assert assert_totals_equal_the_oracles(path).ops["aten::addmm"].gpu_ns == 71_500


@needs_public_traces
@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_totals_equal_the_oracles(name, snapshot):
    profile = assert_totals_equal_the_oracles(PUBLIC / f"{name}.json.gz")
    assert bool(profile.warnings) == (name == "a100_range_counters")
    profile.save(snapshot)
    assert opprof.load(snapshot) == profile


@needs_public_traces
def test_nearly_all_work_whose_launch_is_in_the_trace_has_a_row():
    gpu = opprof.load(PUBLIC / "a100_cuda_graphs.json.gz").processes[0].gpu
    launched = gpu.events[gpu.events["launch_ns"] != UNKNOWN]
    has_no_op = [gpu.origins[index].op is None for index in launched["origin"]]
    assert launched["duration_ns"][has_no_op].sum() < 0.05 * launched["duration_ns"].sum()


@needs_public_traces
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


@needs_public_traces
def test_two_ranks_merge():
    profile = opprof.load(PUBLIC / "nccl_rank0.json.gz", PUBLIC / "nccl_rank1.json.gz")
    assert [process.rank for process in profile.processes] == [0, 1]
    assert (profile.gpu.kernels.calls, profile.gpu.streams) == (1154 + 1104, 10)
    attributed_ns = sum(op.gpu_ns for op in profile.ops.values())
    assert attributed_ns + profile.gpu.unattributed_ns == profile.gpu.total_ns

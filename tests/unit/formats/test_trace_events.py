"""What becomes of each kind of event, and of each quirk that real traces have."""

import json
import random

import numpy as np
import pytest

import opprof
from opprof.model.gpu import HOST, UNKNOWN
from tests.support import traces
from tests.support.helpers import assert_adds_up, calls
from tests.support.traces import annotation, kernel, launch, memory, op, span, step


def gpu_ns(profile):
    return {name: each.gpu_ns for name, each in profile.ops.items() if each.gpu_ns}


def test_inner_ops_have_rows_only_when_nested(load):
    outermost, nested = load(step()), load(step(), nested=True)
    assert calls(outermost) == {"aten::to": 1, "aten::linear": 1}
    assert gpu_ns(outermost) == {"aten::to": 4_000, "aten::linear": 30_000}
    assert gpu_ns(nested) == {"aten::to": 4_000, "aten::addmm": 30_000}
    assert [each.ops["aten::linear"].self_ns for each in (outermost, nested)] == [20_500, 10_250]
    assert nested.ops["aten::addmm"].gpu_ratio == 30 / 35 and nested.gpu.unattributed_ns == 1_000
    assert {row.group for row in nested.rows("range")} == {"step é"}
    assert_adds_up(nested)


def test_no_phase_is_made_up(load):
    linear = load(step()).ops["aten::linear"]
    assert list(linear.phases) == ["other"] and linear.compute_ns is None


@pytest.mark.parametrize("has_scope", [True, False])
def test_a_backward_node_has_one_row_with_the_flops_of_its_ops(load, has_scope):
    scope = op("autograd::engine::evaluate_function: MmBackward0", 0, 12)
    product = op("aten::mm", 2, 5, **{"Input Dims": [[2, 3], [3, 4]]})
    events = [*[scope] * has_scope, op("MmBackward0", 1, 10), product, op("aten::t", 3, 1)]
    (row,) = load(events).rows()
    assert (row.name, row.calls, row.flops) == ("MmBackward0", 1, 48)
    assert row.self_ns == (12_000 if has_scope else 10_000)
    assert len(load(events, nested=True).rows()) == len(events)


@pytest.mark.parametrize(
    "sizes", [None, [], [[2, 3]], [[], []], [[2, "3"], [3, 4]], [[2**80]] * 2, 7]
)
def test_odd_shapes_give_no_flops(load, sizes):
    (row,) = load([op("aten::mm", 0, 5, **{"Input Dims": sizes})]).rows()
    assert row.calls == 1 and row.flops is None


def test_a_range_changes_no_total_and_labels_gpu_work_even_within_an_op(load):
    plain, marked = load(step()[1:]), load([*step(), annotation("inner", 1023, 5)])
    assert plain.ops == marked.ops and plain.gpu == marked.gpu
    assert marked.kernels[0].ranges == ("inner",)


def test_the_timeline_has_depths(load):
    timeline = load(step(), nested=True).processes[0].timeline
    depths = [
        (timeline.labels[each["label"]].name, each["depth"]) for each in np.sort(timeline.events)
    ]
    assert depths[3:] == [
        ("aten::linear", 0),
        ("aten::addmm", 1),
        ("cudaLaunchKernel", 2),
        ("cudaLaunchKernel", 0),
    ]


def test_the_order_of_events_changes_nothing(load):
    events = [event for start in range(1000, 2000, 100) for event in step(start)]
    expected = load(events, nested=True)
    random.Random(0).shuffle(events)
    shuffled = load(events, nested=True)
    assert (shuffled.ops, shuffled.kernels) == (expected.ops, expected.kernels)
    slices = shuffled.processes[0].slices.ops
    assert {name.name: sum(each.self_ns) for name, each in slices.items()} == {
        name: each.self_ns for name, each in expected.ops.items()
    }


@pytest.mark.parametrize(
    ("ts", "facts"),
    [("1711964646000001.123", {}), ("1.123", {"baseTimeNanoseconds": 1711964646000000000})],
)
def test_unix_time_keeps_its_nanoseconds(tmp_path, ts, facts):
    text = json.dumps(traces.document([op("a", "TS", 0.001)], displayTimeUnit="ms", **facts))
    (tmp_path / "trace").write_text(text.replace('"TS"', ts))
    [process] = opprof.load(tmp_path / "trace").processes
    assert process.start_ns + process.wall_offset_ns == 1711964646000001123
    assert process.end_ns - process.start_ns == 1


def test_the_layout_of_2021(load):
    old = {"pid": 5555, "tid": "5555"}
    profile = load(
        [
            span("Operator", "ProfilerStep#5", 0, 100, **old),
            span("Operator", "Optimizer.step#SGD.step", 1, 50, **old),
            span("Operator", "aten::add_", 2, 10, **old),
            launch(9, 3, category="Runtime", pid=5555, tid=5555),
            span("Kernel", "add", 20, 0, 0, "stream 7", correlation=9),
            span("Memcpy", "Memcpy DtoH", 30, 2, 0, "stream 7", correlation=9),
            span("Memset", "Memset", 40, 3, 0, "stream 7", correlation=9),
            span("Trace", "PyTorch Profiler (0)", 0, 999, "Traces", "PyTorch Profiler"),
        ]
    )
    assert list(profile.ranges) == ["ProfilerStep#5", "Optimizer.step#SGD.step"]
    assert gpu_ns(profile) == {"aten::add_": 5_000} and profile.gpu.kernels.calls == 1
    [process] = profile.processes
    assert (process.threads, process.gpu.streams) == ((5555,), [(0, 7)])
    assert profile.duration_ns == 100_000 and not profile.warnings


def test_annotations_and_waits_on_the_gpu_are_not_work(load):
    others = [
        kernel(1002, 1029, 50, category=each) for each in ("gpu_user_annotation", "cuda_sync")
    ]
    assert load(step() + others).gpu == load(step()).gpu


def test_the_launching_thread_decides_and_not_the_external_id(load):
    events = [
        op("aten::main", 0, 50, **{"External id": 1}),
        op("aten::worker", 0, 50, tid=-549452224, **{"External id": 2}),
        launch(1, 10, category="cuda_driver", tid=-549452224),
        kernel(1, 60, 5, **{"External id": 1}),
    ]
    profile = load(events)
    assert gpu_ns(profile) == {"aten::worker": 5_000}
    assert profile.processes[0].threads == (41, -549452224)


def test_a_graph_shares_one_launch_and_some_work_has_none(load):
    nodes = [kernel(1, 20 + n, 1) for n in range(20)]
    profile = load([op("replay", 0, 10), launch(1, 1), *nodes, kernel(2, 50, 7)])
    assert gpu_ns(profile) == {"replay": 20_000} and profile.gpu.unattributed_ns == 7_000
    assert profile.processes[0].gpu.events["launch_ns"].tolist() == [1_000] * 20 + [UNKNOWN]


def test_whole_microseconds_leave_ties_to_the_external_id(load):
    def numbered(number, *arguments):
        return op(*arguments, **{"External id": number})

    events = [
        numbered(3, "aten::inner", 10, 5),
        numbered(2, "aten::outer", 10, 5),
        numbered(1, "aten::before", 10, 0),
        numbered(4, "aten::within", 10, 0),
        *(launch(1, 11), kernel(1, 20, 1)),
    ]
    assert set(load(events).ops) == {"aten::before", "aten::outer"}
    assert gpu_ns(load(events, nested=True)) == {"aten::inner": 1_000}


def test_rocm_gives_a_copys_size_with_its_launch(load):
    call = span(
        "cuda_runtime", "hipMemcpyWithStream", 1, 5, correlation=1, stream="0x0", size="2560"
    )
    copy = kernel(1, 2, 3, "Memcpy HtoD (Host -> Device)", "gpu_memcpy", device=2, stream=0)
    gpu = load([op("aten::copy_", 0, 9), call, copy]).processes[0].gpu
    assert gpu.events[["bytes", "source", "destination"]].tolist() == [(2560, HOST, 2)]
    assert gpu.streams == [(2, 0)] and gpu.works[0].direction == "HtoD"


def test_a_copy_between_devices_and_a_kernels_size(load):
    ends = {"fromDevice": 1, "inDevice": 1, "toDevice": 3, "stream": 9}
    events = (
        load([*step(), span("gpu_memcpy", "Memcpy PtoP", 1200, 1, 1, 9, **ends)])
        .processes[0]
        .gpu.events
    )
    assert events[["device", "source", "destination", "bytes"]][-1].tolist() == (1, 1, 3, UNKNOWN)
    assert (events["grid"][1].tolist(), events["block"][1].tolist()) == ([8, 4, 1], [128, 1, 1])


def test_kernels_are_demangled_however_long(load):
    names = ["_Z4gemmIfEvPT_", f"_Z1100{'k' * 1100}v", "_Znot a symbol"]
    works = load([kernel(0, 1, 1, name) for name in names]).processes[0].gpu.works
    assert [work.name for work in works] == [
        "void gemm<float>(float*)",
        "k" * 1100 + "()",
        names[2],
    ]


def test_gpu_tracing_that_yields_nothing_says_so(load):
    metrics = span("cuda_profiler_range", "gemm", 5, 9, 0, 0, **{"flops.sum": 7})
    profile = load([op("aten::mm", 0, 9), launch(1, 1), metrics])
    assert profile.gpu is None and profile.ops["aten::mm"].gpu_ns is None
    assert "GPU time is unknown" in profile.warnings[0] and "not measured" in profile.warnings[1]
    [counter] = profile.processes[0].counters
    assert (counter.name, counter.device, counter.values.tolist()) == ("flops.sum", 0, [7])


def test_memory_and_other_counters(load):
    on_gpu = {"Device Type": 1, "Device Id": 2, "Total Reserved": 64}
    events = [
        op("a", 0, 9),
        memory(2, on_gpu | {"Total Allocated": 8}),
        memory(1, on_gpu | {"Total Allocated": 24}),
        *(memory(ts, {"Device Type": 0, "Bytes": size}) for ts, size in ((1, 5), (2, -3))),
        {"ph": "C", "name": "power", "pid": 0, "ts": 3, "args": {"W": 70.5}},
    ]
    counters = load(events).processes[0].counters
    assert {(each.name, each.device): each.values.tolist() for each in counters} == {
        ("Allocated", 2): [24, 8],
        ("Reserved", 2): [64, 64],
        ("Allocated since the start", None): [5, 2],
        ("power", None): [70.5],
    }


def test_facts_and_names(load):
    def named(what, name):
        return {"ph": "M", "name": what, "pid": 41, "tid": 41, "args": {"name": name}}

    events = [*step(), named("process_name", "python3"), named("thread_name", "thread 41 (main)")]
    devices = [{"id": 0, "name": "A100"}]
    [process] = load(
        events, host_name="n1", distributedInfo={"rank": 3}, deviceProperties=devices
    ).processes
    assert (process.pid, process.host, process.rank, process.command) == (41, "n1", 3, ("python3",))
    assert (process.thread_names, process.device_names) == ({0: "main"}, {0: "A100"})


def test_each_pid_is_a_process_with_the_work_that_it_launched(load):
    other = [op("aten::other", 0, 9, pid=7), launch(5, 1, pid=7), kernel(5, 9, 2)]
    profile = load(step() + other)
    assert [len(each.gpu.events) for each in profile.processes] == [3, 1]
    assert gpu_ns(profile)["aten::other"] == 2_000

    merged = load([*step(), *other, launch(5, 1025)])
    assert "aten::other" not in gpu_ns(merged) and "same ids" in merged.warnings[0]


def test_what_is_left_out_or_unfinished_is_counted(load):
    start = 5_000_000
    bad = [op("a", 1, -1), op("a", None, 1), op(7, 1, 1), op("a", 1e300, 1), op("a", 0, 1e15), 5]
    profile = load(
        [*step(start), *bad, kernel(1, 0, 0), annotation("open", start, 1, finished=False)]
    )
    assert calls(profile) == calls(load(step())) and profile.gpu == load(step()).gpu
    assert [each[7:30] for each in profile.warnings] == [
        "Left out 6 events with ",
        "1 call had not ended wh",
        "Left out 1 GPU event th",
    ]


def test_names_past_the_limit_share_a_row_and_ranges_crowd_out_no_op(load, monkeypatch):
    monkeypatch.setattr("opprof.formats.traces.events.MAX_NAMES", 2)
    ranges = [annotation(f"range {n}", 10 * n, 5) for n in range(5)]
    profile = load([*ranges, *(op(name, 10 * n, 5) for n, name in enumerate("abcdab"))])
    assert calls(profile) == {"a": 2, "b": 2, "(other ops)": 2}
    assert profile.ranges["(other ranges)"].calls == 3
    assert '"(other ops)" has the other 2 calls' in profile.warnings[1]


def test_a_wild_stream_or_size_still_fits_a_snapshot(load, snapshot):
    profile = load([op("a", 1, 1), kernel(1, 5, 1, stream=2**63 - 1, bytes=2**63 - 1)])
    profile.save(snapshot)
    assert opprof.load(snapshot).gpu == profile.gpu


def test_too_many_threads_are_refused(load, monkeypatch):
    monkeypatch.setattr("opprof.formats.traces.events._MAX_THREADS", 2)
    with pytest.raises(opprof.OpprofError, match="has over 2 threads"):
        load([op("a", 1, 1, tid=tid) for tid in range(3)])


def test_no_value_in_any_place_gets_past_as_a_crash(load, tmp_path):
    generator = random.Random(0)
    values = [
        None,
        True,
        -1,
        2**70,
        0.5,
        float("nan"),
        "",
        "x",
        "\ud800",
        [],
        [1, 2, {}],
        {"a": []},
    ]
    for _ in range(150):
        events = [*step(), memory(1, {"Device Type": 1, "Device Id": 0, "Total Allocated": 1})]
        facts = {"distributedInfo": {"rank": 0}, "host_name": "a", "baseTimeNanoseconds": 1}
        facts["deviceProperties"] = [{"id": 0, "name": "A100"}]
        places = [
            *events,
            *(each["args"] for each in events),
            facts,
            facts["distributedInfo"],
            *facts["deviceProperties"],
        ]
        for place in generator.sample(places, 4):
            place[generator.choice(list(place) or ["size"])] = generator.choice(values)
        profile = load(events, **facts)
        profile.save(tmp_path / "saved")
        assert opprof.load(tmp_path / "saved") == profile

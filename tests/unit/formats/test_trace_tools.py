"""The traces of other tools than torch.profiler, in the cases that need a GPU or exact times."""

import contextlib
import cProfile
import gzip
import json
import random
import sqlite3
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import opprof
from opprof.cli import main
from opprof.formats.export.chrome import as_chrome
from opprof.model.arrays import rows
from opprof.model.timeline import Missing
from tests.support import builders, traces
from tests.support.exports import op_figures
from tests.support.helpers import calls
from tests.support.traces import (
    legacy_event,
    onnx_node,
    onnx_run,
    paddle_document,
    paddle_event,
    paddle_step,
    span,
)


@pytest.fixture
def load(tmp_path):
    def load(content, nested=False):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / "file").write_bytes(text.encode() if isinstance(text, str) else text)
        return opprof.load(tmp_path / "file", nested=nested)

    return load


def phases_ns(op):
    return {phase: timing.total_ns for phase, timing in op.phases.items()}


def codes(profile):
    return [warning.code for warning in profile.coded_warnings]


def exported(profile):
    return b"".join(as_chrome(profile))


def test_paddles_phases_gpu_work_layers_and_step_parts(load):
    profile = load(paddle_document([*paddle_step(0), *paddle_step(100)]))
    assert calls(profile) == {"matmul": 2, "memcpy_d2h": 2, "conv2d_transpose_grad": 2}
    # By "ts" alone, the op would end before its kernel launch does.
    matmul = {"infershape": 5_000, "compute": 33_800, "other": 1_300}
    assert phases_ns(profile.ops["matmul"]) == matmul
    assert phases_ns(profile.ops["memcpy_d2h"]) == {"compute": 4000, "wait": 32_000, "other": 4000}
    assert {key.work[:]: key.origin.op_name.name for key in profile.processes[0].gpu.totals} == {
        ("gemm", "kernel", ""): "matmul",
        ("Memcpy DtoH", "memcpy", "DtoH"): "memcpy_d2h",
    }
    assert profile.ops["matmul"].gpu_ns == 60_000
    assert profile.layers["Linear"].forward_ns == 40_100
    parts_ns = profile.processes[0].steps.parts_ns
    assert parts_ns == {"input": 10_000, "forward": 88_200, "backward": 40_000, "optimizer": 20_000}
    assert not profile.warnings


def test_a_paddle_trace_without_calls_of_step_has_the_steps_that_a_recording_finds(load):
    events = [each for start in (0, 100, 200) for each in paddle_step(start)[1:]]
    whole = paddle_event("ProfileStep", "ProfileStep#0", 0, 300, "Python")
    steps = load(paddle_document([whole, *events])).steps
    assert (steps.kind, steps.count) == ("training", 3)
    assert load(paddle_document([whole, events[3]])).steps is None


def test_paddles_layers_of_one_class_are_told_apart_by_their_callers(load):
    layers = [("Net", 0, 50), ("Head", 1, 10), ("Linear", 2, 8), ("Linear", 20, 8)]
    events = [paddle_event("Forward", *each, "Python") for each in layers]
    events += [paddle_event("Operator", "add dygraph", *each) for each in ((3, 1), (21, 2))]
    layers = load(paddle_document(events)).rows("layer")
    assert {row.group: row.total_ns for row in layers} == {"Head.Linear": 1000, "Linear": 2000}


def test_paddles_inner_ops_give_their_phases_to_the_outer_one_unless_nested(load):
    document = paddle_document(
        [
            paddle_event("Operator", "while_instruction", 0, 100),
            paddle_event("Operator", "pd_op.outer", 1, 50),
            paddle_event("StaticKernelLaunch", "outer kernel launch", 2, 40),
            paddle_event("Operator", "inner dygraph", 10, 20),
            paddle_event("OperatorInner", "inner infer_meta", 11, 5),
            paddle_event("PythonUserDefined", "compute", 44, 2, "Python"),
        ]
    )
    flat, nested = load(document), load(document, nested=True)
    assert calls(flat) == {"outer": 1} and flat.ranges.keys() == {"while", "compute"}
    assert phases_ns(flat.ops["outer"]) == {"infershape": 5000, "compute": 35_000, "other": 10_000}
    assert phases_ns(nested.ops["outer"]) == {"compute": 20_000, "other": 10_000}
    assert phases_ns(nested.ops["inner"]) == {"infershape": 5000, "other": 15_000}


@pytest.mark.parametrize("seconds", [0, 3, 8, 100])
def test_starts_that_paddle_has_rounded_change_no_count_and_no_sum(load, seconds):
    """Late in a run neither of an event's two starts is finer than a microsecond."""
    chance, now_ns, events, sums_ns = random.Random(0), seconds * 10**9, [], Counter()

    def add(category, name, *inner):
        nonlocal now_ns
        start_ns = now_ns = now_ns + chance.randrange(50, 300)
        events.append(event := {})
        now_ns += 0 if inner else chance.randrange(300, 3000)
        for each in inner:
            add(*each)
        now_ns += chance.randrange(50, 300)
        sums_ns[name] += now_ns - start_ns
        event |= paddle_event(category, name, start_ns / 1000, (now_ns - start_ns) / 1000)
        event["args"]["start_time"] = f"{np.float32(start_ns / 1000):.3f} us"

    phases = ("OperatorInner", "infer_shape"), ("OperatorInner", "compute")
    for _ in range(300):
        add("Operator", "hash dygraph", ("Operator", "hash", *phases, *phases))
    first = paddle_event("ProfileStep", "ProfileStep#0", 0, now_ns / 1000, "Python")
    op = load(paddle_document([first, *events])).ops["hash"]
    assert (op.calls, op.total_ns) == (300, sums_ns["hash dygraph"])
    assert (op.infershape_ns, op.compute_ns) == (sums_ns["infer_shape"], sums_ns["compute"])


def test_names_that_paddle_leaves_unescaped(load):
    text = json.dumps(paddle_document([paddle_event("PythonUserDefined", "NAME", 0, 1)]))
    text = text.replace(
        '"cat": "PythonUserDefined", "name": "NAME', '"cat": "PythonOp", "name": "@'
    )
    assert list(load(text.replace("@", r'a "b" C:\dir [1]')).ranges) == [r'a "b" C:\dir [1]']


def test_threads_that_work_at_once_do_not_fill_the_time_in_which_none_works(load):
    events = [
        paddle_event(category, name, start, 300, tid=tid)
        for start in range(0, 10_000, 1000)
        for tid in range(42, 46)
        for category, name in (("Operator", "pd_op.add"), ("StaticKernelLaunch", "kernel launch"))
    ]
    verdict = load(paddle_document(events)).verdict
    assert verdict.kind == "unknown" and verdict.causes["compute"] == pytest.approx(3000 / 9300)


def test_onnx_runtimes_gpu_work_subgraphs_and_start_up(load):
    profile = load([span("Session", "session_initialization", 5, 700), *onnx_run()])
    assert {name: phases_ns(op) for name, op in profile.ops.items() if op.self_ns} == {
        "Gemm": {"compute": 10_000},
        "Sin": {"compute": 5_000},
    }
    assert profile.ops["Gemm"].gpu_ns == 43_000 and profile.ops["If"].total_ns == 5_000
    gpu = profile.processes[0].gpu
    assert [each.kind for each in gpu.works] == ["memcpy", "kernel"]
    assert gpu.events["launch_ns"].tolist() == [-1, -1], "the file does not say when"
    assert profile.verdict.startup_ns == 700_000 and not profile.warnings


def test_runs_on_several_threads_are_all_steps(load):
    events = [onnx_node("a", "Sin", 10 * tid, 80, tid=tid) for tid in (42, 43, 44)]
    events += [span("Session", "model_run", 10 * tid, 90, tid=tid) for tid in (42, 43, 44)]
    profile = load(events)
    assert (profile.steps.kind, profile.steps.count) == ("model", 3)


@pytest.mark.parametrize(("gap_us", "code"), [(6, "profiler-overhead"), (500, "overhead-bound")])
def test_overhead_is_the_verdict_only_beyond_what_the_profiler_adds(load, gap_us, code):
    nodes = [onnx_node("a", "Sin", number * (3 + gap_us), 3) for number in range(50)]
    profile = load([*nodes, span("Session", "model_run", 0, 50 * (3 + gap_us))])
    assert profile.verdict.code == code


WITHOUT_THEIR_GPU_WORK = {
    "paddle": paddle_document(paddle_step()[:7], deviceProperties=[{"id": 0, "name": "A100"}]),
    "onnxruntime": [each for each in onnx_run() if each["cat"] != "Kernel"],
    "legacy": [legacy_event("aten::mm", 0, 9), legacy_event("aten::mm", 1, 90, "CUDA functions")],
}


@pytest.mark.parametrize("tool", WITHOUT_THEIR_GPU_WORK)
def test_launches_are_not_taken_for_compute(load, tool):
    profile = load(WITHOUT_THEIR_GPU_WORK[tool])
    assert profile.verdict.code == "gpu-not-recorded" and profile.gpu is None
    assert codes(profile) == ["trace-no-gpu-work"] and not profile.advice


def test_a_cut_off_file_says_what_its_tool_writes_last(load):
    profile = load(json.dumps(paddle_document(paddle_step()))[:-300])
    assert profile.complete is False and "ops and phases may be missing" in profile.warnings[0]


def test_paddles_ops_in_a_file_that_begins_as_torchs_are_not_torchs(load):
    profile = load(traces.document([*traces.step(), *paddle_step()[4:5]]))
    assert calls(profile).keys() == {"aten::to", "aten::linear"}
    assert codes(profile) == ["trace-unknown-categories"]


@pytest.mark.parametrize("nested", [False, True])
def test_an_export_gives_back_ops_gpu_work_and_counters(load, nested):
    memory = traces.memory(1030, {"Total Allocated": 512, "Device Type": 1, "Device Id": 0})
    events = [*traces.step(), traces.launch(9, 1030), traces.collective(9, 1070, 5), memory]
    original = load(traces.document(events, distributedInfo={"rank": 3}), nested)
    again = load(exported(original))
    assert (again.ops, again.ranges, again.nested) == (original.ops, original.ranges, nested)
    assert (again.kernels, again.collectives) == (original.kernels, original.collectives)
    assert again.processes[0].rank == 3 and again.complete and not again.warnings
    [before], [after] = original.processes, again.processes
    [counter] = after.counters
    assert (counter.name, counter.unit, counter.device) == ("Allocated", "bytes", 0)

    def work(process):
        events = process.gpu.events
        columns = [events[name] for name in ("duration_ns", "bytes", "stream", "source", "grid")]
        times_ns = [events[name] + process.wall_offset_ns for name in ("start_ns", "launch_ns")]
        return sorted(rows(*times_ns, *columns))

    assert work(before) == work(after)


def test_an_export_of_two_hosts_with_one_pid_keeps_them_apart(load):
    original = builders.two_hosts()
    again = load(exported(original))
    assert [(each.host, each.pid) for each in again.processes] == [("a", 41), ("b", 41)]


@pytest.fixture
def ten_calls(load):
    return load([onnx_node("a", "Sin", 1000 * number, 900) for number in range(10)])


def test_an_export_of_the_newest_events_is_not_taken_for_the_run(load, ten_calls, tmp_path):
    newest = opprof.Profile((ten_calls.processes[0].expired_until(6_500_000),))
    content = exported(newest)
    for _ in range(2):
        again = load(content)
        assert calls(again) == {"Sin": 3} and again.duration_ns == 3_400_000
        assert again.complete is None and again.processes[0].is_whole_run is False
        [warning] = again.warnings
        assert "it has 3 events of ops, and the run made 10 calls" in warning
        content = exported(again)
    newest.save(tmp_path / "snapshot")
    both = opprof.load(tmp_path)
    assert op_figures(both) == op_figures(ten_calls) and not both.warnings


def test_the_time_of_lost_events_is_not_taken_for_time_between_ops(load, ten_calls):
    [process] = ten_calls.processes
    events = process.timeline.events
    kept = events[(events["start_ns"] < 10**6) | (events["start_ns"] >= 9 * 10**6)]
    timeline = replace(
        process.timeline, events=kept, missing=(Missing(10**6, 9 * 10**6, "lost", 0),)
    )
    again = load(exported(opprof.Profile((replace(process, timeline=timeline),))))
    assert calls(again) == {"Sin": 2} and codes(again) == ["export-partial"]
    assert again.verdict.kind == "compute"


def chrome_trace(*events, **facts):
    return {"traceEvents": list(events), **facts}


XLA_HOST = {"ph": "M", "pid": 701, "name": "process_name", "args": {"name": "/host:CPU"}}
OTHER_TOOLS = {
    "jax.profiler": gzip.compress(
        json.dumps(chrome_trace(XLA_HOST, span("", "dot", 0, 1))).encode()
    ),
    "jax.profiler or TensorFlow": b'\n\xe0\n\x12\x0e/host:metadata"\x92\x06',
    "timeline from TensorFlow": chrome_trace(span("Op", "MatMul", 0, 1)),
    "Chrome": [span("toplevel,ipc", "RunTask", 0, 1), span("gpu_driver", "Flush", 0, 1)],
    "VizTracer": chrome_trace(span("fee", "f (a.py:1)", 0, 1), viztracer_metadata={}),
    "py-spy": [{"ph": "B", "cat": "py-spy", "name": "f", "pid": 1, "tid": 1, "ts": 0}],
    "speedscope profile": {"$schema": "", "profiles": [], "shared": {"frames": []}},
    "folded stacks": "<module> (a.py:1);f (a.py:2) 31\n",
    "Nsight Systems": b"NVIDIA Tegra Profiler Report 2025@1",
    "paddle.profiler's protobuf": b"\n\x051.0.2\x10\x00\x1a\xcd\x8e",
    "from opprof 0.1": chrome_trace(span("kernel", "gemm", 0, 1), opprofVersion="0.1.0"),
    "none of its events is an op": chrome_trace(
        span("Operator", "a", 0, 1), span("kernel", "b", 0, 1)
    ),
}


@pytest.mark.parametrize("named", OTHER_TOOLS)
def test_another_tools_file_is_refused_by_its_name(load, named):
    with pytest.raises(opprof.OpprofError, match=named):
        load(OTHER_TOOLS[named])


def test_files_that_other_tools_really_wrote(tmp_path, capsys):
    (folder := tmp_path / "folder").mkdir()
    cProfile.Profile().runctx("len([])", {}, {}).dump_stats(folder / "cProfile")
    with pytest.raises(opprof.OpprofError, match=r"no snapshot or trace in it.*-m pstats"):
        opprof.load(folder)
    with contextlib.closing(sqlite3.connect(folder / "SQLite")) as database:
        database.execute("create table kernels (start)")
    assert main(["report", str(traces.write(tmp_path / "t", traces.step())), "--format=json"]) == 0
    (folder / "report").write_text(capsys.readouterr().out)
    for path in folder.iterdir():
        with pytest.raises(opprof.OpprofError, match=rf" is .*{path.name}.*does not read"):
            opprof.load(path)

"""ONNX Runtime's nodes and runs, against its own profiler."""

import json
import os
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import opprof
from opprof.formats.export.chrome import as_chrome
from tests.programs import onnx_models
from tests.support.exports import op_figures
from tests.support.helpers import assert_adds_up, calls, program_command, python

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

RUN = "InferenceSession.run"
ONES = {"v0": np.ones(4, np.float32)}


def session_of(model, profile_in=None):
    options = onnxruntime.SessionOptions()
    if profile_in:
        options.enable_profiling, options.profile_file_prefix = True, str(profile_in / "profile")
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options)


def profiled(**options):
    return opprof.profile(frameworks="onnxruntime", gpu=False, **options)


def test_counts_equal_the_built_in_profilers(record, tmp_path):
    onnx_models.write_cases(tmp_path)
    profile, stdout, _ = record(
        program_command("onnx_cases", tmp_path), "--frameworks", "onnxruntime"
    )
    own = json.loads(stdout)
    by_type = Counter()
    for kind, _, count in own["nodes"]:
        by_type[kind] += count
    assert {"If", "Loop", "Scan", "Sin", "Cos", "Tanh", "FusedGemm"} <= by_type.keys()
    assert not {"Sqrt", "Relu", "MatMul"} & by_type.keys(), "they are folded or fused"
    assert calls(profile) == by_type
    assert onnx_models.node_counts(profile) == sorted(own["nodes"])
    assert profile.ranges[RUN].calls == own["runs"]
    assert not profile.warnings
    assert_adds_up(profile)
    for op in profile.ops.values():
        assert (op.framework, op.compute_ns, op.infershape_ns) == ("onnxruntime", op.self_ns, None)
    within = sum(profile.ops[name].total_ns for name in ("Sin", "Cos"))
    assert profile.ops["If"].total_ns - profile.ops["If"].self_ns == within


def test_its_own_profile_agrees_with_its_json_and_a_recording(tmp_path):
    session = session_of(onnx_models.branching(), profile_in=tmp_path)
    with profiled() as run:
        for number in range(12):
            image = np.full((1, 1, 6, 6), number, np.float32)
            session.run(None, {"image": image, "choice": np.array(number % 3 == 0)})
    path = Path(session.end_profiling())
    profile, live = opprof.load(path), run.result()
    assert onnx_models.node_counts(profile) == onnx_models.node_counts(live)
    assert [op.op for op in map(profile.ops.get, live.ops)] == [op.op for op in live.ops.values()]
    assert (profile.steps.kind, profile.steps.count) == (live.steps.kind, 12)
    assert not profile.warnings
    assert_adds_up(profile)

    by_type, by_node = Counter(), Counter()
    for event in (written := json.loads(path.read_text())):
        if event["name"].endswith("_kernel_time"):
            by_type[event["args"]["op_name"]] += event["dur"] * 1000
            by_node[event["name"].removesuffix("_kernel_time")] += event["dur"] * 1000
    assert {name: op.total_ns for name, op in profile.ops.items()} == by_type
    assert {row.group: row.total_ns for row in profile.rows("layer")} == by_node
    runs_ns = sum(event["dur"] * 1000 for event in written if event["name"] == "model_run")
    assert profile.ranges[RUN].total_ns == runs_ns
    shapes = {(row.name, row.group): row.calls for row in profile.rows("shape")}
    assert shapes["Abs", "float32[1,1,6,6]"] == 12
    assert all((op.compute_ns or 0) == op.self_ns for op in profile.ops.values())

    (tmp_path / "export").write_bytes(b"".join(as_chrome(live)))
    assert op_figures(opprof.load(tmp_path / "export")) == op_figures(live)


def test_an_existing_session_gives_the_same_results_and_is_left_as_it_was():
    session = session_of(onnx_models.chain("Sin", ["a\n[/b]", "名" * 500]))
    methods, [expected] = dict(vars(type(session._sess))), session.run(None, ONES)
    for _ in range(3):
        with profiled() as run:
            [result] = session.run(None, ONES)
            kept = session._sess.run
        assert result.tobytes() == expected.tobytes()
        assert calls(run.result()) == {"Sin": 2}
        assert ["Sin", "a\n[/b]", 1] in onnx_models.node_counts(run.result())
        assert vars(type(session._sess)) == methods
    assert kept(["v2"], ONES, None)[0].tobytes() == expected.tobytes()
    assert kept.__doc__ == session._sess.run.__doc__


@pytest.mark.parametrize("marked", [False, True])
def test_a_node_that_throws_or_fails_counts_and_its_error_is_intact(marked):
    session = session_of(onnx_models.fallible())

    def outcomes():
        for length, index in ((5, 0), (4, 9), (4, 0)):
            feed = {"data": ONES["v0"], "shape": np.array([length]), "index": np.array([index])}
            try:
                yield session.run(None, feed)[0].tolist()
            except Exception as error:
                yield (
                    type(error),
                    str(error),
                    [*map(str, traceback.extract_tb(error.__traceback__))],
                )

    expected = list(outcomes())
    assert "cannot be reshaped" in expected[0][1] and "out of data bounds" in expected[1][1]
    with profiled() as run:
        if marked:
            with opprof.op("infer"):
                assert list(outcomes()) == expected
                sum(range(1_000_000))
        else:
            assert list(outcomes()) == expected
    profile = run.result()
    assert calls(profile) == ({"infer": 1} if marked else {"Reshape": 3, "Gather": 2})
    assert profile.ranges[RUN].calls == 3 and not profile.warnings
    if marked:  # a phase that the exception left open would last to the end of the mark
        last_run_end = max(
            event["start_ns"] + event["duration_ns"] for event in events(profile, RUN)
        )
        assert len(computes := events(profile, "compute")) == 5
        assert all(event["start_ns"] + event["duration_ns"] <= last_run_end for event in computes)
    else:
        assert all(op.self_ns == op.total_ns for op in profile.ops.values())


def events(profile, name):
    timeline = profile.processes[0].timeline
    return [event for event in timeline.events if timeline.labels[event["label"]].name == name]


def test_a_kernel_at_a_freed_kernels_address_has_its_own_name():
    with profiled() as run:
        for turn in range(20):
            kind = ("Floor", "Ceil")[turn % 2]
            session_of(onnx_models.chain(kind, [f"{turn}.{at}" for at in range(20)])).run(
                None, ONES
            )
    assert calls(run.result()) == {"Floor": 200, "Ceil": 200}
    assert [count for _, _, count in onnx_models.node_counts(run.result())] == [1] * 400


def test_the_executor_is_not_taken_for_python():
    session = session_of(onnx_models.chain("Neg", [str(index) for index in range(300)]))
    with profiled() as run:
        for _ in range(50):
            session.run(None, ONES)
    assert run.result().verdict.causes["executor"] >= 0.005


def test_nested_gives_nodes_within_a_mark_rows():
    session = session_of(onnx_models.chain("Sin", "ab"))
    with profiled(nested=True) as run, opprof.op("infer"):
        session.run(None, ONES)
    assert calls(run.result()) == {"infer": 1, "Sin": 2}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("_KERNEL = 'N11onnxruntime7RenamedE'", "no type information"),
        ("_COMPUTE = 3", "orders its kernels' functions"),
        ("_OFFSETS = adapter._Offsets(8, 24, 16, 8)", "lays out its kernels"),
    ],
)
def test_after_a_failed_self_test_it_is_off_and_says_so(record, tmp_path, fault, cause):
    (tmp_path / "m.onnx").write_bytes(onnx_models.chain("Neg", "abc"))
    code = (
        "import collections, ctypes, functools, re, sys, typing\n"
        f"adapter = sys.__spec__._opprof_agent.module('adapters.onnxruntime'); adapter.{fault}\n"
        "import numpy, onnxruntime; session = onnxruntime.InferenceSession(sys.argv[1])\n"
        "print(session.run(None, {'v0': numpy.ones(4, 'f')})[0].tolist())"
    )
    profile, stdout, _ = record(python(code, tmp_path / "m.onnx"), "--frameworks", "onnxruntime")
    assert stdout == f"{[-1.0] * 4}\n" and not profile.ops
    [warning] = profile.warnings
    assert "onnxruntime's ops are not recorded" in warning and cause in warning

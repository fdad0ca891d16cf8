"""Lines, layers and shapes with no flag. scripts/bench compares their times with an exact run."""

import json
import platform
import time

import numpy as np
import pytest

import opprof
from tests.support.helpers import cli, program_command, python, report_json, run

TURNS = 200_000


def split(profile, by, op):
    return {row.group: row.calls for row in profile.rows(by) if row.name == op}


@pytest.fixture(scope="module")
def periodic(tmp_path_factory):
    snapshot = tmp_path_factory.mktemp("sampling") / "run.opprof"
    result = cli("record", "-o", snapshot, "--", *program_command("periodic_loop", TURNS))
    assert result.returncode == 0, result.stderr
    return snapshot, opprof.load(snapshot), json.loads(result.stdout)


def test_a_periodic_loops_calls_are_estimated_without_bias(periodic):
    _, profile, turns = periodic
    lines = {
        profile.sites[line].source.rpartition("# ")[2]: calls
        for line, calls in split(profile, "line", "aten::neg").items()
    }
    shapes = split(profile, "shape", "aten::neg")
    all_calls = profile.ops["aten::neg"].calls
    # Hundreds of calls are sampled, so a share is off by about 2 points, and never by 12.
    for name, size in (("always", 4), ("odd", 2048), ("sixteenth", 32768)):
        assert abs(lines[name] - turns[name]) < 0.12 * all_calls
        assert abs(shapes[f"float32[{size}]"] - turns[name]) < 0.12 * all_calls
    layers = split(profile, "layer", "aten::hardtanh")
    assert set(layers) == {"0", "1", "2", "3"}
    assert all(abs(calls - turns["model"]) < 0.15 * 4 * turns["model"] for calls in layers.values())


@pytest.mark.parametrize("by", ["line", "layer", "shape"])
def test_an_ops_rows_add_up_to_it_though_few_calls_were_read(periodic, by):
    profile = periodic[1]
    for op in profile.ops.values():
        rows = [row for row in profile.rows(by) if row.op == op.op]
        assert sum(row.calls for row in rows) == op.calls
        assert sum(row.total_ns for row in rows) == op.total_ns
        assert all(row.sampled == (op.calls > 1000) for row in rows)
    (process,) = profile.processes
    read = sum(each.whole.calls for each in process.breakdowns.totals.values())
    assert read < sum(op.calls for op in profile.ops.values())


def test_estimates_are_marked_in_the_report_and_in_json(periodic):
    snapshot = periodic[0]
    table = cli("report", snapshot, "--by", "line").stdout.splitlines()
    titles = next(line for line in table if line.startswith("Op ")).split()
    assert titles[:3] == ["Op", "Line", "Calls"]
    row = next(line for line in table if line.endswith("# odd")).split()
    assert row[2].startswith("≈") and row[3].startswith("≈")
    rows = report_json(snapshot, "--by", "layer")["ops"]
    assert {(row["module"], row["sampled"]) for row in rows if row["name"] == "aten::hardtanh"} == {
        (layer, True) for layer in "0123"
    }
    assert "Mostly in" in cli("report", snapshot).stdout


def test_an_unknown_key_is_an_error(periodic):
    with pytest.raises(ValueError, match=r"cannot be grouped by 'lines'.*line, layer, shape"):
        periodic[1].rows("lines")


def test_long_calls_are_exact():
    with opprof.profile(frameworks=()) as block:
        for _ in range(150):
            for name in ("first", "second"):
                with opprof.op("long"):
                    opprof.shapes((len(name),))
                    time.sleep(0.001)
    profile = block.result()
    assert split(profile, "shape", "long") == {"[5]": 150, "[6]": 150}
    assert not any(row.sampled for by in ("line", "shape") for row in profile.rows(by))


def test_a_late_line_gets_its_share_though_it_is_sampled_more_rarely():
    def spin():
        end_s = time.perf_counter() + 0.0001
        while time.perf_counter() < end_s:
            pass

    with opprof.profile(frameworks=()) as block:
        for _ in range(7000):
            with opprof.op("spin"):
                spin()
        for _ in range(7000):
            with opprof.op("spin"):
                spin()
    rows = [row for row in block.result().rows("line") if str(row.group).startswith(__file__)]
    assert [row.sampled for row in rows] == [True, True]
    # The error is about 4%.
    assert all(abs(row.calls - 7000) < 1400 for row in rows)


def test_a_rare_long_call_of_a_mark_has_its_line_and_is_given_no_other_shape():
    with opprof.profile(frameworks=()) as block:
        for turn in range(50_000):
            is_long = turn % 10_000 == 9999
            with opprof.op("mixed"):
                opprof.shapes((1000 if is_long else 1,))
                if is_long:
                    time.sleep(0.01)
    profile = block.result()
    assert list(split(profile, "line", "mixed").values()) == [50_000]
    assert set(split(profile, "shape", "mixed")) & {"[1000]", "(not read)"}


def test_numpys_shapes_in_each_calling_convention():
    matrix, row = np.ones((3, 4), np.float32), np.arange(4)
    with opprof.profile(frameworks=("numpy",)) as block:
        np.add(matrix, row)
        np.concatenate([row] * 6)
        matrix.astype(np.float16).sum(axis=0)
        np.multiply.outer(row, row.astype(">u2"))
        np.subtract.at(row, row, 0)
        np.sqrt(2.0)
        np.array([[1, 2]])
    shapes = {(row.name.removeprefix("numpy."), row.group) for row in block.result().rows("shape")}
    assert shapes == {
        ("add", "float32[3,4], int64[4]"),
        ("concatenate", "(int64[4], int64[4], int64[4], int64[4], 2 more)"),
        ("ndarray.astype", "float32[3,4]"),
        ("ndarray.astype", "int64[4]"),
        ("ndarray.sum", "float16[3,4]"),
        ("multiply.outer", "int64[4], uint16[4]"),
        ("subtract.at", "int64[4], int64[4]"),
        ("sqrt", "(no tensors)"),
        ("array", "(no tensors)"),
    }


def test_a_growing_input_is_one_row_with_its_range():
    token = np.ones((1, 8))
    with opprof.profile(frameworks=("numpy",), shapes=True) as block:
        cache = token
        for _ in range(1000):
            cache = np.concatenate([cache, token])
    (row,) = block.result().rows("shape")
    assert (row.group, row.calls) == ("(float64[1..1000,8], float64[1,8])", 1000)
    assert row.inputs[0].sizes == ((1, 1000), (8, 8)) and not block.result().warnings


def test_a_mark_tells_its_shapes():
    opprof.shapes((1,))  # nothing is recording
    with opprof.profile(frameworks=(), shapes=True) as block:
        opprof.shapes((1,))  # no mark is open
        for shapes in ([(2, 3), [4], ()], [(None, 3)], [(-1,), (10**30,)]):
            with opprof.op("told"):
                opprof.shapes(*shapes)
    assert split(block.result(), "shape", "told") == {"[2,3], [4], []": 1, "[?]": 1, "[?], [?]": 1}
    with pytest.raises(TypeError, match=r"opprof\.shapes\(x\.shape\)"):
        opprof.shapes(np.ones(2))


def test_no_secret_of_a_source_line_is_stored(record, snapshot, tmp_path):
    program = tmp_path / "serve.py"
    program.write_text(
        "import opprof\n"
        "with opprof.op('a'): options = dict(key=len, api_key='swordfish-123')\n"
        "with opprof.op('b'): url = 'postgres://app:hunter22@db/x'  # password: letmein99\n"
    )
    profile = record(python(f"import runpy; runpy.run_path({str(program)!r})")).profile
    assert [site.source for site in profile.sites.values()] == [
        "with opprof.op('a'): options = dict(key=len, api_key='***')",
        "with opprof.op('b'): url = 'postgres://app:***@db/x'  # password: ***",
    ]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program reads MXCSR")
def test_the_floating_point_flags_are_as_without_opprof(record):
    plain = json.loads(run(program_command("float_flags")).stdout)
    profile, stdout, _ = record(program_command("float_flags"))
    assert json.loads(stdout) == plain
    assert plain["torch, from 0"] == [0] and plain["torch, from 2"] == [2]
    watched = {
        key.op.name: weights.denormals
        for key, weights in profile.processes[0].breakdowns.weights.items()
        if key.kind == "shape" and key.value == "float32[64], float32[64]"
    }
    assert set(watched) == {"aten::mul", "numpy.multiply"}
    assert all(each.calls and each.other_calls for each in watched.values())

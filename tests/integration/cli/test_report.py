import csv
import io
import subprocess
from dataclasses import replace

import pytest

from opprof.analysis.op_table import GROUPINGS, word_for
from opprof.cli import file_options
from opprof.formats.report.render import FORMATS
from opprof.model.keys import OpKey, OpName, RangeKey
from opprof.model.warnings import Warn
from tests.support import builders
from tests.support.builders import AWKWARD_NAMES, totals
from tests.support.helpers import OPPROF, cli, report_json


@pytest.fixture
def saved(snapshot):
    ops = {
        OpKey(OpName("aten::add", "torch"), 0, "decode"): totals(
            [1000] * 3, infershape=0.5, compute=0.25
        ),
        OpKey(OpName("aten::t", "torch"), 1): totals([200] * 5),
    }
    ranges = {RangeKey("decode", 0): replace(totals([9000]), phases={})}
    builders.profile(ops, ranges=ranges, exit_code=0).save(snapshot)
    return snapshot


def test_json_follows_the_contract(saved):
    document = report_json(saved, "--limit", "1")
    [finding] = document.pop("findings")
    assert set(finding) == {"code", "text", "evidence"}
    assert document["verdict"]["text"] == finding["text"] and document.pop("verdict")["kind"]
    assert document == {
        "overhead": None,
        "steps": None,
        "memory": None,
        "advice": [],
        "compiles": [],
        "graph_breaks": [],
        "fused_kernels": [],
        "functions": None,
        "layers": [],
        "memory_use": [],
        "open_calls": [],
        "stuck_threads": [],
        "schema": 1,
        "duration_ns": 10**9,
        "nested": False,
        "processes": [
            {
                "pid": 41,
                "host": "a",
                "rank": None,
                "command": ["python", "infer.py"],
                "exit_code": 0,
            }
        ],
        "ops": [
            {
                "name": "aten::add",
                "framework": "torch",
                "calls": 3,
                "total_ns": 3000,
                "self_ns": 3000,
                "min_ns": 1000,
                "max_ns": 1000,
                "ave_ns": 1000.0,
                "p50_ns": 1000,
                "p99_ns": 1000,
                "ratio": 0.75,
                "infershape_ns": 1500,
                "compute_ns": 750,
                "alloc_ns": None,
                "wait_ns": None,
                "other_ns": 750,
                "gpu_ns": None,
                "gpu_ratio": None,
                "flops": None,
                "gflops_per_second": None,
                "nodes_made": None,
                "nodes_run": None,
                "allocations": None,
                "allocated_bytes": None,
                "frees": None,
                "freed_bytes": None,
                "sampled": False,
                "mostly_in": None,
            }
        ],
        "ranges": [
            {"name": "decode", "calls": 1, "total_ns": 9000, "p50_ns": 9000, "p99_ns": 9000}
        ],
        "complete": None,
        "gpu": None,
        "collectives": [],
        "lost_events": 0,
        "warnings": [],
        "warning_codes": [],
        "exit_code": None,
    }


@pytest.mark.parametrize(
    ("key", "values"), [("thread", [41, 42]), ("process", [41, 41]), ("range", ["decode", None])]
)
def test_by_adds_its_key(saved, key, values):
    assert [row[key] for row in report_json(saved, "--by", key)["ops"]] == values


@pytest.mark.parametrize(
    ("column", "first"),
    [("calls", "aten::t"), ("Ave", "aten::add"), ("infershape_ns", "aten::add")],
)
def test_sorting(saved, column, first):
    assert report_json(saved, "--sort", column)["ops"][0]["name"] == first


def test_the_table_marks_what_was_not_measured(saved):
    lines = cli("report", saved).stdout.splitlines()
    rows = {line.split()[0]: line.split() for line in lines if line}
    assert rows["Op"][1:9] == ["Calls", "Total", "Min", "Max", "Ave", "p50", "p99", "Ratio"]
    assert rows["aten::add"][-3:] == ["75.0%", "50.0%", "25.0%"]
    assert rows["aten::t"][-3:] == ["25.0%", "–", "–"]
    assert rows["decode"][1:4] == ["1", "9.00", "µs"]


def test_csv_has_the_json_figures(saved):
    rows = list(csv.DictReader(io.StringIO(cli("report", saved, "--format", "csv").stdout)))
    assert rows == [
        {key: "" if value is None else str(value) for key, value in op.items()}
        for op in report_json(saved)["ops"]
    ]


def test_top_without_a_terminal_prints_the_report(saved):
    assert cli("top", saved).stdout == cli("report", saved, saved).stdout


def test_awkward_names_stay_text_in_every_format(snapshot):
    ops = {name: totals([10]) for name in AWKWARD_NAMES}
    builders.profile(ops, command=("py\x1b[2J",), warnings=(Warn.AGENT.of(note="\x1b[2J"),)).save(
        snapshot
    )
    assert {op["name"] for op in report_json(snapshot)["ops"]} == set(AWKWARD_NAMES)

    table = cli("report", snapshot).stdout
    assert "\x1b" not in table
    assert all(each in table for each in ("line\\nbreak", "[/markup] [bold]", "矩阵乘法"))
    assert "\\u77e9" in cli("report", snapshot, env={"PYTHONIOENCODING": "ascii"}).stdout

    output = cli("report", snapshot, "--format", "csv").stdout
    names = {row["name"] for row in csv.DictReader(io.StringIO(output))}
    assert {"'=1+1", 'quote"s, and commas', "\\x1b[31mescape"} < names and len(names) == len(ops)


def test_a_closed_pipe_or_a_full_disk_is_no_traceback(snapshot):
    builders.profile({f"op {n}": totals([10]) for n in range(2000)}).save(snapshot)
    piped = subprocess.run(
        ["sh", "-c", '"$@" | head -1', "sh", *OPPROF, "report", snapshot], capture_output=True
    )
    assert piped.stderr == b""
    with open("/dev/full", "w") as full:
        result = subprocess.run([*OPPROF, "report", snapshot], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 2 and result.stderr.count(b"\n") == 1


def test_the_choices_are_the_models():
    assert tuple(map(word_for, GROUPINGS)) == file_options.GROUPINGS
    assert tuple(FORMATS) == file_options.REPORT_FORMATS

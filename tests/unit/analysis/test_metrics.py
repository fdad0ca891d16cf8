import csv
import io
import json

import pytest

import opprof
from opprof.analysis.metrics import FIELDS
from opprof.cli import main
from opprof.instrument import layout
from opprof.model.keys import OpName
from tests.support import builders
from tests.support.builders import totals

BIG, SMALL = OpName("big", "user"), OpName("small", "user")


def with_bytes(amounts, calls=10, **fields):
    ops = {"big": totals([10] * calls), "small": totals([90] * calls)}
    return builders.process(ops, op_counters={"allocated_bytes": amounts}, **fields)


@pytest.fixture
def printed(capfd, tmp_path):
    def printed(command, processes, *options):
        paths = [tmp_path / f"{index}.opprof" for index in range(len(processes))]
        for process, path in zip(processes, paths, strict=True):
            opprof.Profile((process,)).save(path)
        assert main([command, *map(str, paths), *options]) == 0
        return capfd.readouterr().out

    return printed


def test_every_counter_of_the_segment_is_a_metric():
    assert {counter.name.lower() for counter in layout.OpCounter} <= set(FIELDS)


def test_a_counter_is_summed_over_processes_and_is_none_where_it_was_not_measured():
    unmeasured = builders.process({"elsewhere": totals([5])}, id="three", pid=3)
    profile = opprof.Profile(
        (with_bytes({BIG: 8, None: 100}), with_bytes({BIG: 3}, id="two", pid=2), unmeasured)
    )
    by_name = {name: row.allocated_bytes for name, row in profile.ops.items()}
    assert by_name == {"big": 11, "small": 0, "elsewhere": None}
    by_pid = {row.group: row.allocated_bytes for row in profile.rows("process") if row.op == BIG}
    assert by_pid == {41: 8, 2: 3}
    assert {row.allocated_bytes for row in profile.rows("thread")} == {None}


@pytest.mark.parametrize("name", ["allocated", "Allocated", "allocated_bytes"])
def test_csv_has_a_counter_and_sorts_by_it(printed, name):
    output = printed("report", [with_bytes({BIG: 8000})], "--format", "csv", "--sort", name)
    rows = csv.DictReader(io.StringIO(output))
    assert [(row["name"], row["allocated_bytes"], row["frees"]) for row in rows] == [
        ("big", "8000", ""),
        ("small", "0", ""),
    ]


def test_a_diff_compares_a_counter_per_call(printed):
    runs = [with_bytes({BIG: 8000}), with_bytes({BIG: 24_000}, calls=20)]
    assert printed("diff", runs).splitlines()[-1].split() == [
        "big",
        "800",
        "B",
        "→",
        "1.20",
        "kB",
        "+50.0%",
    ]
    changes = json.loads(printed("diff", runs, "--format", "json"))["ops"]
    assert {op["name"]: op["allocated_change"] for op in changes} == {"big": 0.5, "small": None}

"""The commands, on traces."""

import csv
import io
import json
import os
import pty
import subprocess

import pytest

import opprof
from opprof.cli import main
from tests.support import builders, traces
from tests.support.exports import op_figures
from tests.support.helpers import (
    OPPROF,
    assert_one_message,
    calls,
    cli,
    program_command,
    report_json,
)
from tests.support.traces import collective, kernel, launch, op, step


@pytest.fixture
def trace(tmp_path):
    return traces.write(tmp_path / "trace.json", step())


@pytest.fixture
def printed(capsys):
    def printed(*arguments):
        assert main(list(map(str, arguments))) == 0
        return capsys.readouterr().out

    return printed


def op_table(report):
    """The lines of the report's paragraph that holds the table of ops."""
    return next(each for each in report.split("\n\n") if each.startswith("Op ")).splitlines()


@pytest.mark.parametrize("flags", [(), ("--nested",)])
def test_a_trace_from_torch_has_the_counts_of_a_recording(record, tmp_path, flags):
    live = record(program_command("torch_models", "training", tmp_path / "t.json"), *flags).profile
    traced = opprof.load(tmp_path / "t.json", nested=bool(flags))

    def by_range(profile):
        return {(row.name, row.group): row.calls for row in profile.rows("range")}

    assert by_range(traced) == by_range(live) and len(live.ops) > 30
    assert {name: each.calls for name, each in traced.ranges.items()} == {
        name: each.calls for name, each in live.ranges.items()
    }
    assert traced.gpu is None and not traced.warnings
    assert traced.processes[0].pid == live.processes[0].pid
    # The two clocks agree on when the process ran.
    [(start_ns, _), (first_ns, last_ns)] = [
        (each.start_ns + each.wall_offset_ns, each.end_ns + each.wall_offset_ns)
        for each in (*traced.processes, *live.processes)
    ]
    assert first_ns - 10**9 < start_ns < last_ns


def test_a_legacy_trace_has_the_figures_of_key_averages_and_an_export_those_of_a_recording(
    tmp_path,
):
    import torch

    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def train():
        for _ in range(5):
            with torch.profiler.record_function('my "block"'):
                loss = model(torch.ones(2, 4)).sum()
            loss.backward()
            optimizer.step()

    with torch.autograd.profiler_legacy.profile() as own:
        train()
    own.export_chrome_trace(str(path := tmp_path / "legacy.json"))
    nested = opprof.load(path, nested=True)
    rows = {**nested.ops, **nested.ranges}
    assert {name: each.calls for name, each in rows.items()} == {
        each.key: each.count for each in own.key_averages()
    }
    for each in own.key_averages():
        assert rows[each.key].total_ns == pytest.approx(each.cpu_time_total * 1000, abs=each.count)

    with opprof.profile(frameworks="torch", gpu=False) as run:
        train()
    live, traced = run.result(), opprof.load(path)
    assert calls(traced) == calls(live) and traced.ranges.keys() == live.ranges.keys()
    assert traced.steps.kind == "training" and not traced.warnings

    live.save(tmp_path / "live")
    assert main(["export", str(tmp_path / "live"), "--format", "chrome", "-o", f"{path}.2"]) == 0
    exported = opprof.load(f"{path}.2")
    assert op_figures(exported) == op_figures(live) and exported.ranges == live.ranges


def test_gpu_time_in_every_format(trace, printed):
    document = json.loads(
        printed("report", trace, "--format", "json", "--sort", "gpu_ns", "--nested")
    )
    assert document["gpu"] == {
        "kernels": {"count": 1, "total_ns": 30_000},
        "memcpys": {"count": 1, "total_ns": 4_000},
        "memsets": {"count": 1, "total_ns": 1_000},
        "streams": 2,
        "unattributed_ns": 1_000,
    }
    first = document["ops"][0]
    assert (first["name"], first["gpu_ns"], first["gpu_ratio"]) == ("aten::addmm", 30_000, 30 / 35)
    rows = csv.DictReader(io.StringIO(printed("report", trace, "--format", "csv")))
    assert [row["gpu_ns"] for row in rows] == ["30000", "4000"]
    report = printed("top", trace)
    assert report.splitlines()[2].startswith("GPU, on 2 streams: 1 kernel 30.0 µs, 1 copy 4.00 µs")
    assert op_table(report)[1].split()[-3:] == ["30.0", "µs", "85.7%"]
    assert "aten::addmm" in printed("top", "--nested", "--baseline", trace, trace)


def test_by_kernel(trace, printed):
    rows = json.loads(printed("report", trace, "--by", "kernel", "--format", "json"))["ops"]
    assert [
        [row[key] for key in ("name", "kernel", "kind", "calls", "gpu_ns", "ranges")]
        for row in rows
    ] == [
        ["aten::linear", "gemm", "kernel", 1, 30_000, ["step é"]],
        ["aten::to", "Memcpy HtoD (Pinned -> Device)", "memcpy", 1, 4_000, ["step é"]],
        [None, "Memset (Device)", "memset", 1, 1_000, ["step é"]],
    ]
    table = op_table(printed("report", trace, "--by", "kernel", "--limit", 1))
    assert [line.split()[0] for line in table] == ["Op", "aten::linear", "gemm"]
    assert table[2].startswith("  gemm") and table[2].endswith("step é")


@pytest.mark.parametrize("column", ["name", "self", "p99", "infershape"])
def test_kernels_sort_and_their_names_stay_text(snapshot, printed, column):
    builders.two_hosts().save(snapshot)
    arguments = "report", snapshot, "--by", "kernel", "--sort", column
    kernels = [
        row["kernel"] for row in csv.DictReader(io.StringIO(printed(*arguments, "--format", "csv")))
    ]
    assert kernels[0] == ("\\x1b[31mescape" if column == "name" else "gemm") and "'=1+1" in kernels
    assert "\x1b" not in printed(*arguments)


def test_by_kernel_without_a_gpu_says_how_to_get_one(tmp_path):
    path = traces.write(tmp_path / "trace", [traces.op("a", 0, 1)])
    assert_one_message(cli("report", path, "--by", "kernel"), "ProfilerActivity.CUDA")


@pytest.mark.parametrize("by", ["process", "thread"])
def test_several_processes_are_shown_with_host_and_rank(tmp_path, printed, by):
    for rank in (0, 1):
        traces.write(
            tmp_path / str(rank), step(), host_name=f"n{rank}", distributedInfo={"rank": rank}
        )
    arguments = "report", tmp_path, "--by", by, "--limit", 2
    rows = json.loads(printed(*arguments, "--format", "json"))["ops"]
    assert [(row["host"], row["rank"], row[by]) for row in rows] == [("n0", 0, 41), ("n1", 1, 41)]
    assert [line.split()[:4] for line in op_table(printed(*arguments))] == [
        ["Op", "Host", "Rank", "Process"],
        ["aten::linear", "n0", "0", "41"],
        ["aten::linear", "n1", "1", "41"],
        ["Further", "rows", "have", "8.00"],
    ]


def test_diff_compares_gpu_time(trace, tmp_path, printed):
    faster = traces.write(tmp_path / "faster", step(gemm_us=15))
    ops = json.loads(printed("diff", trace, faster, "--nested", "--format", "json"))["ops"]
    changes = {op["name"]: op["gpu_change"] for op in ops}
    assert changes == {"aten::addmm": -0.5, "aten::to": 0, "aten::linear": None}
    assert "aten::linear  30.0 → 15.0 µs  -50.0%" in printed("diff", trace, faster)


def test_export_writes_each_format_and_never_replaces_its_input(trace, tmp_path, printed, capsys):
    for name, opening in {
        "perfetto": b"\n",
        "chrome": b"{",
        "pprof": b"\x1f\x8b",
        "snapshot": b"\n\x06",
    }.items():
        assert not printed("export", trace, "--nested", "--format", name, "-o", tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(opening)
        assert main(["export", str(trace), "--format", name, "-o", str(trace)]) == 2
        assert "will not replace" in capsys.readouterr().err
    snapshot = tmp_path / "snapshot"
    assert opprof.load(snapshot) == opprof.load(trace, nested=True)
    printed("export", snapshot, trace, "--nested", "--format", "snapshot", "-o", snapshot)
    assert calls(opprof.load(snapshot))["aten::addmm"] == 1
    assert opprof.load(tmp_path / "chrome").ops == opprof.load(trace, nested=True).ops
    for name, what in (("perfetto", "a Perfetto trace"), ("pprof", "a pprof profile")):
        with pytest.raises(opprof.OpprofError, match=f"is {what}, which opprof does not read"):
            opprof.load(tmp_path / name)


def test_export_says_when_the_timeline_is_not_whole(snapshot, capsys):
    opprof.Profile((builders.gpu_process().expired_until(50_000),)).save(snapshot)
    assert main(["export", str(snapshot), "--format", "chrome", "-o", os.devnull]) == 0
    assert "lacks some calls" in capsys.readouterr().err


def test_a_progress_bar_on_a_terminal_only(trace):
    trace.write_text(trace.read_text() + " " * 4_000_000)
    assert cli("report", trace).stderr == ""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(
        [*OPPROF, "report", trace],
        stdout=subprocess.DEVNULL,
        stderr=theirs,
        env=environment,
        check=True,
    )
    shown = os.read(ours, 4096).decode()
    for descriptor in (ours, theirs):
        os.close(descriptor)
    assert "Reading trace.json [#####   " in shown and shown.endswith("100%\r\x1b[K")


def test_no_command_replaces_a_trace_that_it_reads(trace, tmp_path, printed, capsys):
    content, other = trace.read_bytes(), traces.write(tmp_path / "other.json", step(5000))
    for command in (
        ("top", trace),
        ("top", tmp_path),
        ("top", other, "--baseline", trace),
        ("export", tmp_path, "--format", "chrome"),
    ):
        assert main([*map(str, command), "-o", str(trace)]) == 2
        assert "will not replace" in capsys.readouterr().err and trace.read_bytes() == content
    for _ in range(2):
        printed("export", tmp_path, "--format", "chrome", "-o", tmp_path / "export.json")


def test_the_steps_of_one_process_are_one_process(trace, tmp_path, printed):
    later = traces.write(tmp_path / "later.json", step(5000))
    assert "pid 41" in printed("report", trace, later)
    assert len(json.loads(printed("report", trace, later, "--format", "json"))["processes"]) == 1


def test_the_report_of_a_trace_without_ops_has_its_kernels(tmp_path):
    path = traces.write(tmp_path / "trace", [launch(1, 5), kernel(1, 15, 600)])
    [line] = [
        each for each in cli("report", path).stdout.splitlines() if each.lstrip().startswith("gemm")
    ]
    assert line.split()[:5] == ["gemm", "1", "600", "µs", "100.0%"]


def test_the_rank_that_waits_least_gives_the_bandwidth(tmp_path, snapshot):
    for rank, duration_us in enumerate((10, 90)):
        events = [op("c10d::allreduce_", 0, 4), launch(1, 1), collective(1, 5, duration_us)]
        traces.write(tmp_path / f"rank{rank}", events, distributedInfo={"rank": rank})
    profile = opprof.load(tmp_path / "rank0", tmp_path / "rank1")
    profile.save(snapshot)
    assert opprof.load(snapshot) == profile
    assert profile.ops["c10d::allreduce_"].gpu_ns == 100_000
    assert report_json(snapshot)["collectives"] == [
        {"name": "all_reduce", "ranks": 2, "calls": 2, "bytes": 8000, "total_ns": 100_000}
        | {"bus_bytes_per_second": 4e8}
    ]
    assert "8.00 kB  100 µs  50.0 µs       400 MB/s" in cli("report", snapshot).stdout

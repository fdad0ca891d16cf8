"""Every process of a launched job is listed, and each call is counted once."""

import shutil
import socket
import subprocess
import sys

import pytest

import opprof
from opprof.analysis.ranks import find_lag, ranks_of
from tests.support.helpers import OPPROF, PROGRAMS, calls, cli, program_command, report_json, run
from tests.support.terminal import Terminal

STEPS = 40
LOOPBACK = "127.0.0.1"


def calls_by_process(profile, name):
    return sorted(row.calls for row in profile.rows("process") if row.name == name)


@pytest.mark.parametrize("way", ["fork", "spawn", "forkserver", "subprocess"])
def test_each_child_has_its_own_figures(record, way):
    profile = record(program_command("children", way, 3)).profile
    assert calls_by_process(profile, "child") == [1, 2, 3]
    assert calls_by_process(profile, "parent") == [3]
    assert len({process.pid for process in profile.processes}) == len(profile.processes) == 4


def test_children_that_live_for_a_moment_are_all_there(record):
    profile = record(program_command("children", "bare fork", 200)).profile
    assert calls_by_process(profile, "child") == list(range(1, 201))
    assert calls_by_process(profile, "parent") == [200] and not profile.warnings


def torchrun(port, *options, slow_rank=()):
    launcher = [sys.executable, "-m", "torch.distributed.run", *options]
    meeting = ["--master-addr", LOOPBACK, "--master-port", str(port)]
    return [*launcher, *meeting, str(PROGRAMS / "ranks.py"), str(STEPS), *slow_rank]


@pytest.fixture
def port(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


def test_a_planted_slow_rank_is_found_and_its_workers_are_no_ranks(record, port, snapshot):
    profile = record(torchrun(port, "--nproc-per-node", "2", slow_rank=["1"])).profile
    assert sorted(process.rank for process in profile.processes) == [0, 0, 1, 1]
    assert calls_by_process(profile, "aten::cumsum") == [STEPS, STEPS]  # in the workers
    ranks = ranks_of(profile.processes)
    trainers = {row.group for row in profile.rows("process") if row.name == "aten::linear"}
    assert {rank.pid for rank in ranks} == trainers
    lag = find_lag(ranks)
    assert (lag.process.rank, lag.sign, lag.excess.name) == (1, "waits least", "augment")
    verdict = report_json(snapshot)["verdict"]
    assert (verdict["kind"], verdict["rank"], verdict["pid"]) == ("straggler", 1, ranks[1].pid)
    assert verdict["text"].startswith("Rank 1 lags") and verdict["second"]["name"] == "asleep"
    assert verdict["text"] in cli("report", snapshot).stdout


def as_host(name):
    """A prefix that gives a command its own host name; none where that is not permitted."""
    rename = ["sh", "-c", 'hostname "$0" && exec "$@"', name]
    for unshare in (["unshare", "--uts"], ["unshare", "--map-root-user", "--uts"]):
        prefix = [*unshare, *rename]
        if shutil.which("unshare") and run([*prefix, "true"]).returncode == 0:
            return prefix
    return []


def test_two_nodes_are_recorded_apart_and_opened_together(tmp_path, port):
    nodes, files, hosts = [], [], []
    for number in (0, 1):
        prefix, folder = as_host(f"node{number}"), tmp_path / str(number)
        folder.mkdir()
        hosts.append(f"node{number}" if prefix else socket.gethostname())
        files.append(folder / f"run-{hosts[-1]}.opprof")
        job = torchrun(port, "--nnodes", "2", "--node-rank", str(number))
        recorder = [*OPPROF, "record", "-o", "run-{host}.opprof", "--"]
        nodes.append(subprocess.Popen([*prefix, *recorder, *job], cwd=folder))
    try:
        assert [node.wait(240) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()

    report = report_json(*files)
    places = {(each["host"], each["rank"]) for each in report["processes"]}
    assert places == {(hosts[0], 0), (hosts[1], 1)}
    assert {op["name"]: op["calls"] for op in report["ops"]}["aten::linear"] == 2 * STEPS
    apart = [opprof.load(path) for path in files]
    assert [[one.world_size for one in ranks_of(each.processes)] for each in apart] == [[2], [2]]
    assert report["duration_ns"] < sum(each.duration_ns for each in apart)

    whole = tmp_path / "job.opprof"
    assert cli("export", *files, "--format", "snapshot", "-o", whole).returncode == 0
    merged = opprof.load(whole)
    assert calls(merged) == {op["name"]: op["calls"] for op in report["ops"]}
    # On one clock, no rank leaves an all-reduce before the other has entered it.
    first, second = map(all_reduces, ranks_of(merged.processes))
    assert len(first) == len(second) == STEPS
    assert all(max(a[0], b[0]) < min(a[1], b[1]) for a, b in zip(first, second, strict=True))

    terminal = Terminal([*OPPROF, "top", *files], size=(120, 30))
    try:
        terminal.wait_for("4 processes", "aten::linear")
        terminal.type("3")
        terminal.wait_for(*hosts, "└ worker", "Collectives")
    finally:
        terminal.close()


def all_reduces(process):
    timeline = process.timeline
    return sorted(
        (start + process.wall_offset_ns, start + duration + process.wall_offset_ns)
        for start, duration, label, *_ in timeline.events.tolist()
        if timeline.labels[label].name == "gloo:all_reduce"
    )

"""Hangs in collectives, in ops and in loaders, with the real torch and gloo."""

import os
import signal
from dataclasses import replace

import pytest

import opprof
from opprof.sampler.system.liveness import find_process, is_alive
from tests.support.hangs import (
    is_long_blocked,
    is_stuck,
    only,
    read_pids,
    recording,
    running,
    site_of,
    wait_for_snapshot,
    with_descendants,
)
from tests.support.helpers import OPPROF, cli, program_command, report_json, wait_for
from tests.support.running import require_ptrace

CASES = ("skips_a_step", "saves_for_ever", "serves")
CASES += ("parallel_op_after_a_fork", "worker_dies", "worker_is_slow")


def site(comment):
    return site_of("torch_hangs", comment)


@pytest.fixture(scope="module", autouse=True)
def _may_read_stacks():
    require_ptrace()


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """One recording of all the cases: while they hang, and after every process was killed."""
    folder = tmp_path_factory.mktemp("hangs")
    snapshot = folder / "run.opprof"
    with recording(snapshot, program_command("torch_hangs", folder, *CASES)) as recorder:
        pids = read_pids(recorder, len(CASES))

        def is_settled(profile):
            alive = [each for each in profile.processes if is_alive(find_process(each.pid))]
            return len(alive) >= 13 and is_long_blocked(replace(profile, processes=alive))

        live = wait_for_snapshot(snapshot, is_settled)
        families = {case: with_descendants(each) for case, each in pids.items()}
        for pid in reversed(with_descendants([recorder.pid])[1:]):
            os.kill(pid, signal.SIGKILL)
        stderr = recorder.communicate(timeout=60)[1]
    return families, live, opprof.load(snapshot), stderr


@pytest.fixture(params=["live", "killed"])
def case(job, request):
    families, live, killed, _ = job
    return lambda name: only(live if request.param == "live" else killed, families[name])


def test_ranks_in_different_collectives(case):
    profile = case("skips_a_step")
    assert is_stuck(profile)
    assert f"in all_reduce 12 at {site('all_reduce')}. Rank 1 " in profile.verdict.text
    assert f"in barrier 12 at {site('barrier')}." in profile.verdict.text
    found = {(each.rank, each.name, each.number, each.site) for each in profile.open_calls}
    assert found == {
        (0, "gloo:all_reduce", 12, site("all_reduce")),
        (1, "gloo:barrier", 12, site("barrier")),
    }
    assert all(each.thread == each.pid and each.age_ns > 6e9 for each in profile.open_calls)


def test_a_rank_waits_for_one_that_saves(case):
    profile = case("saves_for_ever")
    assert profile.verdict.rank == 0
    assert profile.verdict.text.endswith(
        f"in all_reduce 13 at {site('waiting')}. "
        f"Rank 0 made 12, and sleeps in save() at {site('saving')}."
    )


def test_asynchronous_collectives_are_open_until_they_end(job, case):
    calls = case("saves_for_ever").open_calls
    assert {(each.name, each.site) for each in calls} == {
        ("gloo:all_reduce", site("first asynchronous")),
        ("gloo:broadcast", site("second asynchronous")),
        ("c10d::allreduce_", site("third asynchronous")),  # gloo runs two at a time
    }
    assert {each.number for each in calls} == {13, 14, None}
    assert "made 15\n" in job[3]  # by torch's own count


def test_the_files_of_two_nodes_tell_who_is_waited_for(job, tmp_path):
    families, live, _, _ = job
    files = [tmp_path / "a.opprof", tmp_path / "b.opprof"]
    for file, process in zip(files, only(live, families["saves_for_ever"]).processes, strict=True):
        opprof.Profile((replace(process, host=file.stem),)).save(file)
    assert not is_stuck(opprof.load(files[0]))
    merged = report_json(*files)
    assert (merged["verdict"]["kind"], merged["verdict"]["rank"]) == ("stuck", 0)
    assert "Rank 0 made 12, and sleeps in save()" in merged["verdict"]["text"]


def test_a_rank_that_waits_for_a_servers_next_request_is_not_stuck(case):
    profile = case("serves")
    assert [each.name for each in profile.open_calls] == ["gloo:broadcast"]
    assert not is_stuck(profile)


def test_a_parallel_op_in_a_forked_child(case):
    profile = case("parallel_op_after_a_fork")
    [call] = profile.open_calls
    assert (call.name, call.site) == ("aten::sigmoid", site("OpenMP's threads are gone"))
    assert is_stuck(profile) and call.pid == profile.processes[1].pid
    assert f"in aten::sigmoid at {call.site}" in profile.verdict.text
    assert "after a fork" in profile.verdict.text


def test_a_loaders_worker_has_died(case):
    verdict = case("worker_dies").verdict
    assert f"for a DataLoader's batch at {site('loading')}." in verdict.text
    [worker] = verdict.evidence["awaited"]
    assert f"Its worker {worker.pid} has exited with status 0." in verdict.text


def test_a_slow_worker_and_an_idle_one_are_not_stuck(case):
    assert not is_stuck(case("worker_is_slow"))


def test_attaching_after_the_hang_began(snapshot, tmp_path):
    with running(program_command("torch_hangs", tmp_path, "skips_a_step")) as program:
        read_pids(program, 1)
        wait_for((tmp_path / "skips_a_step.last").exists)
        with running([*OPPROF, "record", "-o", snapshot, "--pid", program.pid]) as viewer:
            told = next(line for line in viewer.stderr if "Stuck" in line)
            viewer.send_signal(signal.SIGINT)
            assert viewer.wait(60) == 0
    assert "Rank 0 has waited at least " in told
    document = report_json(snapshot)
    assert f"in all_reduce 12 at {site('all_reduce')}." in document["verdict"]["text"]
    assert f"in barrier 12 at {site('barrier')}." in document["verdict"]["text"]
    assert {(each["rank"], each["name"], each["site"]) for each in document["open_calls"]} == {
        (0, "all_reduce", site("all_reduce")),
        (1, "barrier", site("barrier")),
    }
    assert "≥" in cli("report", snapshot).stdout

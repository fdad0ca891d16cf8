"""Hangs within one process, and the waits that only look like them."""

import os
import signal

import pytest

import opprof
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
from tests.support.helpers import cli, program_command, python, report_json
from tests.support.running import require_ptrace, wait_until_asleep

STUCK = ("deadlock_in_a_server", "lock_held_across_a_fork", "gil_held", "producer_died")
HEALTHY = (
    *("server", "prompt", "parked", "consumer", "idle_pool", "waits_for_a_child"),
    "consumer_of_a_server",
    *("lock_held_by_a_sleeper", "lock_held_by_another_process", "download", "sleep"),
)


@pytest.fixture(scope="module", autouse=True)
def _may_read_stacks():
    require_ptrace()


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """A profile for each case, from one recording of them all."""
    snapshot = tmp_path_factory.mktemp("hangs") / "run.opprof"
    with recording(snapshot, program_command("hangs", *STUCK, *HEALTHY)) as job:
        pids = read_pids(job, len(STUCK) + len(HEALTHY))
        count = len(pids) + 1
        profile = wait_for_snapshot(snapshot, lambda p: p.processes[count:] and is_long_blocked(p))
        parent = pids.pop("sleep")
        families = {case: with_descendants(each) for case, each in pids.items()}
    return {case: only(profile, each) for case, each in (families | {"sleep": parent}).items()}


@pytest.mark.parametrize("case", HEALTHY)
def test_a_wait_that_can_end_is_not_stuck(cases, case):
    assert cases[case].processes and not is_stuck(cases[case]), cases[case].verdict.text
    assert cases[case].open_calls == []


def test_a_deadlock_is_found_while_the_main_thread_serves(cases):
    verdict = cases["deadlock_in_a_server"].verdict
    assert (verdict.kind, verdict.code) == ("stuck", "deadlock")
    assert {(each.thread_name, each.site) for each in verdict.evidence["waiters"]} == {
        ("predict", site_of("hangs", "predict waits")),
        ("evict", site_of("hangs", "evict waits")),
    }


def test_a_child_that_has_run_no_op_is_stuck_on_its_parents_lock(cases):
    profile = cases["lock_held_across_a_fork"]
    [waiter] = profile.verdict.evidence["waiters"]
    assert waiter.pid == profile.processes[1].pid
    assert waiter.site == site_of("hangs", "the child waits")


def test_a_queue_whose_producer_has_died_is_stuck(cases):
    text = cases["producer_died"].verdict.text
    assert f"for a queue in producer_died() at {site_of('hangs', 'no batch comes')}." in text


def test_a_blocked_call_that_keeps_the_gil_is_stuck(cases):
    text = cases["gil_held"].verdict.text
    assert f"gil_held() at {site_of('hangs', 'keeps the GIL')}. It holds the GIL" in text


def test_long_work_is_not_stuck(snapshot):
    def has_lasted(profile):
        stalls = [each.stall for each in profile.processes]
        return len(stalls) == 2 and all(each and each.length_ns > 5.5e9 for each in stalls)

    with recording(snapshot, program_command("hangs", "python_loop", "long_op")):
        profile = wait_for_snapshot(snapshot, has_lasted)
    assert not is_stuck(profile)
    [call] = profile.open_calls
    assert (call.name, call.site) == ("numpy.convolve", site_of("hangs", "one op for hours"))
    assert "numpy.convolve" in cli("report", snapshot).stdout


def test_record_tells_once_and_the_verdict_outlasts_ctrl_c(snapshot):
    with recording(snapshot, program_command("hangs", "deadlock")) as job:
        told = job.stderr.readline()
        os.killpg(job.pid, signal.SIGINT)
        rest = job.stderr.read()
    assert told.startswith("opprof: Stuck: ") and site_of("hangs", "evict waits") in told
    assert "KeyboardInterrupt" in rest and "Stuck" not in rest
    verdict = report_json(snapshot)["verdict"]
    assert verdict["kind"] == "stuck" and verdict["text"].startswith("Stuck when it ended: ")
    report = cli("report", snapshot).stdout
    assert f"predict ({site_of('hangs', 'predict waits')})" in report


def test_a_stall_that_has_ended_is_not_stuck(snapshot):
    with recording(snapshot, program_command("hangs", "deadlock_that_ends")) as job:
        [[pid]] = read_pids(job, 1).values()
        assert "Stuck" in job.stderr.readline()
        os.kill(pid, signal.SIGUSR1)
        assert "moving again" in job.stderr.readline()
        job.communicate(timeout=60)
    assert job.returncode == 0 and not is_stuck(opprof.load(snapshot))


def test_attaching_reads_a_process_whose_agent_cannot_load(snapshot):
    with running(program_command("hangs", "gil_held")) as program:
        read_pids(program, 1)
        wait_until_asleep(program.pid)
        result = cli("record", "-o", snapshot, "--pid", program.pid, "--duration", 0.1)
        assert result.returncode == 0 and program.poll() is None, result.stderr
    [waiter] = opprof.load(snapshot).verdict.evidence["waiters"]
    assert (waiter.pid, waiter.site) == (program.pid, site_of("hangs", "keeps the GIL"))
    assert waiter.is_lower_bound and "It holds the GIL" in result.stderr


WITH_OTHER_PY_SPY = """
import sys
from opprof.sampler.stacks import dump
fake = sys.argv.pop(1)
dump.find_py_spy = lambda: fake
import opprof.__main__
"""


def test_a_simulated_refusal_gives_one_message_and_no_guess(snapshot, tmp_path):
    fake = tmp_path / "py-spy"
    fake.write_text("#!/bin/sh\necho 'Permission Denied' >&2; exit 1")
    fake.chmod(0o755)
    command = ["record", "-o", snapshot, "--", *program_command("hangs", "deadlock")]
    with running(python(WITH_OTHER_PY_SPY, fake, *command)):
        profile = wait_for_snapshot(snapshot, lambda profile: profile.ops and warned(profile))
    [warning] = warned(profile)
    assert "may be stuck" in warning and "py-spy may not read the program's memory" in warning
    assert not is_stuck(profile)


def warned(profile):
    return [each.text for each in profile.coded_warnings if each.code != "partial"]


OPEN_MARKS = """
import opprof, os, signal, threading, time
def decode():
    with opprof.op("decode"):
        began.set()
        time.sleep(3600)
began = threading.Event()
threading.Thread(target=decode).start()
began.wait()
early, late = opprof.op("early"), opprof.op("late")
with opprof.op("outer"):
    early.__enter__()
    late.__enter__()
    early.__exit__(None, None, None)
    began = time.monotonic()
    while time.monotonic() < began + 0.5: pass
    print(os.getpid(), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_open_calls_can_be_read_after_sigkill(record, snapshot):
    pid = int(record(python(OPEN_MARKS), "--nested", status=-signal.SIGKILL).stdout)
    found = report_json(snapshot)["open_calls"]
    assert {(each["name"], each["site"], each["thread"] == pid) for each in found} == {
        ("decode", "<string>:4", False),
        ("outer", "<string>:11", True),
        ("late", "<string>:13", True),
    }
    profile = opprof.load(snapshot)
    assert all(0 < each["age_ns"] < profile.duration_ns + 2e6 for each in found)
    assert not is_stuck(profile)

"""`opprof try`, with real programs."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from opprof.analysis.advice import Advice
from opprof.analysis.profile import Profile
from opprof.cli import main
from tests.support.helpers import OPPROF, program_command, wait_for

TUNABLE = program_command("tunable")


@pytest.fixture
def tried(capfd):
    def tried(*arguments):
        status = main(["try", *map(str, arguments)])
        return status, *capfd.readouterr()

    return tried


@pytest.fixture
def pid_log(tmp_path, monkeypatch):
    monkeypatch.setenv("PID_LOG", str(path := tmp_path / "pids"))
    path.touch()
    return lambda: list(map(int, path.read_text().split()))


def test_rounds_are_interleaved_and_a_failing_setting_is_dropped(tried, tmp_path, monkeypatch):
    monkeypatch.setenv("RUN_LOG", str(log := tmp_path / "runs"))
    options = ("--env=PAUSE_MS=90,crash,oops", "--env=PAUSE_MS=1", "--runs=2", "--format=json")
    status, out, err = tried(*options, "--", *TUNABLE)
    assert status == 0 and err.startswith("opprof: making 10 runs")
    assert log.read_text().split() == ["30", "90", "crash", "oops", "1", "90", "1", "30"]
    assert "run 8 of 8: as it is" in err
    assert "PAUSE_MS=crash: the command ended with exit status 137 (SIGKILL)" in err
    assert "ValueError: could not convert string to float: 'oops'" in err
    result = json.loads(out)
    assert [trial["env"]["PAUSE_MS"] for trial in result["trials"]] == ["1", "90", "crash", "oops"]
    best, worse, crashed, _ = result["trials"]
    assert result["basis"] == "wall" and result["baseline_ns"] > 6 * 31e6
    assert best["low"] < best["gain"] < best["high"] and best["gain"] > 1 > worse["gain"]
    assert (crashed["verdict"], crashed["gain"]) == ("failed", None)


def test_the_advice_gives_the_settings_after_one_run(tried, monkeypatch):
    fields = dict.fromkeys(Advice.__slots__) | {"settings": ({"PAUSE_MS": "2"},)}
    monkeypatch.setattr(Profile, "advice", [Advice(**fields)] * 2)
    status, out, err = tried("--runs=2", "--format=json", "--", *TUNABLE)
    assert status == 0 and "making 4 runs, about 00:" in err
    assert [trial["env"] for trial in json.loads(out)["trials"]] == [{"PAUSE_MS": "2"}]


def test_a_program_with_no_advice_runs_once(tried):
    status, out, err = tried("--format=json", "--", *TUNABLE)
    assert (status, json.loads(out)["trials"]) == (0, []) and "--env" in err


def test_a_program_without_ops_is_timed_from_outside(tried):
    command = ("sh", "-c", "sleep ${NAP:-0.3}")
    result = json.loads(tried("--env=NAP=0", "--runs=2", "--format=json", "--", *command)[1])
    assert result["basis"] == "process" and result["baseline_ns"] > 300e6
    assert result["trials"][0]["gain"] > 1


def test_the_duration_ends_each_run_and_the_time_between_ops_counts(tried, pid_log):
    options = ("--env=PAUSE_MS=2", "--runs=2", "--duration=0.3", "--format=json")
    status, out, _ = tried(*options, "--", *TUNABLE, "endless", "daemon")
    result = json.loads(out)
    assert (status, result["basis"]) == (0, "work") and result["trials"][0]["gain"] > 1.5
    assert len(pid_log()) == 8 and not any(map(psutil.pid_exists, pid_log()))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_is_left_however_opprof_ends(pid_log, number):
    command = [*OPPROF, "try", "--env=PAUSE_MS=2", "--", *TUNABLE, "endless", "daemon"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as opprof:
        pids = wait_for(pid_log)
        os.killpg(opprof.pid, number)
        assert b"Traceback" not in opprof.communicate()[1] and opprof.returncode == -number
    if number == signal.SIGKILL:
        wait_for(lambda: not any(map(psutil.pid_exists, pids)))
    assert not any(map(psutil.pid_exists, pids))


def test_ctrl_c_prints_the_rounds_that_were_completed(tmp_path, monkeypatch):
    monkeypatch.setenv("RUN_LOG", str(log := tmp_path / "runs"))
    log.touch()
    command = [*OPPROF, "try", "--env=PAUSE_MS=2", "--runs=999", "--format=json", "--", *TUNABLE]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as opprof:
        wait_for(lambda: len(log.read_text().split()) > 4)
        opprof.send_signal(signal.SIGINT)
        result = json.load(opprof.stdout)
    assert opprof.returncode == -signal.SIGINT
    assert 2 <= result["runs"] <= len(log.read_text().split()) / 2


def test_a_command_that_fails_as_it_is_ends_the_trial(tried):
    status, out, err = tried("--env=A=1", "--", "sh", "-c", r"printf 'no \033[2Jdata'; exit 3")
    assert (status, out) == (2, "")
    assert r"no \x1b[2Jdata" in err and "exit status 3" in err and "run 2" not in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "no command to run"),
        ("true", "put -- before it"),
        ("--env THREADS -- true", "such as OMP_NUM_THREADS=1,2,4"),
        ("--runs 1 -- true", "2 runs or more"),
        ("--duration 0 -- true", "Raise --duration"),
        ("-- no-such-program", "command not found"),
        ("--env A=1,2,3,4,5 --env B=1,2,3,4,5 --env C=1,2,3,4,5 -- true", "Give fewer"),
    ],
)
def test_bad_input_gets_one_message(tried, arguments, message):
    status, out, err = tried(*arguments.split())
    assert (status, out) == (2, "") and message in err and err.count("\n") == 1

"""Programs whose limit is known, against their own stopwatches.

On a busy machine "starved" is the right verdict for any of them that computes. The program's own
limit must then be named as the second cause.
"""

import json
import re
import time

import numpy as np
import pytest

import opprof
from opprof.formats.report.verdict import verdict_lines
from tests.support.helpers import assert_one_message, cli, program_command, python, report_json, run


@pytest.fixture
def judge(record):
    def judge(*case, flags=(), **options):
        profile, printed, _ = record(program_command("verdict_cases", *case), *flags, **options)
        return profile, profile.verdict, json.loads(printed)

    return judge


def assert_limit(verdict, kind, cause):
    named = verdict.kind == kind or (verdict.kind == "starved" and verdict.second.name == cause)
    assert named, verdict.text


def assert_is_of_the_main_thread(profile):
    wall = profile.verdict.wall_time
    assert wall.tid == wall.process.pid == profile.processes[0].pid


def assert_is_of_the_loop(verdict, stopwatch):
    """The first iterations may be left out too, but no more than a poll's worth may be added."""
    assert stopwatch["loop_ns"] * 0.3 < verdict.wall_time.wall_ns < stopwatch["loop_ns"] * 1.1


def test_training_is_judged_without_building_the_optimizer_or_saving(judge, snapshot):
    profile, verdict, stopwatch = judge("training")
    assert_limit(verdict, "compute", "compute")
    assert_is_of_the_loop(verdict, stopwatch)
    assert verdict.startup_ns > stopwatch["start_ns"] - profile.processes[0].start_ns

    report = cli("report", snapshot).stdout.splitlines()
    sentence, shares = report[report.index(verdict.text) :][:2]
    [quoted] = re.findall(r"kernels take (\S+%)|(\S+%) goes on kernels", sentence)
    assert shares.startswith("Main thread of pid") and f"compute {''.join(quoted)}" in shares
    [startup] = [line for line in report if line.startswith("Start-up took")]
    assert "The time in the heading leaves" in startup


@pytest.mark.parametrize("case", [("slow_transform", 2), ("slow_transform", 0), ("slow_disk",)])
def test_a_trainer_that_waits_for_data_is_input_bound(judge, case):
    profile, verdict, stopwatch = judge(*case)
    assert verdict.kind == "input", verdict.text
    assert_is_of_the_main_thread(profile)
    assert verdict.causes["input"] == pytest.approx(stopwatch["share"], abs=0.15)


def test_the_lagging_rank_is_the_verdict(judge, snapshot, tmp_path):
    judge("ranks", tmp_path / "store")
    verdict = report_json(snapshot)["verdict"]
    assert (verdict["kind"], verdict["rank"]) == ("straggler", 1), verdict["text"]
    assert verdict["second"]["name"] == "asleep"
    report = cli("report", snapshot).stdout
    assert f"{verdict['text']}\nMain thread of rank 1," in report
    assert "Each step of rank 1: " in report and re.search(r"\nstep \d+ of rank \d ", report)
    steps = report_json(snapshot)["steps"]
    assert steps["lagging"]["split_ns"]["other"] > steps["steady"]["split_ns"]["other"]


def test_a_lack_of_cpu_does_not_hide_python(judge):
    _, verdict, _ = judge("python_beside_a_hog")
    assert {verdict.kind, verdict.second.name} in ({"overhead", "starved"}, {"starved", "python"})
    assert verdict.causes["python"] > 0.8 and verdict.waiting_for_cpu > 0.4


@pytest.mark.parametrize("case", ["onnx_loop", "paddle_loop"])
def test_a_loop_in_a_graph_is_the_executors_overhead(judge, case):
    profile, verdict, _ = judge(case)
    assert_limit(verdict, "overhead", "framework")
    assert_is_of_the_main_thread(profile)
    assert "Python-bound" not in verdict.text
    report = "\n".join(verdict_lines(profile)[1:])
    assert all(figure in report for figure in re.findall(r"for a CPU \S+%", verdict.text))
    assert verdict.causes["executor"] > verdict.causes.get("compute", 0)


def test_generation_is_judged_by_its_decoding(judge):
    _, verdict, stopwatch = judge("generation")
    assert_is_of_the_loop(verdict, stopwatch)
    assert verdict.wall_time.process.start_ns > stopwatch["start_ns"]
    assert_limit(verdict, "compute", "compute")


def test_a_pools_work_counts_for_the_thread_that_waits_for_it(judge):
    profile, verdict, _ = judge("pool")
    assert_limit(verdict, "compute", "compute")
    assert_is_of_the_main_thread(profile)
    assert verdict.in_other_threads > 0.5


@pytest.mark.parametrize("kind", ["TCPServer", "ThreadingTCPServer"])
def test_a_server_with_few_requests_is_idle(judge, kind):
    profile, verdict, _ = judge("server", kind)
    assert verdict.kind == "idle", verdict.text
    assert_is_of_the_main_thread(profile)
    assert verdict.causes["requests"] > 0.5


# Simulated: a host so large that each of the kernel's tables of sockets takes 15 ms to read.
SLOW_TABLES = """
import psutil, time

def read_slowly(process, kind, read=psutil.Process.net_connections):
    end_s = time.thread_time() + 0.015
    while time.thread_time() < end_s:
        pass
    return read(process, kind)

psutil.Process.net_connections = read_slowly
"""
# Simulated: a sample early in the run is so costly that no other follows.
SAMPLING_STOPS = """
from opprof.sampler.system.main_thread import MainThreadWatcher

def poll(watcher, *arguments, poll=MainThreadWatcher.poll):
    if watcher.figures.idle_ns > 0.2e9:
        watcher._budget.charge(1)
    poll(watcher, *arguments)

MainThreadWatcher.poll = poll
"""


def judge_a_server(snapshot, simulation):
    recorder = f"{simulation}\nimport runpy\nrunpy.run_module('opprof', run_name='__main__')"
    server = program_command("verdict_cases", "server", "ThreadingTCPServer")
    result = run(python(recorder, "record", "-o", snapshot, "--", *server))
    assert result.returncode == 0, result.stderr
    return opprof.load(snapshot).verdict


def test_slow_tables_of_sockets_do_not_stop_the_sampling_of_a_server(snapshot):
    verdict = judge_a_server(snapshot, SLOW_TABLES)
    assert verdict.kind == "idle" and verdict.causes["requests"] > 0.5, verdict.text
    wall = verdict.wall_time
    assert wall.process.main_thread.sampling_error_ns < wall.wall_ns / 2


def test_time_that_was_not_sampled_is_not_called_python(snapshot):
    verdict = judge_a_server(snapshot, SAMPLING_STOPS)
    assert verdict.kind == "idle" and verdict.causes["python"] < 0.25, verdict.text


def test_a_server_that_was_never_asked_is_not_judged_by_its_loading(judge):
    _, verdict, _ = judge("unasked_server")
    assert (verdict.kind, verdict.code) == ("idle", "no-requests"), verdict.text
    assert verdict.startup_ns > 0 and verdict.evidence["idle_ns"] > 0.5e9


def test_waiting_for_answers_is_not_idle(judge):
    _, verdict, _ = judge("client")
    assert verdict.code == "sleeping" and "requests" not in verdict.causes


def test_a_blocked_thread_is_given_its_line(record):
    source = """import opprof, time
for _ in range(10):
    with opprof.op("first"): pass
    time.sleep(0.1)
    with opprof.op("second"): pass
"""
    verdict = record(python(source)).profile.verdict
    assert verdict.code == "sleeping" and "just before the ops at <string>:5." in verdict.text


def test_a_framework_without_an_adapter_gets_no_verdict(judge, tmp_path):
    (tmp_path / "tensorflow.py").touch()  # simulated: only its name matters
    _, verdict, _ = judge("unseen", "tensorflow", env={"PYTHONPATH": str(tmp_path)})
    assert (verdict.kind, verdict.most_gain) == ("unknown", None) and "TensorFlow" in verdict.text


def test_a_framework_that_was_left_out_gets_no_verdict(judge):
    _, verdict, _ = judge("unseen", "onnxruntime", flags=["--frameworks", "numpy"])
    assert verdict.kind == "unknown" and "onnxruntime" in verdict.text


def test_a_program_without_steps_has_a_steady_state_and_a_warm_up(judge, snapshot):
    profile, verdict, stopwatch = judge("phases")
    assert_limit(verdict, "compute", "compute")
    assert_is_of_the_loop(verdict, stopwatch)
    assert verdict.startup_ns > 0.75e9

    # This time lies between two checkpoints, and over 0.1 s before the loop, where one is too.
    ops = {op["name"]: op["calls"] for op in report_json(snapshot, "--warmup", 0.62)["ops"]}
    assert ops["numpy.matmul"] == 100
    assert sum(ops.values()) < sum(op.calls for op in profile.ops.values())
    assert_one_message(cli("report", snapshot, "--warmup", 1000), "leaves nothing")


def test_a_block_is_judged_without_its_loading():
    matrix = np.ones((300, 300))
    with opprof.profile() as block:
        np.zeros(3).astype(np.float32)
        time.sleep(1)
        start_ns = time.monotonic_ns()
        for _ in range(40):
            matrix @ matrix
        loop_ns = time.monotonic_ns() - start_ns
    verdict = block.result().verdict
    assert verdict.kind == "compute", verdict.text
    assert verdict.startup_ns > 1e9 and verdict.wall_time.wall_ns < loop_ns * 1.1

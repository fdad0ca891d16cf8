"""Verdicts on real programs."""

from dataclasses import replace

import pytest

import opprof
from opprof.analysis.verdict.rules import judge
from tests.support.helpers import cli, program_command, python, report_json, run


def with_a_core_of_its_own(process):
    """Other tests run meanwhile, and would make every program a starved one."""
    times = {
        thread: time._replace(on_cpu_ns=time.on_cpu_ns + time.runnable_ns, runnable_ns=0)
        for thread, time in process.thread_times.items()
    }
    return replace(process, thread_times=times)


def test_programs_with_one_plain_limit_get_its_verdict(tmp_path):
    result = run(program_command("limited_by", tmp_path))
    assert result.returncode == 0, result.stderr
    expected = {
        "compute": ("compute", "Compute-bound"),
        "dispatch": ("overhead", "Overhead-bound"),
        "python": ("overhead", "Python-bound"),
        "sleeping": ("waiting", "Waiting"),
        "fft": ("unknown", "unclassified, most of it in aten::fft_fft2"),
    }
    for name, (kind, words) in expected.items():
        (process,) = opprof.load(tmp_path / f"{name}.opprof").processes
        verdict = judge([with_a_core_of_its_own(process)])
        assert (verdict.kind, words in verdict.text) == (kind, True), (name, verdict.text)
        assert sum(verdict.wall_time.shares.values()) == pytest.approx(1)

    verdict = report_json(tmp_path / "starved.opprof")["verdict"]
    assert verdict["kind"] == "starved" and "aten::" not in verdict["text"]
    assert verdict["scheduling"]["waiting_for_cpu"] > 0.4 and verdict["most_gain"] > 1.6
    assert sum(verdict["scheduling"].values()) == pytest.approx(1)
    assert verdict["shares"]["wait"] is None
    assert verdict["text"] in cli("report", tmp_path / "starved.opprof").stdout


def test_a_launched_program_is_judged_without_its_start_and_shutdown(record):
    code = """
import opprof, time
def spin(seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline: pass
spin(0.3)
for _ in range(40):
    with opprof.op("tick"): pass
    time.sleep(0.01)
print(time.monotonic_ns())
spin(0.6)
"""
    profile, loop_end_ns, _ = record(python(code))
    (time,) = profile.processes[0].thread_times.values()
    assert time.end_ns < int(loop_end_ns)
    assert profile.verdict.kind == "waiting"

"""Verdicts that hold under any load. `scripts/bench bottlenecks` checks the others."""

from tests.support.helpers import cli, program_command, python, report_json, run


def test_a_program_that_shares_its_core_is_starved(tmp_path):
    result = run(program_command("limited_by", tmp_path, "starved"))
    assert result.returncode == 0, result.stderr
    verdict = report_json(tmp_path / "starved.opprof")["verdict"]
    assert verdict["kind"] == "starved" and "aten::" not in verdict["text"]
    assert verdict["scheduling"]["waiting_for_cpu"] > 0.4 and verdict["most_gain"] > 1.6
    assert verdict["shares"]["compute"] > 0 and verdict["shares"]["wait"] is None
    assert verdict["text"] in cli("report", tmp_path / "starved.opprof").stdout


def test_a_launched_program_is_judged_without_its_start_and_shutdown(record):
    code = """
import opprof, time
def spin(seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline: pass
spin(0.3)
print(time.monotonic_ns())
for _ in range(40):
    with opprof.op("tick"): pass
    time.sleep(0.01)
print(time.monotonic_ns())
spin(0.6)
"""
    profile, printed, _ = record(python(code))
    loop_start_ns, loop_end_ns = map(int, printed.split())
    (time,) = profile.processes[0].thread_times.values()
    assert loop_start_ns - 100_000 < time.start_ns < time.end_ns < loop_end_ns
    assert profile.verdict.wall_time.scheduling.asleep > 0

"""A recording that was cut short says so, and a failure of opprof's own loses little."""

import json
import os
import signal
import subprocess
from dataclasses import replace

import pytest

import opprof
from opprof.analysis.profile import merge
from opprof.cli import main
from opprof.sampler.process import ProcessSampler
from tests.support import builders, traces
from tests.support.helpers import ROOT, calls, python, report_json, run, wait_for

TICKING = """
import opprof, select, sys
while not select.select([sys.stdin], [], [], 0.001)[0]:
    with opprof.op("tick"): pass
"""
TWO_PROCESSES = """
import opprof, os, sys, time
child = os.fork()
for _ in range(60):
    with opprof.op("good" if child else "bad"): time.sleep(0.01)
if child:
    os.wait()
    sys.exit(3)
"""


def test_killing_opprof_with_the_program_leaves_a_file_that_says_so(
    start_recording, record, snapshot, capsys
):
    viewer = start_recording(python(TICKING))
    wait_for(snapshot.exists)
    os.killpg(viewer.pid, signal.SIGKILL)
    viewer.communicate()
    partial = str(snapshot.rename(snapshot.with_name("partial")))
    assert report_json(partial)["complete"] is False

    # The killed recorder has left nothing in the way of the next.
    whole = record(python("import opprof\nwith opprof.op('tick'): pass")).profile
    assert whole.complete is True and not whole.warnings

    for arguments in (["report", partial], ["report", partial, "--format", "csv"]):
        assert main(arguments) == 0 and "recording is partial" in "".join(capsys.readouterr())
    main(["diff", str(snapshot), partial])
    assert "after: The recording is partial" in capsys.readouterr().out
    main(["diff", str(snapshot), partial, "--format", "json"])
    assert json.loads(capsys.readouterr().out)["complete"] == {"before": True, "after": False}


def test_a_program_that_is_killed_alone_was_recorded_to_its_end(record):
    code = "import opprof, os\nwith opprof.op('a'): pass\nos.kill(os.getpid(), 9)"
    assert record(["sh", "-c", '"$@"; exit 1', "sh", *python(code)], status=1).profile.complete


UNRECORDED_PARTS = {
    "limits itself": "resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))",
    "child under a limit": "os.system(f'ulimit -v 8000000; {sys.executable} -c pass')",
    "child without descriptors": """
resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))
with contextlib.suppress(OSError):
    while True: os.open(os.devnull, 0)
if not os.fork(): os._exit(0)
os.wait()
""",
}


@pytest.mark.parametrize("part", UNRECORDED_PARTS)
def test_a_job_with_an_unrecorded_part_is_not_complete(record, part):
    opening = "import contextlib, opprof, os, resource, sys\nwith opprof.op('a'): pass\n"
    profile = record(python(opening + UNRECORDED_PARTS[part])).profile
    assert calls(profile) == {"a": 1} and profile.complete is False


def test_a_snapshot_that_does_not_say_claims_nothing():
    profile = opprof.load(ROOT / "tests" / "fixtures" / "cpu_only.opprof")
    assert profile.complete is None and not profile.warnings


def test_a_block_is_complete_once_it_has_ended():
    with opprof.profile(frameworks="none") as block:
        assert block.result().complete is False
    assert block.result().complete is True


def test_a_trace_is_complete_unless_its_events_are_cut_off(tmp_path):
    trace = traces.write(tmp_path / "trace.json", traces.step())
    assert opprof.load(trace).complete is True
    trace.write_text(trace.read_text().rpartition('"ph"')[0])
    assert opprof.load(trace).complete is False


def test_merging_visits_each_file_once(tmp_path, monkeypatch):
    for number in range(30):
        builders.profile({"a": builders.totals([1])}, id=str(number)).save(tmp_path / str(number))
    visited = []

    def counting_merge(profiles):
        visited.extend(process for each in profiles for process in each.processes)
        return merge(profiles)

    monkeypatch.setattr("opprof.formats.loading.merge", counting_merge)
    assert calls(opprof.load(tmp_path)) == {"a": 30} and len(visited) == 30


def test_merging_keeps_the_last_word_on_each_process_and_names_the_host(tmp_path):
    early = builders.process({"a": builders.totals([1])}, complete=False)
    for name, process in {
        "early": early,
        "final": replace(early, complete=True),
        "other": replace(early, id="two", host="b"),
        "unknown": replace(early, id="three", complete=None),
    }.items():
        opprof.Profile((process,)).save(tmp_path / name)

    def merged(names):
        return opprof.load(*(tmp_path / name for name in names.split()))

    assert merged("early final").complete is True
    assert merged("final unknown").complete is None
    assert merged("final other").complete is False
    assert "The recording on b is partial" in merged("final other").warnings[0]


@pytest.mark.parametrize("broken", ["poll", "process", "poll process totals"])
def test_a_process_that_cannot_be_read_takes_no_other_along(monkeypatch, snapshot, broken):
    totals = ProcessSampler.totals

    def break_method(name):
        method = getattr(ProcessSampler, name)

        def failing(sampler, **options):
            if any(key.op.name == "bad" for key in totals(sampler).ops):
                raise IndexError("simulated")
            return method(sampler, **options)

        monkeypatch.setattr(ProcessSampler, name, failing)

    for name in broken.split():
        break_method(name)
    assert main(["record", "-o", str(snapshot), "--", *python(TWO_PROCESSES)]) == 3
    profile = opprof.load(snapshot)
    assert calls(profile)["good"] == 60 and profile.complete is False
    assert ("bad" in profile.ops) == ("totals" not in broken)
    assert sum("IndexError: simulated" in each for each in profile.warnings) == 1


def test_a_failure_outside_any_process_ends_nothing(monkeypatch, snapshot):
    monkeypatch.setattr("opprof.session.launched.find_blocked_agents", lambda *_: 1 / 0)
    assert main(["record", "-o", str(snapshot), "--", *python(TWO_PROCESSES)]) == 3
    profile = opprof.load(snapshot)
    assert calls(profile) == {"good": 60, "bad": 60}
    assert sum("ZeroDivisionError" in each for each in profile.warnings) == 1


@pytest.mark.parametrize("offset_s", [100_000, -5])
def test_the_duration_holds_on_a_shifted_clock(start_recording, snapshot, offset_s):
    shifted = ["unshare", "--map-root-user", "--time", f"--monotonic={offset_s}", "--fork"]
    if run([*shifted, "true"]).returncode:
        pytest.skip("time namespaces are not allowed here")
    viewer = start_recording([*shifted, *python(TICKING)], "--duration", "0.5")
    wait_for(snapshot.exists)
    profile = opprof.load(snapshot)
    with pytest.raises(subprocess.TimeoutExpired):
        viewer.wait(0)
    assert profile.complete is True and profile.duration_ns >= 0.5e9

import shutil
import subprocess
import sys

import opprof
from opprof.instrument.options import Options
from opprof.sampler.job import JobSampler
from opprof.sampler.listener import Listener
from opprof.target.launch.command import agent_environment
from tests.support.helpers import (
    OPPROF,
    ROOT,
    assert_one_message,
    calls,
    cli,
    python,
    report_json,
    run,
    wait_for,
)

TICKING = """
import opprof, select, sys
while not select.select([sys.stdin], [], [], 0.001)[0]:
    with opprof.op("tick"): pass
"""


def test_the_file_is_rewritten_while_the_program_runs(start_recording, snapshot):
    viewer = start_recording(python(TICKING))
    wait_for(snapshot.exists)
    first = opprof.load(snapshot)
    wait_for(lambda: opprof.load(snapshot).ops["tick"].calls > first.ops["tick"].calls)
    assert first.processes[0].exit_code is None
    assert viewer.communicate() == ("", "")
    assert opprof.load(snapshot).processes[0].exit_code == 0


def test_twenty_snapshots_never_make_the_program_wait(snapshot):
    code = """
import opprof, resource, select
def waits(): return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
with opprof.op("beat"): before = waits()
while not select.select([0], [], [], 0)[0]:
    with opprof.op("beat"): sum(range(5000))
print(waits() - before)
"""
    inbox = Listener()
    environment = agent_environment(inbox.contact(), Options())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(python(code), env=environment, **pipes) as program:
        sampler, beats = JobSampler(inbox, program.pid, (), Options()), 0
        for _ in range(20):
            wait_for(
                lambda known=beats: (
                    sampler.poll() or calls(sampler.capture().totals).get("beat", 0) > known
                )
            )
            sampler.capture().with_events().save(snapshot)
            earlier, beats = beats, calls(opprof.load(snapshot))["beat"]
            assert beats > earlier
        # The kernel may put it to sleep now and then by itself, as for a page fault.
        assert int(program.communicate()[0]) < 10
    sampler.finish()


def test_a_file_that_finds_no_room_leaves_the_old_one(tmp_path):
    earlier = '{"opprofVersion": "0.1.0"}'
    (tmp_path / "out").write_text(earlier)
    stored = ROOT / "tests" / "fixtures" / "torch_details.opprof"
    export = [*OPPROF, "export", stored, "--format", "chrome", "-o", "out"]
    result = run(["sh", "-c", 'ulimit -f 10; exec "$@"', "sh", *export], cwd=tmp_path)
    assert_one_message(result, "cannot write out", "has room")
    assert [path.read_text() for path in tmp_path.iterdir()] == [earlier]


def test_warmup_counts_from_the_first_op(record):
    code = """
import opprof, time
time.sleep(1)
with opprof.op("a"): time.sleep(0.6)
for _ in range(300):
    with opprof.op("a"): pass
"""
    profile = record(python(code), "--warmup", "0.5").profile
    assert calls(profile) == {"a": 300}
    assert profile.ops["a"].max_ns < 0.5e9


def test_a_run_that_is_all_warmup_says_so(record):
    profile, _, stderr = record(
        python("import opprof\nwith opprof.op('a'): pass"), "--warmup", "60"
    )
    assert not profile.ops and "ended during the warm-up" in stderr


def test_after_its_duration_the_program_runs_on_uncounted(start_recording, snapshot):
    viewer = start_recording(
        python(TICKING + "with opprof.op('late'): exit(3)"), "--duration", "0.3"
    )
    wait_for(snapshot.exists)
    counted = calls(opprof.load(snapshot))
    assert viewer.poll() is None
    viewer.communicate()
    assert viewer.returncode == 3 and calls(opprof.load(snapshot)) == counted
    assert list(counted) == ["tick"]


def test_a_snapshot_whose_folder_went_away_is_rescued(tmp_path):
    (tmp_path / "gone").mkdir()
    code = "import opprof, shutil\nwith opprof.op('a'): shutil.rmtree('gone')"
    command = ("record", "-o", "gone/x", "--", *python(code))
    result = cli(*command, cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    [rescued] = tmp_path.glob("rescued-*")
    assert result.returncode == 2 and str(rescued) in result.stderr
    assert calls(opprof.load(rescued)) == {"a": 1}


def test_top_without_a_terminal_prints_the_table_after_the_output(snapshot):
    code = "import opprof\nwith opprof.op('mine'): print('first')\nexit(4)"
    result = cli("top", "-o", snapshot, "--", *python(code))
    assert result.returncode == 4
    assert result.stdout == "first\n" + cli("report", snapshot).stdout
    assert "\nmine " in result.stdout


def test_a_command_that_is_not_utf8_is_kept_as_text(record, tmp_path):
    script = tmp_path / "caf\udce9.py"
    script.write_text("import opprof\nwith opprof.op('a'): pass")
    for command in ([sys.executable, script], [shutil.which("true"), script]):
        assert record(command).profile.processes[0].command[1].endswith("caf\\xe9.py")


def test_a_wrappers_exit_status_is_kept_apart_from_its_childs(record):
    wrapper = [
        "sh",
        "-c",
        '"$@"; exit 3',
        "sh",
        *python("import opprof\nwith opprof.op('a'): pass"),
    ]
    profile = record(wrapper, status=3).profile
    assert (profile.exit_code, [each.exit_code for each in profile.processes]) == (3, [None])


def test_a_recording_keeps_its_overhead_estimate(record, snapshot):
    code = """
import opprof, time
end = time.monotonic() + 0.2
while time.monotonic() < end:
    with opprof.op("op"): pass
"""
    overhead = record(python(code)).profile.overhead
    assert overhead > 0 and report_json(snapshot)["overhead"] == overhead

"""Under `record`, a program finds everything as it would without opprof."""

import os
import signal
import sys

import pytest

import opprof
from opprof.model.timeline import MAX_EVENTS
from tests.support.helpers import (
    PROGRAMS,
    calls,
    find_python,
    program_command,
    python,
    run,
    wait_for,
)

SELF = PROGRAMS / "describe_self.py"


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture(params=["script", "module", "console script", "shell wrapper"])
def command(request, tmp_path):
    arguments = ["--nested", "two words", "--", "-o"]
    if request.param == "script":
        return [sys.executable, SELF, *arguments]
    if request.param == "module":
        return [sys.executable, "-m", "describe_self", *arguments]
    if request.param == "console script":
        return [script(tmp_path / "tool", f"#!{sys.executable}\n{SELF.read_text()}"), *arguments]
    wrapper = f'#!/bin/sh\n"{sys.executable}" "{SELF}" "$@"\nexit $?'
    return [script(tmp_path / "wrapper", wrapper), *arguments]


@pytest.mark.parametrize("own_sitecustomize", [False, True])
def test_the_program_sees_no_difference(record, command, tmp_path, own_sitecustomize):
    (tmp_path / "sitecustomize.py").write_text("print('my sitecustomize')")
    options = {"cwd": PROGRAMS, "env": {"PYTHONPATH": str(tmp_path) if own_sitecustomize else None}}
    plain = run(command, **options)
    profile, stdout, stderr = record(command, **options)
    if own_sitecustomize:
        stdout = stdout.removeprefix("my sitecustomize\n")  # opprof's own interpreter ran it too
    assert (stdout, stderr) == (plain.stdout, plain.stderr)
    assert ("my sitecustomize" in stdout) == own_sitecustomize
    assert calls(profile) == {"ran": 1}


def test_a_broken_sitecustomize_fails_as_it_would_have(record, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("1 / 0")
    command = ["sh", "-c", f'PYTHONPATH="$PYTHONPATH:{tmp_path}" "{sys.executable}" "{SELF}"']
    plain = run(command)
    assert "ZeroDivisionError" in plain.stderr and record(command).stderr == plain.stderr


def test_the_agent_adds_nothing_to_the_programs_modules(record):
    listing = python("import sys; print(*sys.modules)")
    assert record(listing).stdout == run(listing).stdout


def test_input_and_inherited_descriptors_are_the_programs(record, tmp_path):
    (tmp_path / "extra").write_text("from a descriptor")
    with open(tmp_path / "extra") as extra:
        code = f"import os; print(input(), os.read({extra.fileno()}, 99).decode())"
        stdout = record(python(code), input="from stdin\n", pass_fds=[extra.fileno()]).stdout
    assert stdout == "from stdin from a descriptor\n"


def test_the_c_locale_is_passed_on_as_it_came(record):
    unset = {name: None for name in os.environ if name.startswith(("LC_", "LANG"))}
    assert record(["sh", "-c", "echo ${LC_CTYPE-unset}"], env=unset).stdout == "unset\n"


def test_a_script_without_a_first_line_runs_in_the_shell(record, tmp_path):
    assert record([script(tmp_path / "bare", "echo $1"), "hello"]).stdout == "hello\n"


def test_a_program_that_replaces_itself_keeps_both_halves(record):
    code = (
        "import opprof, os, sys\nwith opprof.op('first'): pass\nos.execv(sys.argv[1], sys.argv[1:])"
    )
    assert calls(record(python(code, *program_command("describe_self"))).profile) == {
        "first": 1,
        "ran": 1,
    }


@pytest.mark.parametrize(
    ("ending", "status"), [("SIGKILL", -9), ("SIGTERM", -15), ("SIGINT", -2), ("_exit", 7)]
)
def test_calls_are_exact_however_the_program_ends(record, ending, status):
    profile = record(program_command("counted_then_killed", 123_457, ending), status=status).profile
    assert profile.ops["aten::neg_"].calls == 123_457
    assert profile.processes[0].exit_code == (status if status > 0 else 128 - status)


def test_a_kill_in_mid_run_loses_no_finished_call(start_recording, snapshot, tmp_path):
    code = """
import itertools, mmap, opprof, os, sys
finished = memoryview(mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 8)).cast("Q")
print(os.getpid(), flush=True)
for finished[0] in itertools.count():
    with opprof.op("spin"): pass
"""
    counter = tmp_path / "counter"
    counter.write_bytes(bytes(8))

    def finished():
        return int.from_bytes(counter.read_bytes(), sys.byteorder)

    viewer = start_recording(python(code, counter))
    pid = int(viewer.stdout.readline())
    wait_for(lambda: finished() > 500_000)
    os.kill(pid, signal.SIGKILL)
    assert viewer.wait() == -signal.SIGKILL
    assert opprof.load(snapshot).ops["spin"].calls - finished() in (0, 1)


def test_ten_million_ops_past_a_stalled_viewer(start_recording, snapshot):
    def resident_kb_after(ops):
        viewer.stdin.write(f"{ops}\n")
        return int(viewer.stdout.readline())

    viewer = start_recording(program_command("ops_on_request"))
    early_kb = resident_kb_after(200_000)
    viewer.send_signal(signal.SIGSTOP)
    late_kb = resident_kb_after(9_800_000)
    viewer.send_signal(signal.SIGCONT)
    _, stderr = viewer.communicate()

    profile = opprof.load(snapshot)
    assert profile.ops["aten::neg_"].calls == 10_000_000
    assert len(profile.processes[0].timeline.events) > 0.99 * MAX_EVENTS and not profile.lost_events
    assert late_kb - early_kb < 1024
    assert viewer.returncode == 1 and stderr.endswith("ValueError: the program's own failure\n")


def test_a_child_that_came_and_went_during_a_stall_is_counted(start_recording, snapshot):
    viewer = start_recording(
        [
            "sh",
            "-c",
            'echo; read go; "$@" >/dev/null; echo',
            "sh",
            *program_command("describe_self"),
        ]
    )
    viewer.stdout.readline()
    viewer.send_signal(signal.SIGSTOP)
    viewer.stdin.write("\n")
    viewer.stdout.readline()
    viewer.send_signal(signal.SIGCONT)
    viewer.communicate()
    assert calls(opprof.load(snapshot)) == {"ran": 1}


def test_the_program_outlives_a_killed_recorder(start_recording):
    code = "import opprof, os\nprint(flush=True)\ninput()\nos.fork() and os.wait()\n"
    viewer = start_recording(python(code + "with opprof.op('a'): print('alive')"))
    viewer.stdout.readline()
    viewer.kill()
    viewer.wait()
    assert viewer.communicate("\n") == ("alive\nalive\n", "")


@pytest.mark.parametrize("version", ["2.7", "3.8", "3.10", "3.12", "3.13", "3.14", "3.15"])
def test_other_pythons_run_undisturbed(record, version):
    interpreter = find_python(version)
    profile, stdout, stderr = record([interpreter, "-c", "import sys; print(sys.path)"])
    assert stdout == run([interpreter, "-c", "import sys; print(sys.path)"]).stdout
    expected = "needs CPython 3.10" if version in ("2.7", "3.8") else "imported no framework"
    assert expected in profile.warnings[0] and stderr.count("\n") == 1

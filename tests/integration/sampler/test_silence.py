"""When no op arrives, opprof says why."""

import subprocess
import sys

import pytest

import opprof
from opprof.sampler.why_no_ops import blocking_flag, find_blocked_agents
from tests.support.hangs import wait_for_snapshot
from tests.support.helpers import python

NAP = f'"{sys.executable}" {{}} -c "import time; time.sleep(1.5)"; exit'


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["true"], "no Python process under this command"),
        (python("pass"), "imported no framework that opprof knows"),
        ([sys.executable, "-I", "-c", "pass"], "-I flag"),
        (["sh", "-c", NAP.format("-S")], "-S flag"),
        (["sh", "-c", "PYTHONPATH=. " + NAP.format("")], "replaced PYTHONPATH"),
        (["sh", "-c", "env -i A=1 " + NAP.format("")], "cleared its environment"),
    ],
)
def test_the_reason_is_given_once_and_kept(record, command, reason):
    profile, _, stderr = record(command)
    assert reason in stderr and stderr.count("\n") == 1
    assert reason in profile.warnings[0] and not profile.ops


def test_a_child_without_the_agent_is_reported_even_after_ops(record):
    code = """
import opprof, subprocess, sys, time
with opprof.op("a"): time.sleep(0.5)
subprocess.run([sys.executable, "-E", "-c", "import time; time.sleep(3.5)"])
"""
    assert "-E flag" in record(python(code)).stderr


def test_a_process_that_loses_the_agent_in_an_exec_is_reported(start_recording, snapshot):
    code = """
import os, sys
os.environ["PYTHONPATH"] = "."
os.execv(sys.executable, [sys.executable, "-c", "import numpy; input()"])
"""
    recorder = start_recording(python(code))
    wait_for_snapshot(snapshot, lambda profile: "started Python anew" in str(profile.warnings))
    assert "started Python anew" in recorder.communicate("\n", timeout=60)[1]
    assert opprof.load(snapshot).complete is False


@pytest.mark.parametrize(("folder", "blocked"), [("compile_worker", False), ("other", True)])
def test_nobody_is_blamed_for_torch_compiles_workers(tmp_path, folder, blocked):
    script = tmp_path / "torch" / "_inductor" / folder / "__main__.py"
    script.parent.mkdir(parents=True)
    script.write_text("import os; os.write(1, b'.'); os.read(0, 1)")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, script], **pipes) as worker:
        worker.stdout.read(1)
        assert bool(find_blocked_agents(worker.pid, ())) == blocked


@pytest.mark.parametrize(
    ("command", "blocked"),
    [
        ("python3.11 -uE x.py", True),
        ("python -X dev -S x.py", True),
        ("python x.py -I", False),
        ("python -m tool -S", False),
        ("python -WIgnore x.py", False),
        ("gcc -I .", False),
    ],
)
def test_only_the_interpreters_own_flags_count(command, blocked):
    assert bool(blocking_flag(command.split())) == blocked

"""Runs real programs under the real command."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / "tests" / "programs"
OPPROF = [sys.executable, "-m", "opprof"]


def program_command(name, *arguments):
    return [sys.executable, str(PROGRAMS / f"{name}.py"), *map(str, arguments)]


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def run(command, *, env=None, **options):
    """`env` is added to the environment; a value of None takes a variable out."""
    merged = {
        name: value for name, value in (os.environ | (env or {})).items() if value is not None
    }
    options.setdefault("input", "")
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=merged, timeout=240, **options
    )


def cli(*arguments, **options):
    return run([*OPPROF, *arguments], **options)


def report_json(*arguments):
    result = cli("report", *arguments, "--format", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def calls(profile):
    return {name: op.calls for name, op in profile.ops.items()}


def assert_adds_up(profile):
    assert abs(sum(op.ratio for op in profile.ops.values()) - 1) < 1e-9
    for op in profile.ops.values():
        assert op.self_ns <= op.total_ns
        assert op.min_ns <= op.p50_ns <= op.p99_ns <= op.max_ns
        assert op.totals.histogram.counts.sum() == op.calls
        assert all(phase.calls <= op.calls for phase in op.phases.values())


def assert_one_message(result, *words):
    assert result.returncode == 2
    assert result.stdout == ""
    assert result.stderr.startswith("opprof: ") and result.stderr.count("\n") == 1, result.stderr
    for word in words:
        assert word in result.stderr


def wait_for(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def find_python(version):
    environment = os.environ | {"PYENV_VERSION": version}
    if path := shutil.which(f"python{version}"):
        ask = [path, "-c", "import sys; print(sys.executable)"]
        if found := subprocess.run(ask, capture_output=True, text=True, env=environment).stdout:
            return found.strip()
    pytest.skip(f"Python {version} is not installed")

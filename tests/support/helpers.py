"""Runs real programs under the real command."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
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
    """Checks figures that are recorded separately against each other."""
    assert profile.ops
    for op in profile.ops.values():
        histogram = op.totals.histogram
        assert histogram.counts.sum() == op.calls
        assert op.self_ns <= op.total_ns
        assert all(phase.calls <= op.calls for phase in op.phases.values())
        if not op.totals.approximate:  # there, the extremes are taken from the histogram
            assert op.min_ns * op.calls <= op.total_ns <= op.max_ns * op.calls
            # A bucket's middle is within 3.2% of every value in the bucket.
            extremes_ns = tuple(histogram.middles_ns[[0, -1]])
            assert extremes_ns == pytest.approx((op.min_ns, op.max_ns), rel=0.032)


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
    # Under a sanitizer, the one on PATH has another build of opprof than the one being tested.
    if version == sysconfig.get_python_version():
        return sys.executable
    environment = os.environ | {"PYENV_VERSION": version}
    if path := shutil.which(f"python{version}"):
        ask = [path, "-c", "import sys; print(sys.executable)"]
        if found := subprocess.run(ask, capture_output=True, text=True, env=environment).stdout:
            return found.strip()
    pytest.skip(f"Python {version} is not installed")

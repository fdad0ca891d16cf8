import contextlib
import gc
import os
import signal
import subprocess
import sys
from typing import NamedTuple

import pytest

pytest.register_assert_rewrite("tests.support.helpers", "tests.support.running")

import opprof  # noqa: E402
from tests.support.helpers import OPPROF, cli  # noqa: E402

# Idle threads of NumPy's BLAS spin for a while in every process that a test starts.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Without cached bytecode, every process that imports torch or Paddle would compile it afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# A shell starts a background job with SIGINT ignored, and the programs that tests interrupt would
# inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # likewise under nohup


class Recorded(NamedTuple):
    profile: opprof.Profile
    stdout: str
    stderr: str


@pytest.fixture
def snapshot(tmp_path):
    return tmp_path / "run.opprof"


@pytest.fixture
def no_automatic_gc():
    """For a test that lists its own process's events, as a collection would add one at random."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def record(snapshot):
    def record(command, *flags, status=0, **options):
        snapshot.unlink(missing_ok=True)  # a run that records nothing would leave the last one's
        result = cli("record", "-o", snapshot, *flags, "--", *command, **options)
        assert result.returncode == status, result.stderr
        return Recorded(opprof.load(snapshot), result.stdout, result.stderr)

    return record


@pytest.fixture
def start_recording(snapshot):
    """Starts `opprof record` in a process group of its own, and ends that group afterwards."""
    started = []

    def start(command, *flags, prefix=()):
        process = subprocess.Popen(
            [*prefix, *OPPROF, "record", "-o", snapshot, *flags, "--", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            bufsize=1,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()

import contextlib
import itertools
import os
import platform
import signal
import subprocess

import pytest

from tests.support.helpers import program_command, python, run
from tests.support.running import Program, Viewer

_SEIZE = "import ctypes, sys; sys.exit(ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), 0, 0))"


@pytest.fixture(scope="session", autouse=True)
def _require_ptrace():
    if platform.machine() != "x86_64":
        pytest.skip("opprof attaches on x86-64 only")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as sibling:
        if run(python(_SEIZE, sibling.pid)).returncode:
            pytest.skip("ptrace is not permitted here")


@pytest.fixture
def keep():
    """Ends a process that the test started, and its group, afterwards."""
    kept = []
    yield lambda process: kept.append(process) or process
    for process in kept:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


@pytest.fixture
def start(keep):
    def start(*state, prefix=(), interpreter=None, **options):
        command = program_command("obedient", *state)
        program = keep(Program([*prefix, interpreter or command[0], *command[1:]], **options))
        program.do("0")
        return program

    return start


@pytest.fixture
def attach(keep, tmp_path):
    numbers = itertools.count()

    def attach(pid, *flags, **options):
        snapshot = tmp_path / f"{next(numbers)}.opprof"
        return keep(Viewer(pid, snapshot, *flags, **options)).wait_until_attached()

    return attach

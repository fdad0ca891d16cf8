import contextlib
import itertools
import os
import platform
import signal

import pytest

from tests.support.helpers import program_command
from tests.support.running import Program, Viewer, require_ptrace


@pytest.fixture(scope="session", autouse=True)
def _require_ptrace():
    if platform.machine() != "x86_64":
        pytest.skip("opprof attaches on x86-64 only")
    require_ptrace()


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

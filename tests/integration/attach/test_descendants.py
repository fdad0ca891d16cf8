"""--pid on a launcher."""

import shlex
import sys

import pytest

from tests.support.helpers import PROGRAMS, program_command, wait_for
from tests.support.running import Program

FORK = (
    "import opprof",
    "def fork(count):\n"
    " if not (child := os.fork()):\n"
    "  for _ in range(count):\n"
    "   with opprof.op('work'): pass\n"
    "  os._exit(0)\n"
    " assert os.waitpid(child, 0)[1] == 0\n"
    " return child",
)


def calls_by_pid(profile):
    return {each.pid: sum(op.whole.calls for op in each.ops.values()) for each in profile.processes}


def test_children_forked_after_attaching_are_counted_however_brief(start, attach):
    program = start()
    program.do(*FORK, "fork(1)")
    viewer = attach(program.pid)
    program.mark(100)
    expected = program.do("{fork(count): count for count in range(1, 21)}")
    assert calls_by_pid(viewer.detach()) == {program.pid: 100} | expected
    program.do("fork(1)")
    program.assert_ends_well()


def test_a_shell_stands_for_the_pythons_under_it(keep, attach):
    shell = keep(Program(["sh", "-c", f"{shlex.join(program_command('obedient'))} | cat"]))
    pid = shell.do("os.getpid()")
    viewer = attach(shell.pid)
    shell.mark(5)
    assert calls_by_pid(viewer.detach()) == {pid: 5}
    shell.assert_ends_well()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_from_before_and_after_attaching(start, attach, method):
    program = start()
    program.do(
        "import multiprocessing, on_request",
        "del sys.modules['__main__'].__file__",  # or a spawned worker would run the script again
        f"context = multiprocessing.get_context({method!r})",
        "before = context.Pool(1)",
        "before.apply(on_request.mark, [9])",
    )
    viewer = attach(program.pid)
    program.do("after = context.Pool(1)", "0")
    wait_for(lambda: program.do("all(p.apply(on_request.is_watched) for p in (before, after))"))
    expected = program.do(
        "{before.apply(on_request.mark, [3]): 3, after.apply(on_request.mark, [4]): 4}"
    )
    profile = viewer.detach()
    assert calls_by_pid(profile) == expected and not profile.warnings


def test_torchrun_brings_its_ranks(keep, attach):
    options = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", *options]
    launcher = keep(Program([*torchrun, PROGRAMS / "on_request.py"]))
    pids = dict(launcher.answer() for _ in range(2))
    viewer = attach(launcher.pid, "--duration", 0.5)
    assert "2 processes under it" in viewer.greeting
    profile = viewer.result()
    assert {each.rank: each.pid for each in profile.processes} == pids
    assert all(calls_by_pid(profile).values()) and launcher.poll() is None
    launcher.terminate()
    launcher.communicate()

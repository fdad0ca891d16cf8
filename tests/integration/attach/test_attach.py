"""Processes in every state and place, and viewers that come and go."""

import os
import shutil
import signal
from pathlib import Path

import psutil
import pytest

import opprof
from opprof.instrument import _native, layout
from tests.support.helpers import OPPROF, calls, cli, find_python, program_command, python, wait_for
from tests.support.running import Program, footprint, require, status


@pytest.fixture(scope="module")
def marks_for_any_python(tmp_path_factory):
    """An environment in which a Python of another version can import opprof's marks."""
    folder = tmp_path_factory.mktemp("marks")
    shutil.copytree(Path(opprof.__file__).parent, folder / "opprof")
    shutil.copy(_native.__file__, folder / "opprof" / "instrument")
    return os.environ | {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize("state", ["busy", "accept", "sleep", "join"])
@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"])
def test_counts_are_exact_whatever_the_main_thread_does(
    start, attach, marks_for_any_python, version, state
):
    program = start(state, interpreter=find_python(version), env=marks_for_any_python)
    program.mark(7)
    viewer = attach(program.pid)
    program.mark(100)
    profile = viewer.detach()
    assert calls(profile) == {"work": 100} and not profile.warnings
    [process] = profile.processes
    assert process.pid == program.pid and process.command[-1] == state
    assert process.exit_code is None
    program.assert_ends_well()


@pytest.mark.parametrize(
    "namespaces",
    ["--mount", "--pid --fork --mount-proc", "--net", "--user --map-root-user", "--uts --ipc"],
)
def test_a_process_in_another_namespace(start, attach, namespaces):
    program = start(prefix=require(["unshare", *namespaces.split()]))
    [pid] = [each.pid for each in psutil.Process(program.pid).children()] or [program.pid]
    viewer = attach(pid)
    program.mark(5)
    profile = viewer.detach()
    assert calls(profile) == {"work": 5} and profile.processes[0].pid == pid
    program.assert_ends_well()


def test_a_process_whose_clock_is_offset_is_put_on_ours(start, attach):
    program = start(prefix=require(["unshare", "--time", "--fork", "--monotonic", "900000"]))
    viewer = attach(program.pid)
    program.mark(5)
    profile = viewer.detach()
    assert calls(profile) == {"work": 5} and 0 < profile.duration_ns < 100e9


def test_a_process_that_cannot_see_opprofs_files_or_write_anywhere(start, attach):
    program = start(prefix=require(["unshare", "--mount"]))
    program.mark(1)
    hidden = {Path(_native.__file__).parent, Path(opprof.instrument.__file__).resolve().parent}
    for folder in (*hidden, "/dev/shm", "/tmp"):
        assert program.do(f"os.system('mount -t tmpfs -o ro none {folder}')") == 0
    viewer = attach(program.pid)
    program.mark(5)
    assert calls(viewer.detach()) == {"work": 5}


def test_a_python_that_ignores_the_environment_is_attached_to_all_the_same(keep, attach):
    program = keep(
        Program([*program_command("obedient")[:1], "-I", *program_command("obedient")[1:]])
    )
    program.mark(1)
    viewer = attach(program.pid)
    program.mark(5)
    assert calls(viewer.detach()) == {"work": 5}


def test_twenty_attaches_each_start_from_zero_and_pile_nothing_up(start, attach):
    program = start()
    program.mark(1)
    threads = footprint(program.pid)[0]
    footprints, epochs = [], set()
    for count in range(1, 21):
        viewer = attach(program.pid)
        program.mark(count)
        profile = viewer.detach()
        assert calls(profile) == {"work": count}
        epochs.add((profile.processes[0].id, profile.processes[0].epoch))
        program.mark(1000)
        wait_for(lambda: footprint(program.pid)[0] == threads)
        footprints.append(footprint(program.pid))
    assert len(epochs) == 20
    assert footprints[-1][:2] == footprints[0][:2]
    # The C library keeps a thread's stack and heap for reuse; a leak would add 15 or more.
    assert footprints[-1][2] - footprints[4][2] < 8
    program.assert_ends_well()


def test_a_second_viewer_joins_the_first_and_outlasts_it(start, attach):
    program = start()
    first = attach(program.pid, "--nested")
    program.mark(10)
    second = attach(program.pid)
    program.mark(5)
    assert calls(first.detach()) == {"work": 15}
    program.mark(1)
    profile = second.detach()
    assert calls(profile) == {"work": 16} and profile.nested
    assert "as it was found" in profile.warnings[0]


def test_a_viewer_joins_a_launched_program_and_leaves_its_recording_whole(keep, attach, snapshot):
    launcher = keep(
        Program([*OPPROF, "record", "-o", snapshot, "--", *program_command("obedient")])
    )
    launcher.mark(10)
    viewer = attach(launcher.do("os.getpid()"))
    launcher.mark(5)
    assert calls(viewer.detach()) == {"work": 15}
    launcher.mark(1)
    launcher.assert_ends_well()
    assert calls(opprof.load(snapshot)) == {"work": 16}


@pytest.mark.parametrize("first", ["block", "viewer"])
def test_a_viewer_and_a_profile_block_leave_each_other_alone(start, attach, first):
    program = start()
    begin = "import opprof", "run = opprof.profile().__enter__()", "0"
    if first == "block":
        program.do(*begin)
    viewer = attach(program.pid)
    if first == "viewer":
        program.do(*begin)
    program.mark(5)
    assert calls(viewer.detach()) == {"work": 5}
    program.mark(2)
    assert program.do("run.__exit__(None, None, None)", "run.result().ops['work'].calls") == 7
    viewer = attach(program.pid)
    program.mark(3)
    assert calls(viewer.detach()) == {"work": 3}


def test_a_duration_ends_the_recording_and_not_the_process(start, attach):
    program = start()
    program.tell("import opprof", "while True:\n with opprof.op('work'): time.sleep(0.001)", "0")
    profile = attach(program.pid, "--duration", 0.5).result()
    assert profile.ops["work"].calls and profile.duration_ns >= 0.5e9
    assert program.poll() is None


@pytest.mark.parametrize("ending", ["os._exit(0)", "os.kill(os.getpid(), 9)", "sys.exit(0)"])
def test_the_recording_ends_with_the_process_and_has_every_call(start, attach, ending):
    program = start()
    viewer = attach(program.pid)
    program.mark(50)
    program.tell(ending)
    assert calls(viewer.result()) == {"work": 50}
    assert program.communicate() == ("", "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_other_signals_detach_and_save_too(start, attach, number):
    program = start()
    viewer = attach(program.pid)
    program.mark(3)
    viewer.send_signal(number)
    assert calls(viewer.result()) == {"work": 3}


def test_a_stopped_viewer_holds_nothing_up(start, attach):
    program = start()
    viewer = attach(program.pid)
    viewer.send_signal(signal.SIGSTOP)
    program.mark(300_000)
    viewer.send_signal(signal.SIGCONT)
    assert calls(viewer.detach()) == {"work": 300_000}


def test_the_program_sees_next_to_nothing_of_it(start, attach):
    program = start()
    look = (
        "import signal",
        "[sys.path, len(sys.meta_path), dict(os.environ), threading.active_count(), os.getcwd(),"
        " [*signal.pthread_sigmask(0, [])], os.close(fd := os.dup(0)) or fd]",
    )
    before, modules = program.do(*look), set(program.do("list(sys.modules)"))
    signals = [status(program.pid, each) for each in ("SigBlk", "SigIgn")]
    profile = attach(program.pid).detach()
    assert "imported no framework" in profile.warnings[0]
    assert program.do(*look) == before
    assert [status(program.pid, each) for each in ("SigBlk", "SigIgn")] == signals
    assert set(program.do("list(sys.modules)")) == modules


def test_top_alone_lists_the_pythons_but_not_opprof(start, attach, keep):
    program = start()
    viewer, other = attach(program.pid), keep(Program(["cat"]))
    listed = {line.split()[0]: line for line in cli("top").stdout.splitlines() if line}
    assert "obedient.py" in listed[str(program.pid)]
    assert not {str(viewer.pid), str(other.pid)} & set(listed)


def test_top_without_a_terminal_prints_the_table_when_the_process_ends(keep):
    waits_for_a_viewer = (
        "import opprof, sys, time\nprint(0, flush=True)\n"
        "while opprof.instrument._native.active_segment() is None: time.sleep(0.01)\n"
        "time.sleep(0.5)\nwith opprof.op('work'): pass"
    )
    program = keep(Program(python(waits_for_a_viewer)))
    program.answer()
    result = cli("top", "--pid", program.pid)
    assert result.returncode == 0 and "\nwork " in result.stdout


def test_detaching_gives_the_address_space_back_under_busy_threads(start, attach):
    def shared_mb():
        maps = psutil.Process(program.pid).memory_maps()
        return sum(each.size for each in maps if each.path == "/memfd:opprof") >> 20

    program = start()
    program.do(
        "import numpy, opprof; x, running = numpy.ones(1000), True",
        "def work():\n while running:\n  with opprof.step(): numpy.exp(x)",
        "threads = [threading.Thread(target=work) for _ in range(3)]",
        "len([each.start() for each in threads])",
    )
    for _ in range(2):
        viewer = attach(program.pid, "--sites")
        assert shared_mb() > 150
        wait_for(viewer.snapshot.exists)
        assert calls(viewer.detach())["numpy.exp"] > 0
        wait_for(lambda: shared_mb() < 12 + (layout.Segment.events.size >> 20))
    program.do("running = False", "0")
    program.assert_ends_well()


def test_a_loop_over_the_modules_is_not_disturbed(start, attach):
    program = start()
    program.do("import numpy; loop = iter(sys.modules); before = list(sys.modules)", "0")
    attach(program.pid, "--sites", "--shapes", "--memory").detach()
    assert program.do("list(loop) == before")

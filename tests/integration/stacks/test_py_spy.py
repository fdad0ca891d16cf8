"""The real py-spy, on real programs. `scripts/bench stack_shares` measures its accuracy."""

import contextlib
import os
import platform
import signal
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

import opprof
from opprof.analysis.stacks.files import is_own
from opprof.analysis.stacks.flame import Detail, flame
from opprof.cli.commands.doctor.probes import Probe
from opprof.errors import OpprofError
from opprof.instrument.options import Options
from opprof.sampler.stacks import py_spy, sampler
from opprof.session.feed import SavedFeed
from opprof.session.launched import LaunchedSession
from tests.support.helpers import cli, program_command, python, wait_for
from tests.support.running import Program, Viewer, require, require_ptrace
from tests.support.viewer import on_screen

BUSY = """
import opprof, select, time
def work():
    with opprof.op("work"):
        time.sleep(0.002)
work()
print(0, flush=True)
until = time.monotonic() + 120
while time.monotonic() < until and not select.select([0], [], [], 0)[0]:
    work()
"""


@pytest.fixture(scope="module", autouse=True)
def _require_permission():
    require_ptrace()


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    path = tmp_path_factory.mktemp("stacks") / "run.opprof"
    command = program_command("hot_spots", 1.2, "long", "tiny")
    result = cli("record", "--rate", 400, "-o", path, "--", *command)
    assert (result.returncode, result.stderr) == (0, "")
    return opprof.load(path)


def graph(profile, **detail):
    return flame({each.id: each.stacks for each in profile.processes}, Detail(**detail))


def box(root, function):
    return next(each for each in root.walk() if each.name.text.partition(" (")[0] == function)


def share(box, kind):
    return box.kinds_ns.get(kind, 0) / box.time_ns


def spies(pid):
    found = []
    for child in psutil.Process(pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if child.name() == "py-spy":
                found.append(child)
    return found


def in_this_process(command, until, then_s=0.0, **options):
    """The program runs until its input ends, so a slow machine only makes it take longer."""
    session = LaunchedSession(Probe, command, Options(stacks=True, **options))
    session.start()
    try:
        wait_for(lambda: time.sleep(0.1) or until(session.next_reading().totals), timeout=120)
        time.sleep(then_s)
    finally:
        printed, _ = session.child.communicate(timeout=60)
        session.close()
    return session.next_reading().profile(), printed


def has_samples(profile):
    return any(each.stacks and each.stacks.sampled_ns for each in profile.processes)


def test_the_screen_shows_the_sampled_share_of_a_planted_hot_spot(marked):
    root = graph(marked)

    @on_screen(lambda: SavedFeed(marked))
    async def look(viewer):
        await viewer.press("5")
        for function in ("long_hot_spot", "tiny_hot_spot"):
            await viewer.press("slash", *function[:8], "enter")
            percent = (await viewer.line_with(f"◆ {function}")).split("≈")[1].partition("%")[0]
            assert abs(float(percent) - 100 * box(root, function).time_ns / root.time_ns) <= 0.5
            await viewer.press("escape")

    look()


def test_ops_are_under_the_functions_that_ran_them_and_no_others(marked):
    root = graph(marked)
    for function in ("long_hot_spot", "tiny_hot_spot"):
        assert share(box(root, function), "between") > 0
        assert share(box(root, function), "op") == 0
    assert box(box(box(root, "long_op"), "long"), "compute").time_ns > 0
    assert box(box(root, "tiny_ops"), "tiny").time_ns > 0


def test_a_sleeping_monitor_thread_does_not_head_the_stacks(marked):
    [main] = graph(marked).children
    assert "MainThread" in main.text
    assert box(graph(marked, idle_threads=True), "monitor").time_ns > 0


def test_overlapping_runs_of_py_spy_count_nothing_twice(marked):
    intervals = marked.processes[0].stacks.intervals
    ends_ns = intervals["start_ns"] + intervals["duration_ns"]
    assert (intervals["start_ns"][1:] >= ends_ns[:-1]).all()
    assert intervals["duration_ns"].sum() == graph(marked).time_ns


def test_torchs_tiny_ops_stay_out_of_a_hot_spot_between_them(monkeypatch):
    monkeypatch.setattr(sampler, "_MAX_HEAD_START_NS", 0)  # sampling an import is costly
    profile, _ = in_this_process(program_command("sampled_torch"), has_samples, 1, rate_hz=400)
    root = graph(profile)
    assert share(box(root, "hot_spot"), "between") and not share(box(root, "hot_spot"), "op")
    assert box(box(box(root, "tiny_ops"), "aten::linear"), "compute").time_ns
    assert box(box(root, "long_op"), "aten::matmul").time_ns


def test_ctrl_c_keeps_the_last_window(start_recording, snapshot):
    viewer = start_recording(python(BUSY), "--stacks")
    viewer.stdout.readline()
    first = set(wait_for(lambda: spies(viewer.pid)))
    wait_for(lambda: first.isdisjoint(spies(viewer.pid)))  # by when the next one is sampling
    last_window_ns = time.monotonic_ns()
    time.sleep(0.4)
    os.killpg(viewer.pid, signal.SIGINT)
    assert "py-spy" not in viewer.communicate(timeout=60)[1]
    [process] = opprof.load(snapshot).processes
    last = process.stacks.intervals[-1]
    assert last["start_ns"] + last["duration_ns"] > last_window_ns


def test_no_py_spy_outlives_a_killed_opprof(start_recording):
    viewer = start_recording(python(BUSY), "--rate", "1")
    running = wait_for(lambda: spies(viewer.pid))
    viewer.kill()

    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(is_gone, running)), timeout=3)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="opprof attaches on x86-64 only")
def test_attached_in_another_pid_namespace(snapshot):
    prefix = require(["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"])
    sleeper = "import threading, time\nthreading.Thread(target=lambda: time.sleep(99)).start()"
    with Program([*prefix, *python(sleeper + BUSY)]) as program:
        try:
            program.answer()
            [inner] = psutil.Process(program.pid).children()
            viewer = Viewer(inner.pid, snapshot, "--stacks", "--duration", "1.5")
            said = viewer.communicate(timeout=60)[1]
        finally:
            program.kill()
    assert viewer.returncode == 0, said
    root = graph(opprof.load(snapshot))
    assert [each.text for each in root.children] == ["thread 1 (MainThread)"]
    assert box(root, "work").time_ns > 0


def test_children_are_sampled_up_to_a_limit_and_helpers_not_at_all(monkeypatch):
    sampled, start = set(), py_spy._start
    monkeypatch.setattr(py_spy, "_start", lambda *args: sampled.add(args[1]) or start(*args))
    parent = f"""
import subprocess, sys
codes = ["open(0).read()", {BUSY!r}, {BUSY!r}]
for each in [subprocess.Popen([sys.executable, "-c", code]) for code in codes]:
    each.wait()
"""
    monkeypatch.setattr(sampler, "_MAX_HEAD_START_NS", 0)
    monkeypatch.setattr(sampler, "MAX_SAMPLED_PROCESSES", 1)
    profile, _ = in_this_process(
        python(parent), lambda now: has_samples(now) and any("--pid" in w for w in now.warnings)
    )
    assert sampled and sampled <= {each.pid for each in profile.processes if each.ops}
    assert sum(bool(each.stacks.sampled_ns) for each in profile.processes) == 1
    assert not spies(os.getpid())


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (None, "pip install py-spy"),
        ("echo 'Error: Unsupported version of Python: 3.99.0' >&2; exit 1", "3.99.0"),
    ],
)
def test_without_a_py_spy_that_works_the_ops_are_still_counted(
    monkeypatch, tmp_path, script, words
):
    fake = tmp_path / "py-spy"
    fake.write_text(f"#!/bin/sh\n{script}")
    fake.chmod(0o755)
    found = str(fake) if script else None
    monkeypatch.setattr(py_spy, "shutil", SimpleNamespace(which=lambda name, **_: found))
    profile, _ = in_this_process(python(BUSY), lambda now: now.ops and now.warnings, 0.05)
    [warning] = profile.warnings
    assert words in warning and "pip install" in warning and profile.ops["work"].calls > 1
    with pytest.raises(OpprofError, match=words):
        py_spy.try_on(os.getpid())


def test_a_refusal_names_the_remedy(start_recording, snapshot):
    prefix = require(["setpriv", "--bounding-set=-sys_ptrace"])
    shielded = "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)"
    # As a child, so that py-spy has no head start on the shield.
    command = python("import subprocess, sys; subprocess.run(sys.argv[1:])")
    viewer = start_recording(command + python(shielded + BUSY), "--stacks", prefix=prefix)
    viewer.stdout.readline()
    time.sleep(3)
    said = viewer.communicate(timeout=60)[1]
    assert viewer.returncode == 0 and said.count("\n") == 1, said
    assert "may not read" in said and "SYS_PTRACE" in said
    assert opprof.load(snapshot).ops["work"].calls > 1


def test_a_library_outside_site_packages_is_not_ones_own_code(record, tmp_path):
    (tmp_path / "lib-1.0.dist-info").mkdir()
    (tmp_path / "lib-1.0.dist-info/RECORD").write_text("lib.py,,\n")
    (tmp_path / "lib.py").write_text(
        "import opprof, time\n"
        "def fit(): inner()\n"
        "def inner():\n"
        "    until = time.monotonic() + 1.5\n"
        "    while time.monotonic() < until:\n"
        "        with opprof.op('work'): time.sleep(0.002)\n"
    )
    (main := tmp_path / "main.py").write_text("import lib\nlib.fit()\n")
    profile = record([sys.executable, main], "--stacks").profile
    own = {each.path for each in profile.processes[0].stacks.frames if is_own(each)}
    assert str(main) in own and str(tmp_path / "lib.py") not in own
    assert profile.functions[0].function == "fit"

"""The borrowed thread gets everything back, also when opprof dies with it in hand."""

import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.support.helpers import PROGRAMS, calls, program_command, run, wait_for
from tests.support.running import NOBODY, Viewer, as_user, status, wait_until_asleep


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    library = tmp_path_factory.mktemp("probe") / "probe.so"
    compiler = [os.environ.get("CXX", "g++"), "-O2", "-shared", "-fPIC", "-o", library]
    subprocess.run([*compiler, PROGRAMS / "register_probe.cpp"], check=True)
    return f"import ctypes; probe = ctypes.CDLL({str(library)!r})"


def kill_injectors_at_every_step(pid):
    result = run(program_command("dying_injector", pid))
    assert result.returncode == 0 and int(result.stdout) > 25, result.stderr


def signal_state(pid):
    return [status(pid, each) for each in ("SigBlk", "SigPnd", "ShdPnd", "TracerPid")]


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="the probe needs AVX2")
def test_registers_errno_and_the_red_zone_survive_a_kill_at_every_step(start, probe):
    program = start()
    before = signal_state(program.pid)
    program.do(
        probe,
        "def flag(name): return ctypes.c_int.in_dll(probe, name)",
        "def stop_on_request():\n"
        " while not flag('has_started'): time.sleep(0.01)\n"
        " print(0, flush=True); input(); flag('should_stop').value = 1",
        "threading.Thread(target=stop_on_request).start()",
    )
    assert program.do("probe.run_spin()") == 0
    kill_injectors_at_every_step(program.pid)
    assert program.do("") == 1
    assert signal_state(program.pid) == before
    program.assert_ends_well()


def test_a_blocked_call_goes_on_after_a_kill_at_every_step(start, probe):
    program = start()
    program.do(probe, "import signal", "len(signal.pthread_sigmask(0, [signal.SIGUSR1]))")
    before = signal_state(program.pid)
    program.tell("print(0, flush=True)", "probe.read_once()")
    program.answer()
    wait_until_asleep(program.pid)
    kill_injectors_at_every_step(program.pid)
    print(flush=True, file=program.stdin)
    assert program.answer() == 1 and signal_state(program.pid) == before
    program.assert_ends_well()


@pytest.mark.parametrize("call", ["read_once", "poll_once"])
def test_native_code_sees_no_eintr(start, attach, probe, call):
    program = start()
    program.tell(probe, "print(0, flush=True)", f"probe.{call}()")
    program.answer()
    wait_until_asleep(program.pid)
    attach(program.pid).detach()
    print(flush=True, file=program.stdin)
    assert program.answer() == 1


def test_a_blocked_write_is_not_cut_short(start, keep, snapshot):
    program = start()
    program.tell("written = os.write(2, b'x' * 1_000_000)", "written")
    assert program.stderr.read(1) == "x"
    viewer = keep(Viewer(program.pid, snapshot))
    assert "waiting for process" in viewer.stderr.readline()
    program.stderr.read(999_999)
    assert program.answer() == 1_000_000
    viewer.wait_until_attached().detach()


def test_writes_that_flow_are_not_cut_short_either(start, attach):
    program = start()
    program.tell(
        "import select, subprocess; block, counts = os.urandom(4 << 20), []",
        "reader = subprocess.Popen(['cksum'], stdin=-1, stdout=-1); print(0, flush=True)",
        "while not select.select([0], [], [], 0)[0]:\n"
        " counts.append(os.write(reader.stdin.fileno(), block))",
        "input(); got = reader.communicate()[0].split()[1]",
        "{*counts} == {len(block)} and int(got) == sum(counts)",
    )
    program.answer()
    for _ in range(2):
        attach(program.pid).detach()
    assert program.do("")


@pytest.mark.parametrize(("rest", "whole"), [("far.send(b'def')", b"abcdef"), ("0", b"abc")])
def test_a_read_that_waits_for_all_is_not_cut_short(start, attach, rest, whole):
    program = start()
    program.do(
        "import socket; server = socket.create_server(('127.0.0.1', 0))",
        "far = socket.create_connection(server.getsockname()); near, _ = server.accept()",
        f"def finish(): input(); {rest}; far.close()",
        "far.send(b'abc')",
    )
    program.do(
        "threading.Thread(target=finish).start(); print(0, flush=True)",
        "near.recv(6, socket.MSG_WAITALL)",
    )
    wait_until_asleep(program.pid)
    attach(program.pid).detach()
    assert program.do("") == whole


def test_every_signal_reaches_the_program_during_attaches(start, keep, snapshot):
    program = start()
    program.do(
        "import signal; reader, writer = os.pipe(); os.set_blocking(writer, False)",
        "signal.signal(signal.SIGRTMIN, lambda *_: None); signal.set_wakeup_fd(writer)",
        "0",
    )
    sent = 0
    for _ in range(3):
        viewer = keep(Viewer(program.pid, snapshot, "--duration", 0.01))
        while viewer.poll() is None and sent < 60_000:
            program.send_signal(signal.SIGRTMIN)  # these queue, so none merges with another
            sent += 1
            time.sleep(0.001)
        viewer.result()
    assert program.do("len(os.read(reader, 1 << 16))") == sent


def test_only_the_programs_user_reaches_the_segment_and_nothing_is_left(start, attach, tmp_path):
    def on_disk():
        return {*Path("/dev/shm").iterdir(), *(tmp_path / "home").rglob("*")}

    (home := tmp_path / "home").mkdir()
    home.chmod(0o777)
    options = {"cwd": home, "env": os.environ | {"HOME": str(home), "TMPDIR": str(home)}}
    program = start(prefix=as_user(NOBODY), **options)
    before = on_disk()
    viewer = attach(program.pid, **options)
    program.mark(3)
    for pid in (program.pid, viewer.pid):
        assert psutil.Process(pid).net_connections("inet") == []
        links = Path(f"/proc/{pid}/fd").iterdir()
        segment = next(each for each in links if "memfd:opprof" in os.readlink(each))
        assert "Permission denied" in run([*as_user(NOBODY - 1), "head", "-c1", segment]).stderr
    assert calls(viewer.detach()) == {"work": 3}
    program.assert_ends_well()
    assert not [
        each for each in on_disk() - before if "opprof" in each.name or home in each.parents
    ]


def test_root_runs_nothing_that_the_programs_user_has_planted(start, attach, tmp_path):
    (planted := tmp_path / "planted").mkdir()
    trap = f"import os\nif os.geteuid() == 0: open({str(tmp_path / 'sprung')!r}, 'w')"
    for name in ("sitecustomize", "psutil", "_opprof_agent"):
        (planted / f"{name}.py").write_text(trap)
    environment = os.environ | {"PYTHONPATH": str(planted), "PATH": f"{planted}:/usr/bin:/bin"}
    program = start(prefix=as_user(NOBODY), cwd=planted, env=environment)
    viewer = attach(program.pid)
    program.mark(3)
    assert calls(viewer.detach()) == {"work": 3}
    assert not (tmp_path / "sprung").exists()
    wait_for(lambda: psutil.Process(program.pid).num_threads() == 1)
    assert program.do("os.geteuid()") == NOBODY

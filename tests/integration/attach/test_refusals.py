"""Each cause has its own message, and the process stays as it was."""

import os
import signal
import subprocess

import pytest

from tests.support.helpers import (
    OPPROF,
    assert_one_message,
    find_python,
    program_command,
    python,
    run,
    wait_for,
)
from tests.support.running import NOBODY, Program, as_user, footprint, require, status

PTRACE = 101


@pytest.fixture
def refuse(snapshot):
    def refuse(pid, *words, prefix=(), output=os.devnull):
        assert_one_message(run([*prefix, *OPPROF, "record", "--pid", pid, "-o", output]), *words)

    return refuse


@pytest.fixture
def refuse_and_leave_alone(refuse):
    def refuse_and_leave_alone(program, *words, **options):
        before = footprint(program.pid)
        refuse(program.pid, *words, **options)
        assert footprint(program.pid) == before
        assert program.do("[name for name in sys.modules if 'opprof_agent' in name]") == []
        program.assert_ends_well()

    return refuse_and_leave_alone


def test_no_such_pid(refuse, snapshot):
    snapshot.write_text("\n\x06opprof, kept")
    refuse(2**22 + 1, "there is no process", "opprof top", output=snapshot)
    assert snapshot.read_text().endswith("kept")


def test_an_unwritable_path_is_found_before_attaching(start, refuse_and_leave_alone, tmp_path):
    refuse_and_leave_alone(start(), "missing", output=tmp_path / "missing" / "run.opprof")


def test_a_process_that_has_exited(refuse):
    with subprocess.Popen(["true"]) as zombie:
        wait_for(lambda: status(zombie.pid, "State").startswith("Z"))
        refuse(zombie.pid, "has exited")


def test_a_thread_is_answered_with_its_process(start, refuse):
    program = start("sleep")
    refuse(program.do("threading.get_native_id()"), "is a thread", f"--pid {program.pid}")


def test_not_python(keep, refuse):
    program = keep(Program(["cat"]))
    refuse(program.pid, "(cat) is not Python")
    assert program.communicate("still here") == ("still here", "")


@pytest.mark.parametrize(
    ("version", "named"), [("2.7", "Python 2.7"), ("3.9", "Python 3.9"), ("3.14t", "free-threaded")]
)
def test_an_unsupported_python(keep, refuse, version, named):
    program = keep(Program([find_python(version), "-uc", "import sys; print(0); sys.stdin.read()"]))
    program.answer()
    before = footprint(program.pid)
    refuse(program.pid, named, "3.10 to 3.15")
    assert footprint(program.pid) == before
    program.assert_ends_well()


def test_an_unsupported_processor_simulated(start, refuse_and_leave_alone):
    refuse_and_leave_alone(start(), "x86-64 only", "i686", prefix=require(["setarch", "i686"]))


def test_another_users_process(start, refuse_and_leave_alone):
    refuse_and_leave_alone(start(), "another user (root)", "sudo", prefix=as_user(NOBODY))


def test_root_without_the_capability_is_not_told_to_use_sudo(start):
    program = start(prefix=as_user(NOBODY))
    in_a_container = require(["setpriv", "--bounding-set=-sys_ptrace"])
    result = run([*in_a_container, *OPPROF, "top", "--pid", program.pid])
    assert_one_message(result, "CAP_SYS_PTRACE", "--cap-add")
    assert "sudo" not in result.stderr
    program.assert_ends_well()


@pytest.mark.parametrize(("scope", "remedy"), [(1, "ptrace_scope=0"), (3, "reboot")])
def test_yama_simulated(start, refuse_and_leave_alone, scope, remedy):
    """The setting is mounted over the kernel's, and a seccomp filter refuses as Yama would."""
    setting = (
        "mount -t tmpfs none /proc/sys/kernel && mkdir /proc/sys/kernel/yama && "
        f'echo {scope} >/proc/sys/kernel/yama/ptrace_scope && exec "$@"'
    )
    prefix = require(["unshare", "--mount", "sh", "-c", setting, "sh"])
    prefix += [*as_user(NOBODY), *program_command("seccomp_filter", PTRACE, "deny")]
    program = start(prefix=as_user(NOBODY))
    refuse_and_leave_alone(program, f"ptrace_scope is {scope}", remedy, prefix=prefix)


def test_a_security_policy(start, refuse_and_leave_alone):
    prefix = program_command("seccomp_filter", PTRACE, "deny")
    refuse_and_leave_alone(start(), "security policy", "opprof top -- COMMAND", prefix=prefix)


def test_a_process_that_has_made_itself_non_dumpable(start, refuse_and_leave_alone):
    program = start(prefix=as_user(NOBODY))
    assert program.do("import ctypes", "ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)") == 0
    refuse_and_leave_alone(program, "non-dumpable", prefix=as_user(NOBODY))


def test_a_debugger_is_named(start, keep, refuse_and_leave_alone):
    program = start()
    seize = "import ctypes, sys; print(ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), 0, 0))"
    debugger = keep(Program(python(f"{seize}; sys.stdout.flush(); input()", program.pid)))
    assert debugger.answer() == 0
    before = footprint(program.pid)
    result = run([*OPPROF, "top", "--pid", program.pid])
    assert_one_message(result, "debugger", f"pid {debugger.pid}", "Detach")
    assert footprint(program.pid) == before
    debugger.communicate("\n")
    program.assert_ends_well()


def test_a_stopped_process_stays_stopped(start, refuse):
    program = start()
    program.send_signal(signal.SIGSTOP)
    wait_for(lambda: status(program.pid, "State").startswith("T"))
    refuse(program.pid, "is stopped", f"kill -CONT {program.pid}")
    assert status(program.pid, "State").startswith("T")
    program.send_signal(signal.SIGCONT)
    program.assert_ends_well()


def test_an_agent_of_another_version_simulated(start, attach, refuse):
    program = start()
    attach(program.pid).detach()
    program.do("package = sys.__spec__._opprof_agent", "package.version += 1", "0")
    refuse(program.pid, "another version", "restart the process")
    assert program.do("package.module('agent').is_on()") is False
    program.assert_ends_well()


def test_a_process_that_may_not_start_a_thread(start, refuse):
    program = start(prefix=as_user(NOBODY))
    program.do("import resource", "resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))")
    refuse(program.pid, "cannot start a thread", "limits")
    program.assert_ends_well()


def test_a_process_with_no_descriptor_to_spare(start, refuse):
    program = start()
    program.do("import resource", "resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))")
    refuse(program.pid, "open files")
    program.assert_ends_well()


def test_a_limit_on_file_size_that_would_kill(start, refuse):
    program = start()
    program.do("import resource", "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))")
    program.do("import signal", "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)", "0")
    refuse(program.pid, "file size", "prlimit")
    program.assert_ends_well()

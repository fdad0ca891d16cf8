"""Under `record`, signals reach the program once, and opprof stops and ends as the program does."""

import os
import signal
import subprocess
import time

import psutil
import pytest

import opprof
from tests.support.helpers import OPPROF, program_command, python, run, wait_for
from tests.support.terminal import Terminal

CATCHABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
WAITS = python("import os; print(os.getpid(), flush=True); print('got', input())")


@pytest.fixture
def counting(start_recording):
    # NumPy's threads in opprof would die of a signal that they did not block.
    viewer = start_recording(
        program_command("counts_signals"), prefix=["env", "OPENBLAS_NUM_THREADS=2"]
    )
    assert viewer.stdout.readline() == "ready\n"
    return viewer


def assert_no_more_arrive(viewer):
    os.kill(viewer.pid, signal.SIGRTMAX)  # this is passed on after any that were wrongly doubled
    assert int(viewer.stdout.readline()) == signal.SIGRTMAX
    assert viewer.communicate()[0] == "" and viewer.returncode == 0


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to opprof", "to the group"])
def test_each_signal_arrives_exactly_once(counting, send):
    # SIGCONT would cancel a stopping signal that is pending.
    for batch in (CATCHABLE - {signal.SIGCONT, signal.SIGRTMAX}, {signal.SIGCONT}):
        for number in batch:
            send(counting.pid, number)
        assert sorted(int(counting.stdout.readline()) for _ in batch) == sorted(batch)
    assert_no_more_arrive(counting)


def test_no_signal_is_made_up_after_opprof_has_been_stopped_for_a_while(counting):
    counting.send_signal(signal.SIGSTOP)
    time.sleep(0.7)  # longer than any of its waits
    counting.send_signal(signal.SIGCONT)
    assert int(counting.stdout.readline()) == signal.SIGCONT
    assert_no_more_arrive(counting)


def test_real_time_signals_are_not_merged(counting):
    for _ in range(50):
        counting.send_signal(signal.SIGRTMIN)
    assert {int(counting.stdout.readline()) for _ in range(50)} == {signal.SIGRTMIN}
    assert_no_more_arrive(counting)


def test_opprofs_own_limit_on_cpu_time_is_not_the_programs(counting):
    viewer = psutil.Process(counting.pid)
    viewer.rlimit(psutil.RLIMIT_CPU, (0, psutil.RLIM_INFINITY))
    wait_for(lambda: viewer.rlimit(psutil.RLIMIT_CPU)[0])  # the kernel raises it with each SIGXCPU
    assert_no_more_arrive(counting)


def test_an_ignored_hangup_stays_ignored(snapshot):
    plain = run(["nohup", *program_command("describe_self")])
    recorded = run(
        ["nohup", *OPPROF, "record", "-o", snapshot, "--", *program_command("describe_self")]
    )
    assert recorded.stdout == plain.stdout != run(program_command("describe_self")).stdout


def test_the_job_stops_and_continues_as_a_whole(snapshot):
    # The kernel ignores SIGTSTP in a group that has no parent in its session.
    in_own_group = python("import os, sys; os.setpgid(0, 0); os.execv(sys.argv[1], sys.argv[1:])")
    command = [*in_own_group, *OPPROF, "record", "-o", snapshot, "--", *WAITS]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as viewer:
        try:
            program = psutil.Process(int(viewer.stdout.readline()))
            for send, number in [(os.killpg, signal.SIGTSTP), (os.kill, signal.SIGTTIN)]:
                send(viewer.pid, number)
                stop = wait_for(lambda: os.waitid(os.P_PID, viewer.pid, os.WSTOPPED | os.WNOHANG))
                assert (stop.si_status, program.status()) == (number, psutil.STATUS_STOPPED)
                send(viewer.pid, signal.SIGCONT)
                wait_for(lambda: program.status() != psutil.STATUS_STOPPED)
            assert viewer.communicate("it\n", 60)[0] == "got it\n" and viewer.returncode == 0
        finally:
            if viewer.returncode is None:
                os.killpg(viewer.pid, signal.SIGKILL)


def test_ctrl_c_ends_a_shells_loop(start_recording):
    loop = ["bash", "-c", 'for _ in 1 2; do "$@"; done', "bash"]
    shell = start_recording(WAITS, prefix=loop)
    shell.stdout.readline()
    os.killpg(shell.pid, signal.SIGINT)
    assert shell.stdout.readline() == "" and shell.wait() == -signal.SIGINT


def test_opprof_dumps_no_core_of_its_own(start_recording, snapshot, tmp_path):
    with_cores = ["sh", "-c", 'cd "$0"; ulimit -c "$(ulimit -Hc)"; exec "$@"', tmp_path]
    code = "import opprof, os, resource\nresource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
    code += "with opprof.op('a'): pass\nos.abort()"
    viewer = start_recording(python(code), prefix=with_cores)
    end = os.waitid(os.P_PID, viewer.pid, os.WEXITED | os.WNOWAIT)
    assert (end.si_code, end.si_status) == (os.CLD_KILLED, signal.SIGABRT)
    assert opprof.load(snapshot).exit_code == 128 + signal.SIGABRT


def test_the_screen_passes_on_what_means_nothing_to_it():
    code = "import opprof, time\nwhile True:\n with opprof.op('nap'): time.sleep(0.01)"
    terminal = Terminal([*OPPROF, "top", "--", *python(code)], size=(120, 30))
    try:
        terminal.wait_for("nap ")
        terminal.process.send_signal(signal.SIGUSR1)
        terminal.wait_for(f"exited {128 + signal.SIGUSR1}")
        terminal.type("q")
        assert terminal.finish()[0] == -signal.SIGUSR1
    finally:
        terminal.close()

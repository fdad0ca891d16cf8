"""Past a limit the program runs on, calls stay exact where they can, and the rest is reported."""

import pytest

from opprof.instrument import layout
from tests.support.helpers import calls, python, run
from tests.support.memory_programs import EVERY_TABLE_FULL, PRINT_RESIDENT_KB


def test_too_many_op_names_share_a_row(record):
    code = "import opprof\nfor n in range(20_000):\n  with opprof.op(f'op {n}'): pass"
    profile = record(python(code)).profile
    assert sum(calls(profile).values()) == 20_000
    assert profile.ops["op 0"].calls == 1 and profile.ops["(other ops)"].calls > 10_000
    assert "(other ops)" in profile.warnings[0]


def test_too_many_range_names_cost_no_op_its_row(record):
    code = """
import opprof
for n in range(20_000):
    with opprof.range(f"step {n}"), opprof.op("work"): pass
with opprof.op("late"): pass
"""
    profile = record(python(code)).profile
    assert calls(profile) == {"work": 20_000, "late": 1}
    assert sum(each.calls for each in profile.ranges.values()) == 20_000
    assert "(other ranges)" in profile.warnings[0]


def test_a_long_name_is_cut_even_within_a_letter(record):
    profile = record(python("import opprof\nwith opprof.op('漢' * 1_000_000): pass")).profile
    [name] = profile.ops
    assert name.startswith("漢" * (layout.MAX_NAME_BYTES // 3)) and len(name) < 400
    assert "which are cut" in profile.warnings[0]


def test_short_threads_share_slots(record):
    code = """
import opprof, threading
for _ in range(3000):
    thread = threading.Thread(target=opprof.op("request")(lambda: None))
    thread.start()
    thread.join()
"""
    profile = record(python(code)).profile
    assert calls(profile) == {"request": 3000} and not profile.warnings
    assert len(profile.processes[0].threads) < 100 and profile.rows("thread")[0].group is None


def test_a_large_thread_pool_costs_no_op_its_name_or_a_call(record):
    code = """
import threading, torch, opprof
x, barrier = torch.ones(1), threading.Barrier(100)
def work():
    for n in range(100):
        with opprof.op(f"op {n}"): pass
    barrier.wait()
    for _ in range(500):
        x.neg()  # releases the GIL, so threads really meet in the shared row
for _ in range(100):
    threading.Thread(target=work).start()
"""
    profile = record(python(code)).profile
    assert calls(profile) == {f"op {n}": 100 for n in range(100)} | {
        "aten::ones": 1,
        "aten::neg": 50_000,
    }
    assert not profile.warnings


def test_with_every_table_full_the_target_grows_by_less_than_64_mb(record):
    command = python(EVERY_TABLE_FULL + PRINT_RESIDENT_KB)
    profile, resident_kb, _ = record(command)
    assert (int(resident_kb) - int(run(command).stdout)) * 1024 < 64e6
    assert len(profile.processes[0].threads) == 1 + layout.MAX_THREADS
    assert any("threads were running ops at once" in warning for warning in profile.warnings)


def test_a_fork_inside_an_op_counts_nothing_twice(record):
    code = """
import opprof, os
with opprof.op("before"): pass
with opprof.range("around"), opprof.op("forking"), opprof.phase("compute"):
    child = os.fork()
with opprof.op("before"): pass
if child: os.wait()
"""
    profile = record(python(code)).profile
    assert calls(profile) == {"before": 3, "forking": 1}
    assert len(profile.processes) == 2 and profile.ranges["around"].calls == 1


def test_the_program_may_close_and_reuse_every_descriptor(record, tmp_path):
    code = """
import opprof, os, sys
os.closerange(3, 1024)
files = [open(sys.argv[1], "a") for _ in range(20)]
with opprof.op("after"): pass
"""
    assert calls(record(python(code, tmp_path / "mine")).profile) == {"after": 1}
    assert (tmp_path / "mine").read_bytes() == b""


def test_greenlets_that_interleave_marks_are_all_counted(record):
    code = """
import greenlet, opprof
main = greenlet.getcurrent()
def task():
    with opprof.step(), opprof.op("task"), opprof.phase("compute"): main.switch()
for each in [greenlet.greenlet(task) for _ in range(300)] * 2: each.switch()
with opprof.op("after"): pass
"""
    profile = record(python(code)).profile
    assert calls(profile) == {"task": 300, "after": 1} and profile.steps.count == 300
    assert profile.ops["after"].self_ns == profile.ops["after"].total_ns
    assert not profile.warnings


def test_a_daemon_runs_on_and_is_named(start_recording):
    code = """
import opprof, os, sys
detached, tell = os.pipe()
if os.fork(): os.read(detached, 1), sys.exit()
os.setsid()
if os.fork(): os._exit(0)
print(os.getpid(), flush=True)
os.write(tell, b".")
os.closerange(2, 1024)
os.read(0, 1)
with opprof.op("late"): print("alive", flush=True)
"""
    viewer = start_recording(python(code))
    pid = int(viewer.stdout.readline())
    assert viewer.wait() == 0
    stdout, stderr = viewer.communicate("\n")
    assert stdout == "alive\n" and "outlived the command" in stderr
    assert f"--pid {pid}" in stderr


def test_a_worker_that_ends_just_after_its_parent_is_no_daemon(record):
    code = """
import opprof, os, sys, time
(ready, tell), (parent_has_gone, held) = os.pipe(), os.pipe()
if os.fork(): os.read(ready, 1), sys.exit()
os.close(held)
with opprof.op("work"): pass
os.write(tell, b".")
os.read(parent_has_gone, 1)
with opprof.op("shut down"): time.sleep(0.2)
"""
    profile = record(python(code)).profile
    assert calls(profile) == {"work": 1, "shut down": 1} and not profile.warnings


def test_forks_and_an_exit_among_daemon_threads_that_run_ops(record):
    code = """
import numpy, opprof, os, sys, threading
sys.setswitchinterval(1e-4)
def work(x=numpy.ones(1000)):
    while True:
        with opprof.step(), opprof.op("busy"): numpy.exp(x)  # releases the GIL
for _ in range(3): threading.Thread(target=work, daemon=True).start()
for _ in range(20):
    if not os.fork():
        with opprof.op("child"): pass
        os._exit(0)
    assert os.wait()[1] == 0
sys.exit(7)
"""
    profile = record(python(code), "--sites", "--shapes", "--memory", status=7).profile
    assert calls(profile)["child"] == 20 and len(profile.processes) == 21


def test_a_limit_on_file_size_does_not_kill_a_child(record):
    code = """
import opprof, os, resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
for _ in range(3):
    if not os.fork(): os._exit(0)
    print(os.wait()[1])
with opprof.op("work"): pass
"""
    profile, statuses, _ = record(python(code))
    assert statuses == "0\n" * 3 and calls(profile) == {"work": 1}
    assert "and 2 more" in profile.warnings[0] and "ulimit -f" in profile.warnings[0]


@pytest.mark.parametrize("limit", ["-f 100", "-n 5", "-v 60000"])
def test_a_limit_that_keeps_the_agent_out_is_named(record, limit):
    command = ["sh", "-c", f'ulimit {limit}; exec "$@"', "sh", *python("print('ran')")]
    profile, stdout, _ = record(command)
    assert stdout == "ran\n" and f"`ulimit {limit[:2]}`" in profile.warnings[0]

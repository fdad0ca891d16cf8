"""Past a limit the program runs on, calls stay exact where they can, and the rest is reported."""

from benchmarks import memory
from opprof.instrument import layout
from tests.helpers import calls, python, run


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
    command = python(memory.EVERY_TABLE_FULL + memory.PRINT_RESIDENT_KB)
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

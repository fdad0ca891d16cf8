import importlib.metadata
import shutil
import time
from pathlib import Path

import pytest

import opprof
from opprof.instrument import _native
from tests.support.helpers import ROOT, calls, python, run


def mark(name, times=1):
    for _ in range(times):
        with opprof.op(name):
            pass


def test_a_result_survives_saving_and_loading(snapshot):
    with opprof.profile() as run, opprof.range("r"):
        mark("a", 3)
    run.result().save(snapshot)
    assert opprof.load(snapshot) == run.result()
    assert isinstance(opprof.load(str(snapshot)), opprof.Profile)


@pytest.mark.usefixtures("no_automatic_gc")
def test_each_block_starts_from_zero_and_sees_nothing_outside():
    mark("a")
    for times in (5, 2):
        with opprof.profile() as run:
            mark("a", times)
        mark("a")
        assert calls(run.result()) == {"a": times}
        assert not run.result().ops["a"].totals.approximate
        assert len(run.result().processes[0].timeline.events) == times


def test_blocks_nest():
    with opprof.profile() as outer:
        mark("a", 2)
        with opprof.profile(nested=True) as inner:
            mark("a", 3)
        assert calls(outer.result()) == {"a": 5}
        mark("b")
    assert calls(inner.result()) == {"a": 3} and calls(outer.result()) == {"a": 5, "b": 1}
    assert "nested=False" in inner.result().warnings[0]


def test_a_result_before_the_block_is_an_error():
    with pytest.raises(opprof.OpprofError, match="nothing was profiled yet"):
        opprof.profile().result()


def test_a_child_forked_in_a_block_writes_nothing_to_its_parent():
    code = """
import os, opprof
with opprof.profile() as run:
    if os.fork() == 0:
        with opprof.op("unseen"): pass
        with opprof.profile() as own, opprof.op("child"): pass
        print(list(own.result().ops), flush=True)
        os._exit(0)
    os.wait()
    with opprof.op("parent"): pass
print(list(run.result().ops))
"""
    assert run(python(code)).stdout == "['child']\n['parent']\n"


def test_marks_and_blocks_of_another_installation_find_the_agent(record, tmp_path):
    copy = tmp_path / "opprof"
    shutil.copytree(ROOT / "src" / "opprof", copy, ignore=shutil.ignore_patterns("native"))
    shutil.copy(_native.__file__, copy / "instrument")
    code = """
import sys
sys.meta_path[:] = [each for each in sys.meta_path if "opprof" not in type(each).__module__]
import opprof
with opprof.op("a"): pass
with opprof.profile() as run, opprof.op("a"): pass
with opprof.op("a"): pass
print(opprof.instrument._native.__file__, run.result().ops["a"].calls)
"""
    profile, stdout, _ = record(python(code), cwd=tmp_path)
    library, in_block = stdout.split()
    assert Path(library).is_relative_to(copy)
    assert (calls(profile), in_block) == ({"a": 3}, "1")


def test_the_version_is_the_packages():
    assert opprof.__version__ == importlib.metadata.version("opprof")


def test_a_block_is_not_crowded_out_by_earlier_ones():
    code = """
import opprof, torch
x = torch.ones(1)
with opprof.profile():
    for n in range(9000):
        with opprof.range(f"step {n}"), opprof.op(f"op {n}"): x.neg()
with opprof.profile() as run, opprof.range("fresh"):
    x.cos(), x.neg(), x.neg()
print(sorted((row.name, row.group, row.calls) for row in run.result().rows("range")))
"""
    assert run(python(code)).stdout == "[('aten::cos', 'fresh', 1), ('aten::neg', 'fresh', 2)]\n"


def test_a_forked_child_can_choose_its_own_nesting():
    code = """
import opprof, os, torch
x = torch.ones(1)
with opprof.profile():
    if os.fork() == 0:
        with opprof.profile(nested=True) as run:
            x.tanh(), x.tanh(), x.tanh()
        print(run.result().ops["aten::tanh"].calls, flush=True)
        os._exit(0)
    os.wait()
"""
    assert run(python(code)).stdout == "3\n"


def test_a_block_that_began_in_the_warmup_says_so(record):
    code = """
import opprof, time
with opprof.profile() as run:
    with opprof.op("a"): time.sleep(0.2)
    with opprof.op("a"): pass
print(*run.result().warnings)
"""
    assert "Calls are missing" in record(python(code), "--warmup", "0.1").stdout


def test_a_block_shorter_than_a_scheduler_tick_has_its_cpu_time():
    for _ in range(5):
        with opprof.profile() as run, opprof.op("spin"):
            until_ns = time.thread_time_ns() + 300_000
            while time.thread_time_ns() < until_ns:
                pass
        [times] = run.result().processes[0].thread_times.values()
        assert times.on_cpu_ns >= 300_000

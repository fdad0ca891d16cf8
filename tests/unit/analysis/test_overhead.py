"""How close the estimate comes is a matter for scripts/bench."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import opprof
from opprof.analysis.verdict.overhead import estimate_overhead
from opprof.formats.report.table import as_table
from opprof.model.cpu_use import CpuUse
from opprof.model.keys import OpKey, OpName
from opprof.model.thread_time import ThreadTime
from opprof.session.feed import SavedFeed
from tests.support import builders
from tests.support.helpers import ROOT
from tests.support.viewer import on_screen

MARKS = """
import opprof, time
for _ in range(20_000):
    with opprof.op("op"): pass
with opprof.op("op"): time.sleep(0.05)
"""
MS = 1_000_000


def with_hooks_taking(hook_ns, wall_ns=1100 * MS, **scheduling):
    ops = {OpKey(OpName("op", "torch"), 1): builders.totals([500])}
    times = {1: ThreadTime(0, wall_ns, hook_ns=hook_ns, **scheduling)}
    return opprof.Profile((builders.process(ops, thread_times=times),))


@pytest.mark.parametrize(
    ("hook_ns", "overhead", "words"),
    [
        (100 * MS, 0.1, "overhead ≈10%"),
        (MS, 1 / 1099, "overhead <1%"),
        (None, None, ""),
        (1100 * MS, None, ""),
    ],
)
def test_it_is_relative_to_the_time_without_opprof(hook_ns, overhead, words):
    profile = with_hooks_taking(hook_ns)
    assert profile.overhead == overhead
    heading = as_table(profile, profile.rows(), "op").splitlines()[0]
    assert "".join(heading.partition("overhead")[1:]) == words


@on_screen(lambda: SavedFeed(with_hooks_taking(100 * MS)), size=(80, 24))
async def test_it_is_in_the_header(viewer):
    assert "overhead ≈10%" in (await viewer.lines())[0]


def test_there_is_none_before_a_hook_has_been_timed():
    with opprof.profile():
        exec(MARKS)
    with opprof.profile() as short, opprof.op("op"):
        time.sleep(0.02)
    assert short.result().overhead is None
    assert opprof.load(ROOT / "tests" / "fixtures" / "cpu_only.opprof").overhead is None


def test_waiting_for_a_cpu_does_not_dilute_it():
    scheduling = {"watched_ns": 4400 * MS, "on_cpu_ns": 1100 * MS, "runnable_ns": 3300 * MS}
    assert with_hooks_taking(100 * MS, wall_ns=4400 * MS, **scheduling).overhead == 0.1


@pytest.mark.parametrize("on_cpu_ns", [275 * MS, 1100 * MS], ids=["in turns", "in parallel"])
def test_four_threads_have_the_overhead_of_one_that_does_the_same(on_cpu_ns):
    busy = ThreadTime(0, 1100 * MS, 1100 * MS, on_cpu_ns, hook_ns=on_cpu_ns // 11)
    later = ThreadTime(1100 * MS, 1200 * MS, hook_ns=50 * MS)
    assert estimate_overhead(busy, [*[busy] * 4, later], 0, CpuUse()) == 0.1


def test_it_includes_the_time_for_which_opprof_kept_a_thread_from_a_cpu():
    busy = ThreadTime(0, 1100 * MS, hook_ns=100 * MS)
    use = CpuUse(watched_ns=1000 * MS, runnable_ns=300 * MS, observer_ns=200 * MS)
    assert estimate_overhead(busy, [busy], 0, use) == pytest.approx(1.1 / 0.8 - 1)


def test_there_is_none_for_an_interval_that_one_burst_of_samples_could_swamp():
    assert with_hooks_taking(MS // 4, wall_ns=MS).overhead is None


def test_a_block_inside_a_recording_has_nothing_of_the_time_before_it():
    def one_op():
        with opprof.op("op"):
            pass

    with ThreadPoolExecutor(1) as pool, opprof.profile() as outer:
        exec(MARKS)
        pool.submit(exec, MARKS, {}).result()
        entry_ns = time.monotonic_ns()
        with opprof.profile() as inner:
            one_op()
            pool.submit(one_op).result()
    assert all(each.hook_ns for each in outer.result().processes[0].thread_times.values())
    times = inner.result().processes[0].thread_times.values()
    assert [(each.hook_ns, each.start_ns >= entry_ns) for each in times] == [(None, True)] * 2

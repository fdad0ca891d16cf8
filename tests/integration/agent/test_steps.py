import asyncio
import threading
import time

import opprof
from opprof.model.keys import OpName
from tests.support.helpers import cli, python, report_json

SPIKES = """
import opprof, time
for index in range(10_000):
    with opprof.step():
        for _ in range(3):
            with opprof.op("small"): pass
        with opprof.op("fetch"):
            if index == 100: time.sleep(0.5)
        if index == 5000: time.sleep(0.3)
for _ in range(10):  # so that the timeline forgets both, at a pace that its reader can follow
    for _ in range(40_000):
        with opprof.op("later"): pass
    time.sleep(0.1)
"""


def work(name="work", seconds=0):
    with opprof.op(name):
        if seconds:
            time.sleep(seconds)


def per_step(profile):
    return {op.name: sums.calls for op, sums in profile.steps.per_step.items()}


def test_slow_steps_among_ten_thousand_are_kept_with_their_causes(record, snapshot):
    profile = record(python(SPIKES)).profile
    steps = profile.steps
    assert (steps.count, profile.ranges["step"].calls) == (10_000, 10_000)
    assert per_step(profile) == {"small": 3, "fetch": 1}
    # On a busy machine other steps may be slower still, so the planted ones are found by number.
    kept = {each.step.number: each for each in steps.slowest}
    first, second = kept[101], kept[5001]
    durations_ns = [each.step.duration_ns for each in steps.slowest]
    assert len(kept) == 10 and durations_ns == sorted(durations_ns, reverse=True)
    assert steps.p50_ns < steps.p99_ns < second.step.duration_ns
    assert profile.processes[0].timeline.events["start_ns"].min() > second.step.end_ns
    assert {op.name: sums.calls for op, sums in first.ops.items()} == {"small": 3, "fetch": 1}
    fetch = OpName("fetch", "user")
    assert steps.excess_of(first).op == fetch and steps.excess_of(first).ns > 0.49e9
    assert steps.excess_of(second)[:3:2] == (None, fetch)
    assert steps.typical_for(first).step.duration_ns < steps.p99_ns

    document = report_json(snapshot)["steps"]
    assert document["count"] == 10_000
    assert document["slowest"][steps.slowest.index(first)]["excess"]["op"] == "fetch"
    table = cli("report", snapshot).stdout
    assert "between ops, the longest gap after fetch" in table and "Calls/step" in table


def test_a_bare_call_ends_one_step_and_begins_the_next():
    with opprof.profile() as run:
        work("before")
        for _ in range(5):
            opprof.step()
            work(), work()
        opprof.step()
        work("after")
    assert run.result().steps.count == 5
    assert per_step(run.result()) == {"work": 2}


def test_a_step_can_be_named_reused_and_a_decorator():
    with opprof.profile() as run:
        decorated = opprof.step("decode")(work)
        work("outside")
        reused = opprof.step(name="decode")
        work("outside")
        for _ in range(2):
            with reused:
                work()
        decorated(), decorated()
    profile = run.result()
    assert (profile.steps.count, per_step(profile)) == (4, {"work": 1})
    assert [row.group for row in profile.rows("range") if row.name == "work"] == ["decode"]


def test_steps_of_threads_and_tasks_may_overlap():
    async def request():
        with opprof.step():
            await asyncio.sleep(0.001)
            work()

    async def requests():
        await asyncio.gather(*(request() for _ in range(20)))

    def abandons_a_step():
        asyncio.run(requests())
        opprof.step()

    with opprof.profile() as run:
        threads = [threading.Thread(target=abandons_a_step) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert (run.result().steps.count, per_step(run.result())) == (80, {"work": 1})


def test_ops_that_overlap_are_not_added_up_to_a_cause():
    with opprof.profile() as run, opprof.step():
        marks = [opprof.op("stream").__enter__() for _ in range(2)]
        for mark in marks:
            mark.__exit__()
    assert run.result().steps.slowest[0].between_ops_ns is None
    assert "overlapped" in run.result().warnings[0]


def test_a_step_that_runs_tasks_is_split_into_their_ops():
    async def request():
        with opprof.op("request"):
            await asyncio.sleep(0)

    async def requests():
        await asyncio.gather(request(), request())

    with opprof.profile() as run, opprof.step():
        asyncio.run(requests())
    step, self_ns = run.result().steps.slowest[0], run.result().ops["request"].self_ns
    assert step.between_ops_ns == step.step.duration_ns - self_ns


def test_a_block_has_none_of_an_earlier_blocks_steps():
    for seconds, count in ((0.05, 1), (0, 3)):
        with opprof.profile() as run:
            for _ in range(count):
                with opprof.step():
                    work(seconds=seconds)
        steps = run.result().steps
        assert (steps.count, len(steps.slowest), per_step(run.result())) == (
            count,
            count,
            {"work": 1},
        )
    with opprof.profile() as run:
        work()
    assert run.result().steps is None


def test_a_step_that_outgrows_the_ring_says_so_and_names_no_cause():
    with opprof.profile() as run:
        for calls in (1, 1, 70_000):
            with opprof.step():
                for _ in range(calls):
                    work()
    steps = run.result().steps
    (long,) = (each for each in steps.slowest if each.step.number == 3)
    assert not long.is_whole and long.between_ops_ns is None and steps.excess_of(long) is None
    assert per_step(run.result()) == {"work": 70_002 / 3}


def test_a_step_is_inert_without_a_profiler():
    assert opprof.step()(lambda: 7)() == 7
    with opprof.step(), opprof.profile() as run:
        work()
    assert run.result().steps is None

"""A mark that is open across an await or a greenlet switch belongs to its task."""

import asyncio
import contextvars
import ctypes
import http.client
import json
import time
import types
from concurrent.futures import ThreadPoolExecutor

import gevent
import greenlet
import numpy as np
import pytest
import uvloop

import opprof
from tests.support.helpers import PROGRAMS, find_python, program_command, python
from tests.support.tallies import assert_matches_tally, by_range, with_marks

LOOPS = pytest.mark.parametrize("loop", [asyncio, uvloop], ids=["asyncio", "uvloop"])


async def together(*coroutines):
    await asyncio.gather(*coroutines)


@pytest.mark.parametrize("loop", ["asyncio", "uvloop", "python_tasks"])
def test_ops_and_labels_are_those_of_the_programs_tally(record, loop):
    assert_matches_tally(*record(program_command("task_cases", loop))[:2])


@pytest.mark.parametrize(
    ("version", "loop"),
    [
        ("3.10", "asyncio"),
        ("3.12", "eager"),
        ("3.13", "asyncio"),
        ("3.14", "asyncio"),
        ("3.14", "eager"),
        ("3.15", "asyncio"),
        ("3.15", "eager"),
    ],
)
def test_other_pythons_match_their_tallies(record, tmp_path, version, loop):
    command = [find_python(version), PROGRAMS / "task_cases.py", loop]
    assert_matches_tally(*record(command, env=with_marks(tmp_path))[:2])


@pytest.mark.parametrize(
    "server",
    [("fastapi_server", "asyncio"), ("fastapi_server", "uvloop"), ("gevent_server",)],
    ids="-".join,
)
def test_a_server_under_load_matches_its_own_tally(start_recording, snapshot, server):
    def client(paths):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        for path in paths:
            connection.request("GET", path)
            with connection.getresponse() as response:
                assert response.status == 200
                response.read()
        connection.close()

    viewer = start_recording(program_command(*server))
    port = int(viewer.stdout.readline())
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(client, [["/embed", "/rank", "/blocking"] * 5] * 16))
    client(["/quit"])
    tally, profile = json.loads(viewer.communicate()[0]), opprof.load(snapshot)
    assert by_range(profile) == tally and tally["database//embed"] == 80 and not profile.warnings
    assert profile.ranges["/rank"].calls == 80 and profile.ranges["shard"].calls == 160


@LOOPS
@pytest.mark.usefixtures("no_automatic_gc")
def test_waiting_is_in_total_but_not_in_self_or_phases(loop):
    async def serve():
        with opprof.op("serve"), opprof.phase("compute"):
            time.sleep(0.01)
            await asyncio.sleep(0)
            time.sleep(0.01)

    async def block():
        start_ns = time.monotonic_ns()
        time.sleep(0.05)
        blocked_ns.append(time.monotonic_ns() - start_ns)

    blocked_ns = []
    with opprof.profile() as run:
        loop.run(together(serve(), block()))
    served = run.result().ops["serve"]
    assert 0.0199e9 < served.phases["compute"].total_ns <= served.self_ns
    assert served.total_ns - served.self_ns > 0.99 * blocked_ns[0]
    events = run.result().processes[0].timeline
    periods = events.events[[events.labels[at].kind == "op" for at in events.events["label"]]]
    assert len(periods) == 2 and periods["duration_ns"].sum() == served.self_ns


@pytest.mark.parametrize("kind", ["op", "range"])
@pytest.mark.parametrize("runner", ["asyncio", "gevent"])
def test_a_shared_mark_times_each_tasks_own_block(kind, runner):
    """The long block begins first and ends first, so a stack would pair them the wrong way."""
    mark, stopwatch_ns = getattr(opprof, kind)("shared"), []

    def turns(before, within):
        yield from before
        start_ns = time.monotonic_ns()
        with mark:
            yield from within
        stopwatch_ns.append(time.monotonic_ns() - start_ns)

    async def task(pauses):
        for pause in pauses:
            time.sleep(pause)
            await asyncio.sleep(0)

    def job(pauses):
        for pause in pauses:
            time.sleep(pause)
            gevent.sleep(0)

    plans = turns([], [0.05, 0]), turns([0], [0.01, 0.02])
    with opprof.profile() as run:
        if runner == "asyncio":
            asyncio.run(together(*map(task, plans)))
        else:
            gevent.joinall([gevent.spawn(job, plan) for plan in plans], raise_error=True)
    shared = (run.result().ops if kind == "op" else run.result().ranges)["shared"]
    assert 0.0299e9 < shared.min_ns <= 1.001 * min(stopwatch_ns)
    assert 0.0599e9 < shared.max_ns <= 1.001 * max(stopwatch_ns)


def test_ten_thousand_tasks_at_once_stay_exact():
    waiting, count = opprof.op("waiting"), 10_000

    async def serve(number):
        with opprof.range(f"kind {number % 2}"):
            with waiting:
                await asyncio.sleep(0)
            (np.sin if number % 2 else np.cos)(0)

    with opprof.profile() as run:
        asyncio.run(together(*map(serve, range(count))))
    profile = run.result()
    names = ("waiting/kind 0", "waiting/kind 1", "numpy.cos/kind 0", "numpy.sin/kind 1")
    assert by_range(profile) == dict.fromkeys(names, count // 2) and not profile.warnings
    assert profile.ops["waiting"].self_ns < profile.duration_ns < profile.ops["waiting"].total_ns


@LOOPS
def test_marks_around_the_whole_loop_cover_its_tasks_but_a_phase_is_its_tasks(loop):
    async def wait():
        with opprof.phase("wait"):
            await asyncio.sleep(0)

    async def block():
        time.sleep(0.05)
        np.sin(0)

    with opprof.profile() as run, opprof.range("all"), opprof.op("loop"):
        loop.run(together(wait(), block()))
    whole = run.result().ops["loop"]
    assert by_range(run.result()) == {"loop/all": 1}
    assert whole.phases["other"].total_ns > 0.0499e9 and whole.phases["wait"].calls == 1


@LOOPS
def test_a_recording_may_begin_and_end_within_a_task(loop):
    async def other():
        for _ in range(3):
            await asyncio.sleep(0)
            np.cos(0)

    async def main():
        task = asyncio.create_task(other())
        with opprof.profile() as run, opprof.range("mine"):
            await task
            np.sin(0)
        return run.result()

    for _ in range(2):
        assert by_range(loop.run(main())) == {"numpy.cos/None": 3, "numpy.sin/mine": 1}


def test_record_function_belongs_to_its_task_and_its_children():
    import torch

    async def child():
        x.sin()

    async def request():
        with torch.profiler.record_function("request"):
            await asyncio.sleep(0)
            await asyncio.gather(child())
        x.cos()

    x = torch.ones(1)
    with opprof.profile() as run:
        asyncio.run(together(*(request() for _ in range(10))))
    counted = {name: count for name, count in by_range(run.result()).items() if "aten" in name}
    assert counted == {"aten::sin/request": 10, "aten::cos/None": 10}
    assert run.result().ranges["request"].calls == 10


def test_greenlets_that_are_killed_or_collected_leave_the_marks_of_others_alone():
    main = greenlet.getcurrent()

    def victim():
        with opprof.range("victim"):
            try:
                with opprof.op("suspended"):
                    main.switch()
            finally:
                np.cos(0)

    with opprof.profile() as run, opprof.range("main"):
        thrown, collected = greenlet.greenlet(victim), greenlet.greenlet(victim)
        with opprof.op("switching"):
            thrown.switch()
            collected.switch()
            thrown.throw()
            del collected
            np.tan(0)
        np.sin(0)
        assert greenlet.gettrace() is None and thrown.gr_context is None
    assert by_range(run.result()) == {
        "suspended/victim": 2,
        "numpy.cos/victim": 2,
        "switching/main": 1,
        "numpy.sin/main": 1,
    }
    assert not run.result().warnings


@LOOPS
def test_a_greenlet_with_a_tasks_context_is_part_of_that_task(loop):
    def blocking():
        np.sin(0)
        greenlet.getcurrent().parent.switch()
        np.sin(0)

    async def request():
        with opprof.range("request"):
            helper = greenlet.greenlet(blocking)
            helper.gr_context = greenlet.getcurrent().gr_context
            while not helper.dead:
                helper.switch()
                np.cos(0)
                await asyncio.sleep(0)
        np.tan(0)

    with opprof.profile() as run:
        loop.run(together(request(), request()))
    expected = {"numpy.sin/request": 4, "numpy.cos/request": 4, "numpy.tan/None": 2}
    assert by_range(run.result()) == expected


def test_layers_belong_to_their_greenlet():
    import torch

    class Yielding(torch.nn.Module):
        def forward(self, x):
            gevent.sleep(0)
            return x.sin()

    class First(Yielding): ...

    class Second(Yielding): ...

    x = torch.ones(1)
    with opprof.profile(sites=True) as run:
        gevent.joinall([gevent.spawn(model(), x) for model in (First, Second)], raise_error=True)
    layers = {row.group: row.calls for row in run.result().rows("module")}
    assert layers == {"(First)": 1, "(Second)": 1}


def test_a_fork_within_a_task_counts_nothing_twice(record):
    code = """
import asyncio, opprof, os
async def wait():
    with opprof.range("waiting"), opprof.op("wait"): await asyncio.sleep(0)
async def fork():
    with opprof.range("forking"), opprof.op("fork"):
        if os.fork(): return os.wait()
        await asyncio.sleep(0)
    with opprof.range("child"), opprof.op("child"): await asyncio.sleep(0)
    os._exit(0)
async def main(): await asyncio.gather(wait(), fork())
asyncio.run(main())
"""
    profile = record(python(code)).profile
    assert by_range(profile) == {"wait/waiting": 1, "fork/forking": 1, "child/child": 1}


def test_leaving_takes_the_hooks_out():
    def pointers():
        slot = ctypes.pythonapi["PyType_GetSlot"]
        slot.argtypes, slot.restype = (ctypes.py_object, ctypes.c_int), ctypes.c_void_p
        function = ctypes.pythonapi["PyCFunction_GetFunction"]
        function.argtypes, function.restype = (ctypes.py_object,), ctypes.c_void_p
        tp_dealloc, tp_init, am_send = 52, 60, 81
        return [
            *(slot(each, tp_dealloc) for each in (contextvars.Context, greenlet.greenlet)),
            slot(asyncio.Task, tp_init),
            slot(types.CoroutineType, am_send),
            *map(function, (contextvars.copy_context, contextvars.Context().run)),
            function(greenlet.getcurrent().switch),
        ]

    before = pointers()
    with opprof.profile():
        assert not set(pointers()) & set(before)
    assert pointers() == before

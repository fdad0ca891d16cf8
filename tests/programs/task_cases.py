"""Tasks that keep marks open across awaits. Prints how often each op ran under each range.

usage: task_cases.py asyncio|uvloop|eager|python_tasks
"""

import asyncio
import collections
import contextlib
import contextvars
import ctypes
import functools
import gc
import json
import sys

import opprof
from opprof.instrument import _native

tally = collections.Counter()


@functools.cache
def operator(name):
    """Like a framework's, it runs without the GIL and knows nothing of tasks."""
    getpid = ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p).value
    return ctypes.CFUNCTYPE(None)(_native.trampolines.for_op(getpid, name, 0, 0))


def run_op(name, *, under):
    operator(name)()
    tally[f"{name}/{under}"] += 1


def run_hidden_op():
    operator("hidden")()


async def interleaved(number):
    @opprof.op("decorated")
    async def decorated():
        await asyncio.sleep(0.001)
        run_hidden_op()

    for _ in range(5):
        with opprof.range(f"task {number}"):
            await asyncio.sleep(0)
            run_op("interleaved", under=f"task {number}")
            await decorated()
            tally[f"decorated/task {number}"] += 1
            with opprof.step("turn"):
                await asyncio.sleep(0)
                run_op("interleaved", under="turn")
        await asyncio.sleep(0)
        run_op("interleaved", under=None)


async def child(name, under):
    run_op(name, under=under)
    await asyncio.sleep(0)
    run_op(name, under=under)


async def children():
    class Subclass(asyncio.Task):
        def __init__(self, coroutine):
            super().__init__(coroutine)

    async def with_grandchild():
        await asyncio.create_task(child("grandchild", "parent"))
        with opprof.range("child's own"):
            await child("grandchild", "child's own")

    earlier = asyncio.create_task(child("made earlier", None))
    with opprof.range("parent"):
        await asyncio.gather(child("gather", "parent"), with_grandchild(), earlier)
        await Subclass(child("subclass", "parent"))
        await asyncio.to_thread(run_op, "thread", under="parent")
        if sys.version_info >= (3, 11):
            async with asyncio.TaskGroup() as group:
                group.create_task(child("group", "parent"))
                group.create_task(child("group", None), context=contextvars.Context())
                group.create_task(
                    child("group", "parent"), context=contextvars.copy_context().copy()
                )
        with opprof.op("gathering"):
            await asyncio.gather(child("not hidden", "parent"))
            run_hidden_op()
        tally["gathering/parent"] += 1


async def outliving_child():
    async def background():
        for gate, under in zip(gates, ("inner", "outer", None), strict=True):
            await gate.wait()
            run_op("background", under=under)

    async def open_gate(number):
        gates[number].set()
        await asyncio.sleep(0)

    gates = [asyncio.Event() for _ in range(3)]
    with opprof.range("outer"):
        with opprof.range("inner"):
            task = asyncio.create_task(background())
            await open_gate(0)
        await open_gate(1)
    await open_gate(2)
    await task


async def cancelled():
    async def victim():
        with opprof.range("victim"):
            try:
                with opprof.op("cancelled"):
                    await asyncio.Event().wait()
            finally:
                tally["cancelled/victim"] += 1
                await child("cleaning up", "victim")

    task = asyncio.create_task(victim())
    await asyncio.sleep(0)
    task.cancel()
    run_op("cancelling", under=None)
    await asyncio.wait([task])
    assert task.cancelled()


async def in_context_manager():
    @contextlib.asynccontextmanager
    async def session():
        with opprof.range("session"):
            await asyncio.sleep(0)
            yield

    async with session():
        await child("managed", "session")
    run_op("managed", under=None)


async def abandoned():
    """New tasks are given the addresses of ended ones, but none of their marks."""

    async def stream():
        with opprof.range("stream"), opprof.op("streaming"):
            yield

    async def start(generator):
        await anext(generator)

    generators = [stream() for _ in range(20)]
    await asyncio.gather(*map(start, generators))
    gc.collect()
    await asyncio.gather(*(child("successor", None) for _ in range(40)))
    for generator in generators:
        await generator.aclose()
        tally["streaming/stream"] += 1


async def unseen():
    variable = contextvars.ContextVar("variable")
    variable.set(1)
    before = dict(contextvars.copy_context())
    with opprof.range("unseen"):
        await asyncio.sleep(0)
        assert dict(contextvars.copy_context()) == before


async def main():
    loop = asyncio.get_running_loop()
    if sys.argv[1] == "eager":
        loop.set_task_factory(asyncio.eager_task_factory)
    if sys.argv[1] == "python_tasks":
        loop.set_task_factory(lambda loop, *rest, **named: asyncio.tasks._PyTask(*rest, **named))
    for _ in range(50):
        loop.call_later(0.001, functools.partial(run_op, "callback", under=None))
    cases = (children, outliving_child, cancelled, in_context_manager, abandoned, unseen)
    await asyncio.gather(*map(interleaved, range(8)), *(case() for case in cases))


with opprof.op("first"):  # a trampoline counts nothing on a thread that has run no op
    tally["first/None"] += 1
__import__("uvloop" if sys.argv[1] == "uvloop" else "asyncio").run(main())
run_op("last", under=None)
print(json.dumps(tally))

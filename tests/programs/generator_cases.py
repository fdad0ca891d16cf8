"""Generators that keep marks open across yields. Prints how often each op ran under each range."""

import asyncio
import collections
import contextlib
import contextvars
import ctypes
import functools
import json
from concurrent.futures import ThreadPoolExecutor

import opprof
from opprof.instrument import _native

tally = collections.Counter()


@functools.cache
def operator(name):
    getpid = ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p).value
    return ctypes.CFUNCTYPE(None)(_native.trampolines.for_op(getpid, name, 0, 0))


def run_op(name, *, under):
    operator(name)()
    tally[f"{name}/{under}"] += 1


def labelled(label="stream"):
    with opprof.range(label):
        try:
            for _ in range(5):
                run_op("produce", under=label)
                with contextlib.suppress(KeyError):
                    yield
        finally:
            run_op("clean up", under=label)


def hiding(mark=None):
    tally["generate/stream"] += 1
    with opprof.range("stream"), mark or opprof.op("generate"), opprof.phase("compute"):
        for _ in range(5):
            operator("hidden")()
            yield


def delegating():
    with opprof.range("outer"):
        yield from labelled()
        run_op("after delegation", under="outer")
        yield


def consumers():
    for make in (labelled, hiding, delegating):
        for _ in make():
            run_op("consume", under=None)
        with opprof.range("consumer"):
            for _ in zip(labelled("other"), make(), strict=False):
                run_op("consume", under="consumer")
        list(make())
    for generator in (labelled(), delegating()):
        generator.__next__()
        run_op("consume", under=None)
        generator.send(1)
        run_op("consume", under=None)
        generator.throw(KeyError)
        run_op("consume", under=None)
        generator.close()
    for _ in labelled():
        break


def shared_mark():
    mark = opprof.op("generate")
    first, second = hiding(mark), hiding(mark)
    next(first), next(second)
    list(first)
    run_op("consume", under=None)
    list(second)


def worker_threads():
    """Like Starlette's StreamingResponse, it gives each resumption a new context."""
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        for generator in (labelled(), hiding()):
            for pool in (one, other) * 3:
                pool.submit(contextvars.copy_context().run, next, generator, None).result()
                pool.submit(run_op, "unrelated", under=None).result()


def session():
    with opprof.range("session"):
        yield


def context_managers():
    @contextlib.contextmanager
    def delegating_manager():
        for _ in labelled():
            run_op("consume", under=None)
        yield from session()

    def stream(manager):
        with manager():
            for _ in range(3):
                run_op("managed", under="session")
                yield

    for manager in (contextlib.contextmanager(session), delegating_manager):
        with manager():
            run_op("managed", under="session")
        for _ in stream(manager):
            run_op("consume", under=None)


@contextlib.asynccontextmanager
async def async_session():
    with opprof.range("session"):
        await asyncio.sleep(0)
        yield


async def child(label):
    await asyncio.sleep(0)
    run_op("child", under=label)


async def async_labelled(manager=lambda: contextlib.nullcontext(), label="tokens"):
    with opprof.range("tokens"):
        async with manager():
            try:
                for _ in range(5):
                    await asyncio.gather(child(label))
                    run_op("produce", under=label)
                    yield
            finally:
                await asyncio.sleep(0)
                run_op("clean up", under=label)


async def async_hiding():
    tally["generate/tokens"] += 1
    with opprof.range("tokens"), opprof.op("generate"):
        for _ in range(5):
            await asyncio.sleep(0)
            operator("hidden")()
            yield


@opprof.range("decorated")
async def decorated():
    for _ in range(5):
        await asyncio.sleep(0)
        run_op("produce", under="decorated")
        yield


async def request(make):
    async for _ in make():
        run_op("consume", under=None)
        await asyncio.sleep(0)
    generator = make()
    for _ in range(3):
        await asyncio.wait_for(anext(generator), 60)
        run_op("consume", under=None)
    await generator.aclose()
    async with async_session():
        await child("session")


async def main():
    managed = functools.partial(async_labelled, async_session, "session")
    await asyncio.gather(*map(request, (async_labelled, async_hiding, managed, decorated) * 3))


for case in (consumers, shared_mark, worker_threads, context_managers):
    case()
asyncio.run(main())
run_op("last", under=None)
print(json.dumps(tally))

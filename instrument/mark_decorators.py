"""Marks as decorators. The native mark types call `marked`."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AbstractContextManager
from typing import Any, cast

MarkType = Callable[[str], AbstractContextManager[object]]


def marked(function: Callable[..., Any], mark: MarkType, name: str) -> Callable[..., Any]:
    """Wrap `function` so that the mark covers its work, not the making of a coroutine."""
    if isinstance(function, staticmethod | classmethod):
        return cast(Callable[..., Any], type(function)(marked(function.__func__, mark, name)))
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"a mark can decorate a function, not {type(function).__name__}")

    def call(*args: object, **kwargs: object) -> object:
        with mark(name):
            return function(*args, **kwargs)

    async def await_call(*args: object, **kwargs: object) -> object:
        with mark(name):
            return await function(*args, **kwargs)

    def iterate(*args: object, **kwargs: object) -> Generator[object, object, object]:
        # Each resumption is one call. Between them the consumer runs, which is not this op's time.
        generator = function(*args, **kwargs)
        resume, value = generator.send, None
        while True:
            try:
                with mark(name):
                    item = resume(value)
            except StopIteration as stop:
                return stop.value
            try:
                resume, value = generator.send, (yield item)
            except GeneratorExit:
                generator.close()
                raise
            except BaseException as error:
                resume, value = generator.throw, error

    async def iterate_async(*args: object, **kwargs: object) -> AsyncGenerator[object, object]:
        generator = function(*args, **kwargs)
        step = _first_step(generator)
        while True:
            try:
                with mark(name):
                    item = await step
            except StopAsyncIteration:
                return
            try:
                value = yield item
            except GeneratorExit:
                await generator.aclose()
                raise
            except BaseException as error:
                step = generator.athrow(error)
            else:
                step = generator.asend(value)

    # torch.compile names, caches and limits its compiles by code object, so each needs its own.
    own_name = function.__code__.co_name if inspect.isfunction(function) else "call"
    call.__code__ = call.__code__.replace(co_name=own_name)
    if inspect.isasyncgenfunction(function):
        return functools.wraps(function)(iterate_async)
    if inspect.iscoroutinefunction(function):
        return functools.wraps(function)(await_call)
    return functools.wraps(function)(iterate if inspect.isgeneratorfunction(function) else call)


def _first_step(generator: AsyncGenerator[object, object]) -> Awaitable[object]:
    """Start a wrapped generator without the event loop's knowing of it.

    The loop closes the wrapper, which closes this one. Closing both at once would be an error.
    """
    hooks = sys.get_asyncgen_hooks()
    try:
        sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _generator: None)
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)

"""Marks as decorators. The native mark types call `marked`."""

import functools
import inspect
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import Any, cast

MarkType = Callable[[str], AbstractContextManager[object]]


def marked(function: Callable[..., Any], mark: MarkType, name: str) -> Callable[..., Any]:
    """Wrap `function` so that the mark covers its work, not the making of a coroutine."""
    if isinstance(function, staticmethod | classmethod):
        return cast(Callable[..., Any], type(function)(marked(function.__func__, mark, name)))
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"a mark can decorate a function, not {type(function).__name__}")
    if inspect.isasyncgenfunction(function):
        raise TypeError("a mark cannot decorate an async generator: use `with` inside it")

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

    if inspect.iscoroutinefunction(function):
        return functools.wraps(function)(await_call)
    return functools.wraps(function)(iterate if inspect.isgeneratorfunction(function) else call)

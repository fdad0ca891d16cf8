"""Hooks the functions that make up the parts of a step. See native/steps/hooks.cpp."""

from .. import _native
from . import layers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

# What a function does. hooks.cpp has the same numbers.
LOADER_ITER, ITERATOR_INIT, FETCH, ITERATOR_END = range(4)
BACKWARD, UPDATE, ZERO_GRAD, COLLECTIVE, INFERENCE, EXECUTOR = range(4, 10)

_MOST_DECORATORS = 16


def watch(role: int, owner: object, names: "Iterable[str]") -> int:
    """Hooks those of a class's or a module's own functions that exist, and returns how many."""
    layers.self_test()
    found = (vars(owner).get(name) for name in names) if owner is not None else ()
    return sum(_hook(function, role) for function in found)


def watch_loaders(loader: type, iterators: "Iterable[type]") -> None:
    watch(LOADER_ITER, loader, ["__iter__"])
    fetches = 0
    for iterator in iterators:
        # Libraries that wrap a loader call its __iter__ by name, where the hook does not see it.
        watch(ITERATOR_INIT, iterator, ["__init__"])
        fetches += watch(FETCH, iterator, ["__next__"])
        watch(ITERATOR_END, iterator, ["__del__"])
    if not fetches:
        raise RuntimeError("its data loader is not the usual one")


def watch_native(role: int, function: object) -> None:
    if not _hook(function, role):
        raise RuntimeError("its backward pass is not the usual native function")


def _hook(function: "Any", role: int) -> bool:  # noqa: ANN401
    if type(function).__name__ == "instancemethod":  # as pybind11 makes them
        function = function.__func__
    # The interpreter ignores a hook when it calls a Python function by name. A decorator passes
    # *args, and that call does go through the hook.
    for _ in range(_MOST_DECORATORS):
        if type(function) is type(watch):
            function = vars(function).get("__wrapped__", function)
    is_plain = type(function) in (type(watch), type(len))
    return is_plain and _native.step_parts.hook(function, role)

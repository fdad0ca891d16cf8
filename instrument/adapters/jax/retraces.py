"""Finds why JAX compiled a function again, from the arguments of its last two compiles."""

import os
import sys
from types import FunctionType, MethodType
from typing import Any, NamedTuple

_MAX_ARRAYS = 4096
_MAX_DEPTH = 8
# JAX's own functions serve many callers, so a few compiles of one are no sign of a mistake.
_COMPILES_OF_OWN_FUNCTION = 8
_CONTROL_FLOW = ("scan", "while", "cond")

# advice/rules/recompiles.py chooses its fix by these words.
_NEW_FUNCTION = "jit was given a new function object, as happens when one is made for each call"
_NEW_BODY = "its body is a new function object, as happens when one is made for each call"
_NEW_SIZE = "it was asked for another size, axis or dtype"


class _Arguments(NamedTuple):
    """A description of each, by its place."""

    traced: dict[str, str]
    static: dict[str, str]


class _Compile(NamedTuple):
    number: int
    function: Any  # a weak reference
    arguments: _Arguments


_last: dict[tuple[str, str], _Compile] = {}  # by the function's name and site


def forget() -> None:
    _last.clear()


def definition(jitted: object) -> str:
    """Returns "PATH:LINE", or "" for a function of JAX's own, such as an eager primitive."""
    function = getattr(jitted, "_fun", None)
    for _ in range(_MAX_DEPTH):
        if type(function) is MethodType:
            function = function.__func__
        elif issubclass(type(function), sys.modules["functools"].partial):
            function = function.func  # type: ignore[union-attr]
        else:
            function = _attributes(function).get("__wrapped__", function)
    own_folder = os.path.dirname(sys.modules["jax"].__file__ or "") + os.sep
    if type(function) is not FunctionType or function.__code__.co_filename.startswith(own_folder):
        return ""
    return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"


def reason(
    site: str,
    name: str,
    jitted: object,
    positional: tuple[object, ...],
    keywords: dict[str, object] | None,
) -> str | None:
    """Returns how this call differs from the one that was compiled before it."""
    function, earlier = getattr(jitted, "_fun", None), _last.get((name, site))
    now = _last[name, site] = _Compile(
        earlier.number + 1 if earlier else 1,
        sys.modules["weakref"].ref(function) if site else None,
        _describe_call(jitted, positional, keywords or {}),
    )
    if earlier is None or not (site or now.number > _COMPILES_OF_OWN_FUNCTION):
        return None
    if change := _first_change(earlier.arguments.traced, now.arguments.traced):
        return change
    if not site:
        return _NEW_BODY if name in _CONTROL_FLOW else _NEW_SIZE
    if earlier.function() is not function:
        return _NEW_FUNCTION
    change = _first_change(earlier.arguments.static, now.arguments.static)
    return change and f"the static {change}"


def _first_change(before: dict[str, str], now: dict[str, str]) -> str | None:
    for place in now | before:
        if (old := before.get(place, "nothing")) != (new := now.get(place, "nothing")):
            return f"{place} changed from {old} to {new}"
    return None


def _describe_call(
    jitted: object, positional: tuple[object, ...], keywords: dict[str, object]
) -> _Arguments:
    settings = getattr(jitted, "_jit_info", None)
    numbers = getattr(settings, "static_argnums", ())
    static = {*numbers, *getattr(settings, "static_argnames", ())}
    static |= {len(positional) + each for each in numbers if each < 0}
    arguments = _Arguments({}, {})
    for key, value in (*enumerate(positional), *keywords.items()):
        place = f"argument {key + 1 if isinstance(key, int) else key}"
        if key in static:
            arguments.static[place] = _describe_static(value, _MAX_DEPTH)
        else:
            _describe_traced(value, place, arguments.traced, _MAX_DEPTH)
    return arguments


def _describe_traced(value: Any, place: str, found: dict[str, str], levels: int) -> None:  # noqa: ANN401
    """Looks into containers without their own methods, so that none of the program's code runs."""
    kind = type(value)
    if len(found) >= _MAX_ARRAYS or not levels:
        return
    items: Any = ()
    if kind.__name__ in ("ArrayImpl", "ndarray", "TypedNdArray"):
        weak = "weak " if getattr(value, "weak_type", False) else ""
        found[place] = f"{weak}{value.dtype}[{','.join(map(str, value.shape))}]"
    elif issubclass(kind, dict):
        items = ((f"[{_describe_static(key, 1)}]", item) for key, item in dict.items(value))
    elif issubclass(kind, tuple) and (fields := getattr(kind, "_fields", None)):
        items = zip((f".{each}" for each in fields), tuple.__iter__(value), strict=False)
    elif kind in (list, tuple):
        items = ((f"[{at}]", item) for at, item in enumerate(value))
    else:
        found[place] = f"a {kind.__name__}"
        if not issubclass(kind, sys.modules["jax._src.core"].Tracer):
            items = ((f".{key}", item) for key, item in _attributes(value).items())
    for suffix, item in items:
        _describe_traced(item, place + suffix, found, levels - 1)


def _describe_static(value: Any, levels: int) -> str:  # noqa: ANN401
    kind = type(value)
    if kind is str:
        return repr(value[:40])
    if kind in (float, bool, type(None)) or (kind is int and value.bit_length() < 128):
        return repr(value)
    if kind is tuple and levels:
        return f"({', '.join(_describe_static(each, levels - 1) for each in value[:8])})"
    return f"the {kind.__name__} at {id(value):#x}"


def _attributes(value: object) -> dict[str, object]:
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return attributes if type(attributes) is dict else {}

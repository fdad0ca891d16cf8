"""Follows JAX's tracing, lowering and compiling, and finds why a function was traced again.

JAX enters one context manager, for its own log, around each of those.
"""

import os
import sys
from typing import Any

from ... import _native
from ...features import compiles
from ...lifecycle.shield import AfterCall, Wrapping

_TRACE = "/jax/core/compile/jaxpr_trace_duration"
_MAX_ARRAYS = 4096
_MAX_DEPTH = 8
_NEW_FUNCTION = "jit was given a new function object, as happens when one is made for each call"

_Arguments = dict[str, str]  # a description of each, by its place

_compiling: dict[int, compiles.Function] = {}  # by the id of the context manager
# For each function's name and site, a weak reference and the arguments at its last trace.
_last_traces: dict[tuple[str, str], tuple[Any, _Arguments]] = {}


def switch_on() -> None:
    timer = getattr(sys.modules.get("jax._src.dispatch"), "LogElapsedTimeContextManager", None)
    if timer is None:
        raise LookupError("this version compiles in an unknown way")
    # In this order, no compile begins whose end would be missed.
    _exiting.install(timer)
    _entering.install(timer)
    _native.compiles.set_measured(True)
    tracer = sys.modules["jax._src.interpreters.partial_eval"]
    if "_cached_abstract_eval" in vars(tracer):
        _abstract_eval.install(tracer)


def switch_off() -> None:
    _entering.uninstall()
    _exiting.uninstall()
    _abstract_eval.uninstall()
    _last_traces.clear()


def _after_entering(timer: Any) -> None:  # noqa: ANN401
    if _native.compiles.is_compiling():
        return
    # Lowering and compiling name the function "jit(f)".
    name = timer.fun_name[4:-1] if timer.fun_name.startswith("jit(") else timer.fun_name
    call = _native.jax_calls.current()
    if call is not None and getattr(call[0], "__name__", None) != name:
        call = None
    site = _definition(call[0]._fun) if call else ""
    function = _compiling[id(timer)] = compiles.Function("jax", name, site)
    if compiles.begin(timer, name) and call and site and timer.event == _TRACE:
        _explain(function, site, *call)


def _after_exiting(timer: Any, *_: object) -> None:  # noqa: ANN401
    duration_ns, function = compiles.end(timer), _compiling.pop(id(timer), None)
    if duration_ns is not None and function is not None:
        is_compile = str(timer.event).endswith("backend_compile_duration")
        function.add(count=int(is_compile), duration_ns=duration_ns)


def _definition(function: object) -> str:
    for _ in range(_MAX_DEPTH):
        attributes = getattr(function, "__dict__", {})
        function = attributes.get("__wrapped__", function)
    code = function.__code__ if type(function) is type(_definition) else None
    # An eager primitive is a function of JAX's own.
    own_folder = os.path.dirname(sys.modules["jax"].__file__ or "") + os.sep
    if code is None or code.co_filename.startswith(own_folder):
        return ""
    return f"{code.co_filename}:{code.co_firstlineno}"


def _explain(
    function: compiles.Function,
    site: str,
    jitted: Any,  # noqa: ANN401
    positional: tuple[object, ...],
    keywords: dict[str, object] | None,
) -> None:
    """Notes how this call differs from the one that was traced before it."""
    arguments: _Arguments = {}
    for index, value in enumerate(positional):
        _describe(value, f"argument {index + 1}", arguments, _MAX_DEPTH)
    for name, value in (keywords or {}).items():
        _describe(value, name, arguments, _MAX_DEPTH)
    reference = sys.modules["weakref"].ref(jitted._fun)
    earlier = _last_traces.get((function.name, site))
    _last_traces[function.name, site] = reference, arguments
    if earlier is None:
        return
    changes = [
        f"{place} changed from {before} to {now}"
        for place, now in arguments.items()
        if (before := earlier[1].get(place, "nothing")) != now
    ]
    # A number is traced unless it is static, so an array that changed is the likelier cause.
    changes.sort(key=lambda change: "[" not in change.rpartition(" to ")[2])
    if earlier[0]() is not jitted._fun and not any("[" in each for each in changes[:1]):
        function.add_reason(_NEW_FUNCTION)
    elif changes:
        function.add_reason(changes[0])


def _describe(value: Any, place: str, arguments: _Arguments, levels: int) -> None:  # noqa: ANN401
    """Looks only into plain containers, so that none of the program's code runs."""
    kind = type(value)
    if len(arguments) >= _MAX_ARRAYS:
        return
    if kind in (list, tuple, dict) and levels:
        for key, item in value.items() if kind is dict else enumerate(value):
            label = repr(key) if type(key) in (str, int) else "…"
            _describe(item, f"{place}[{label}]", arguments, levels - 1)
    elif kind.__name__ in ("ArrayImpl", "ndarray"):
        arguments[place] = f"{value.dtype}[{','.join(map(str, value.shape))}]"
    elif kind in (int, float, bool, str, type(None)):
        arguments[place] = repr(value)[:40]
    else:
        arguments[place] = f"a {kind.__name__}"


_entering = AfterCall("__enter__", _after_entering)
_exiting = AfterCall("__exit__", _after_exiting, also_after_errors=True)
_abstract_eval = Wrapping("_cached_abstract_eval", _native.compiles.as_infershape)

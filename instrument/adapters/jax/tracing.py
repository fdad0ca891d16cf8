"""Follows JAX's tracing, lowering and compiling.

JAX enters one context manager, for its own log, around each of those.
"""

import sys
from typing import Any

from ... import _native
from ...features import compiles
from ...lifecycle.shield import AfterCall, Wrapping
from . import retraces

_COMPILE = "/jax/core/compile/backend_compile_duration"

_compiling: dict[int, compiles.Function] = {}  # by the id of the context manager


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
    retraces.forget()


def _after_entering(timer: Any) -> None:  # noqa: ANN401
    if _native.compiles.is_compiling():
        return
    # Lowering and compiling name the function "jit(f)".
    name = timer.fun_name[4:-1] if timer.fun_name.startswith("jit(") else timer.fun_name
    call = _native.jax_calls.current()
    if call is not None and call[0] != name:
        call = None
    site = retraces.definition(call[1]) if call else ""
    function = _compiling[id(timer)] = compiles.Function("jax", name, site)
    # Under an eager jax.grad no trace is logged, but every compile is.
    is_explained = compiles.begin(timer, name) and timer.event == _COMPILE
    if is_explained and call and (reason := retraces.reason(site, *call)):
        function.add_reason(reason)


def _after_exiting(timer: Any, *_: object) -> None:  # noqa: ANN401
    duration_ns, function = compiles.end(timer), _compiling.pop(id(timer), None)
    if duration_ns is not None and function is not None:
        function.add(count=int(timer.event == _COMPILE), duration_ns=duration_ns)


_entering = AfterCall("__enter__", _after_entering)
_exiting = AfterCall("__exit__", _after_exiting, also_after_errors=True)
_abstract_eval = Wrapping("_cached_abstract_eval", _native.compiles.as_infershape)

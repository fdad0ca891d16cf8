"""Makes a step of each run. The native class is changed, so existing sessions follow."""

from functools import cache
from types import ModuleType
from typing import Any

from ... import _native

# run_async returns before its nodes have run.
_METHODS = ("run", "run_with_iobinding", "run_with_ort_values", "run_with_ortvaluevector")


_replaced: list[tuple[type, str, object, object]] = []


def switch_on(bindings: ModuleType) -> list[str]:
    session = getattr(bindings, "InferenceSession", object)
    for name in _METHODS:
        original: Any = vars(session).get(name)
        kind: Any = type(original)
        if kind.__name__ == "instancemethod":  # as pybind11 makes them
            wrapper = _wrapped(kind, original.__func__, name)
            setattr(session, name, wrapper)
            _replaced.append((session, name, original, wrapper))
    if any(name == "run" for _, name, _, _ in _replaced):
        return []
    return ["onnxruntime's runs are not steps, because their method is not the usual one."]


def switch_off() -> None:
    while _replaced:
        session, name, original, wrapper = _replaced.pop()
        if vars(session).get(name) is wrapper:
            setattr(session, name, original)


@cache
def _wrapped(as_method: Any, function: object, name: str) -> object:  # noqa: ANN401
    return as_method(_native.onnxruntime_runs.as_step(function, name, function.__doc__ or ""))

"""Times the custom ops that torch 2.14 and later call without the dispatcher and its callbacks."""

import sys
from typing import Any

from ... import _native
from ...lifecycle.shield import AfterCall

_ENABLE_SHORTCUT = "_enable_pyobj_dispatch"


def switch_on() -> None:
    overload = sys.modules["torch._ops"].OpOverload
    if _ENABLE_SHORTCUT in vars(overload):
        _enabling.install(overload)
        for each in _custom_ops():
            _time(each)


def switch_off() -> None:
    _enabling.uninstall()
    for overload in _custom_ops():
        if shortcut := _shortcut(overload):
            overload._op = shortcut


def _custom_ops() -> list[Any]:
    definitions = getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {})
    return [each._opoverload for each in list(definitions.values())]


def _shortcut(overload: object) -> object:
    return getattr(vars(overload).get("_pyobj_dispatcher"), "dispatch", None)


def _time(overload: Any, *_: object) -> None:  # noqa: ANN401
    if (shortcut := _shortcut(overload)) and overload._op is shortcut:
        overload._op = _native.torch_compiled.custom_op(shortcut, overload._schema.name.encode())


_enabling = AfterCall(_ENABLE_SHORTCUT, _time)

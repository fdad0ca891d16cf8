"""Follows the calls of a framework's layers. See native/call_sites/layers.cpp."""

import sys

from .. import _native
from . import call_sites

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TYPE_NAME, _VECTORCALL_OFFSET = 24, 56


def watch(call: "Any", *, children: str, parameters: str) -> None:  # noqa: ANN401
    """Hooks `call`, the function behind a layer's __call__. The others name a layer's dicts."""
    if type(call) is not type(watch) or call.__code__.co_varnames[:1] != ("self",):
        raise RuntimeError("its layers are not called through a plain method")
    if "self" in call.__code__.co_cellvars:
        raise RuntimeError("its layers' __call__ keeps `self` in a closure")
    _self_test()
    if not _native.layers.hook(call, call.__code__, sys.intern(children), sys.intern(parameters)):
        raise RuntimeError("another tool has taken over the calls of its layers")


def _self_test() -> None:
    function_type = type(watch)
    name = _native.sites.peek(_word_at(id(function_type) + _TYPE_NAME), len(b"function\0"))
    offset = _word_at(id(function_type) + _VECTORCALL_OFFSET)
    # Functions that have nothing else in common are called through the same pointer.
    pointers = {_word_at(id(each) + offset) for each in (watch, call_sites.switch_on)}
    is_inside = object.__basicsize__ <= offset < function_type.__basicsize__
    if name != b"function\0" or not is_inside or len(pointers) != 1 or 0 in pointers:
        raise RuntimeError("this build of Python lays out its functions in an unknown way")


def _word_at(address: int) -> int:
    return int.from_bytes(_native.sites.peek(address, 8), sys.byteorder)

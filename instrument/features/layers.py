"""Follows the calls of a framework's layers. See native/call_sites/layers.cpp."""

import _weakref
import sys

from .. import _native
from . import call_sites

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TYPE_NAME, _VECTORCALL_OFFSET = 24, 56
_HELD_OBJECT = 16  # in a weak reference and in a cell
_UNKNOWN = "this build of Python lays out its functions in an unknown way"


def watch(base: type, call: "Any", *, children: str, parameters: str) -> None:  # noqa: ANN401
    """Hooks `call`, the function behind the __call__ of `base`. The others name a layer's dicts."""
    if type(call) is not type(watch) or call.__code__.co_varnames[:1] != ("self",):
        raise RuntimeError("its layers are not called through a plain method")
    if "self" in call.__code__.co_cellvars:
        raise RuntimeError("its layers' __call__ keeps `self` in a closure")
    call_sites.prepare()
    self_test()
    names = map(sys.intern, (children, parameters, "forward"))
    if not _native.layers.hook(
        call, call.__code__, base, *names, type(_cell(None)), *_code_offsets()
    ):
        raise RuntimeError("another tool has taken over the calls of its layers")


def _code_offsets() -> tuple[int, int]:
    """Finds the name and the number of arguments in a code object, by trying known ones."""
    names = tuple(f"local{number}" for number in range(41))
    code = (lambda: None).__code__.replace(
        co_name="probe", co_argcount=37, co_nlocals=len(names), co_varnames=names
    )
    fields = _native.sites.peek(id(code), type(code).__basicsize__)
    name = fields.find(id(code.co_name).to_bytes(8, sys.byteorder))
    offsets = range(object.__basicsize__, name, 4)
    wanted = code.co_argcount.to_bytes(4, sys.byteorder)
    counts = [at for at in offsets if fields[at : at + 4] == wanted]
    if not counts:
        raise RuntimeError(_UNKNOWN)
    # Half of a pointer before it could have the same value, but no number after it has.
    return name, counts[-1]


def self_test() -> None:
    function_type = type(watch)
    name = _native.sites.peek(_word_at(id(function_type) + _TYPE_NAME), len(b"function\0"))
    offset = _word_at(id(function_type) + _VECTORCALL_OFFSET)
    # Functions that have nothing else in common are called through the same pointer.
    pointers = {_word_at(id(each) + offset) for each in (watch, call_sites.switch_on)}
    is_inside = object.__basicsize__ <= offset < function_type.__basicsize__
    if name != b"function\0" or not is_inside or len(pointers) != 1 or 0 in pointers:
        raise RuntimeError(_UNKNOWN)
    for holder in (_weakref.ref(function_type), _cell(function_type)):
        if _word_at(id(holder) + _HELD_OBJECT) != id(function_type):
            raise RuntimeError(_UNKNOWN)


def _cell(contents: object) -> object:
    closure: Any = (lambda: contents).__closure__
    return closure[0]


def _word_at(address: int) -> int:
    return int.from_bytes(_native.sites.peek(address, 8), sys.byteorder)

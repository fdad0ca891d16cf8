"""Finds the words of memory through which CuPy's Cython functions are called.

No layout is taken on trust: a word counts only if it holds what CPython or Cython says that it
should. Otherwise these functions raise LookupError. None of them runs any of CuPy's code.
"""

import ctypes
import re
import struct
import sys
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from typing import Any

from ... import _native
from ...hooking.library import Library, Slot, read_pointer
from ...hooking.patches import Patches

_WORD = struct.Struct("P")
_MAX_ARGUMENTS = 12
_WORD_SIZED = re.compile(r".*[*&] ?\w*|(unsigned )?int( \w+)?|intptr_t|size_t|Py_ssize_t")
# Slots of a type: the number that PyType_GetSlot knows, and the word where we expect it.
_TP_ALLOC, _TP_CALL, _TP_DEALLOC = (47, 38), (50, 16), (52, 6)
_HAS_VECTORCALL = 1 << 11

# Not ctypes.pythonapi, whose prototypes the program shares.
_python = ctypes.PyDLL(None)
_python.PyType_GetSlot.argtypes = (ctypes.py_object, ctypes.c_int)
_python.PyType_GetSlot.restype = ctypes.c_void_p
_python.PyCapsule_GetName.argtypes = (ctypes.py_object,)
_python.PyCapsule_GetName.restype = ctypes.c_char_p
_python.PyCapsule_GetPointer.argtypes = (ctypes.py_object, ctypes.c_char_p)
_python.PyCapsule_GetPointer.restype = ctypes.c_void_p


class Role(IntEnum):
    """What a hook does. adapters/cupy/calls.h explains each."""

    OP = 0
    OUTERMOST_OP = 1
    INFERSHAPE = 2
    COMPUTE = 3
    ALLOC = 4
    TRACING = 5
    NEW_BLOCK = 6
    NEW_POINTER = 7
    FREE_BLOCK = 8


def redirect(
    slots: list[Slot], role: Role, patches: Patches, name: str = "", name_getter: object = None
) -> int:
    """Points slots that all hold one function at a hook for it, and returns the hook."""
    hook = _native.cupy.hook(read_pointer(slots[0].address), role, name, name_getter)
    if not hook:
        raise LookupError(f"opprof has no hook left for {slots[0].symbol}")
    for slot in slots:
        patches.add(slot, hook)
    return hook


def member(path: str) -> Any:  # noqa: ANN401
    """The object at "module:Class.name", as it is stored. Nothing is imported."""
    module, _, names = path.partition(":")
    try:
        found = sys.modules[module]
        for name in names.split("."):
            found = vars(found)[name]
    except (KeyError, TypeError):
        raise LookupError(f"there is no {_dotted(path)}") from None
    return found


def attribute_getter(path: str) -> object:
    """The descriptor of an attribute that a Cython class has in C."""
    getter = member(path)
    if type(getter).__name__ not in ("getset_descriptor", "member_descriptor"):
        raise LookupError(f"{_dotted(path)} is not a plain attribute")
    return getter


def c_function_slots(path: str) -> list[Slot]:
    """Finds the variables to which the modules that cimport a function copied its address."""
    function, signature = _exported(path)
    if not takes_and_returns_words(signature):
        raise LookupError(f"{_dotted(path)} has an unknown signature")
    copies = [address for area in _variables() for address in _words_holding(function, area)]
    if not copies:
        raise LookupError(f"no module calls {_dotted(path)} through a variable")
    return [Slot(_dotted(path), address) for address in copies]


def slots_if_exported(path: str) -> list[Slot]:
    """The same, for a function that only some versions have."""
    module, _, name = path.partition(":")
    return c_function_slots(path) if name in member(f"{module}:__pyx_capi__") else []


def cimported_slots(path: str, caller: str) -> tuple[list[Slot], int]:
    """Finds one module's copies of a function's address, and the number of its arguments."""
    function, signature = _exported(path)
    copies = [at for area in _variables_of(caller) for at in _words_holding(function, area)]
    return [Slot(_dotted(path), address) for address in copies], signature.count(",") + 1


def _exported(path: str) -> tuple[int, str]:
    """Returns the address and the signature of a function that other modules can cimport."""
    module, _, name = path.partition(":")
    capsule = member(f"{module}:__pyx_capi__").get(name)
    if type(capsule).__name__ != "PyCapsule":
        raise LookupError(f"there is no {_dotted(path)}")
    signature = _python.PyCapsule_GetName(capsule)
    function = _python.PyCapsule_GetPointer(capsule, signature)
    return function, (signature or b"").decode(errors="replace")


def takes_and_returns_words(signature: str) -> bool:
    match = re.fullmatch(r"(?:[\w ]+\*|int )\((.*)\)", signature)
    parameters = match[1].split(", ") if match else []
    return 0 < len(parameters) <= _MAX_ARGUMENTS and all(map(_WORD_SIZED.fullmatch, parameters))


def python_function_slots(path: str) -> list[Slot]:
    """Finds the pointer to the C function in a function object's PyMethodDef.

    Changing that, and not the object, reaches every reference and bound method made before. It
    changes the function's hash too, so this is not for one that a program would keep in a dict.
    """
    function = member(path)
    name = re.split("[:.]", path)[-1].encode() + b"\0"
    areas = _library(path.partition(":")[0]).areas()

    def is_readable(address: int, size: int) -> bool:
        return any(area.start <= address <= area.end - size for area in areas)

    for definition in map(read_pointer, _fields(function)):
        if is_readable(definition, 2 * _WORD.size):
            text, slot = read_pointer(definition), definition + _WORD.size
            if is_readable(text, len(name)) and ctypes.string_at(text, len(name)) == name:
                return [Slot(_dotted(path), slot)]
    raise LookupError(f"{_dotted(path)} is not the Cython function that opprof expects")


def call_slots(path: str) -> list[Slot]:
    """Finds the slots of a class for `kernel(...)` and for `kernel.__call__(...)`."""
    kernel_class, method = member(path), member(f"{path}.__call__")
    slot = call_slot_of(kernel_class)
    wrapped = [at for at in _fields(method) if read_pointer(at) == read_pointer(slot)]
    is_wrapper = type(method).__name__ == "wrapper_descriptor" and len(wrapped) == 1
    if not is_wrapper or kernel_class.__flags__ & _HAS_VECTORCALL:
        raise LookupError(f"{_dotted(path)} is called in an unknown way")
    return [Slot(_dotted(path), address) for address in (slot, *wrapped)]


def call_slot_of(kernel_class: type) -> int:
    return _type_slot(kernel_class, *_TP_CALL)


def allocator_slots(path: str) -> list[Slot]:
    return [Slot(_dotted(path), _type_slot(member(path), *_TP_ALLOC))]


def deallocator_slots(path: str) -> list[Slot]:
    # Cython runs a class's finalizer only if it finds its own deallocator in this slot.
    if hasattr(member(path), "__del__"):
        raise LookupError(f"{_dotted(path)} has a finalizer")
    return [Slot(_dotted(path), _type_slot(member(path), *_TP_DEALLOC))]


def _type_slot(owner: object, number: int, word: int) -> int:
    address = id(owner) + word * _WORD.size
    function = _python.PyType_GetSlot(owner, number) if isinstance(owner, type) else None
    if not function or read_pointer(address) != function:
        raise LookupError(f"{owner} is not the class that opprof expects")
    return address


def _dotted(path: str) -> str:
    return path.replace(":", ".")


def _fields(instance: object) -> range:
    return range(id(instance), id(instance) + type(instance).__basicsize__, _WORD.size)


def _words_holding(value: int, area: tuple[int, bytes]) -> Iterator[int]:
    start, content = area
    position = -1
    while (position := content.find(_WORD.pack(value), position + 1)) >= 0:
        address = start + position
        if address % _WORD.size == 0 and read_pointer(address) == value:
            yield address


def _variables() -> list[tuple[int, bytes]]:
    """Where the variables of each loaded module of CuPy's begin, and what they hold."""
    found = []
    for name, module in sys.modules.copy().items():
        if name.startswith(("cupy._core.", "cupy.cuda.")) and _file_of(module).endswith(".so"):
            found += _variables_of(name)
    return found


def _variables_of(module: str) -> list[tuple[int, bytes]]:
    return [
        (area.zeroed_from, ctypes.string_at(area.zeroed_from, area.end - area.zeroed_from))
        for area in _library(module).areas()
        if area.end > area.zeroed_from
    ]


def _file_of(module: object) -> str:
    return str(getattr(module, "__dict__", {}).get("__file__"))


@cache
def _library(module: str) -> Library:
    if library := Library.if_loaded(_file_of(sys.modules.get(module))):
        return library
    raise LookupError(f"{module} is not a compiled module")

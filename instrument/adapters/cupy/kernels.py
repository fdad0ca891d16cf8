"""Makes an op of each call of a kernel object: ufuncs, elementwise, reduction and raw kernels."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ... import _native
from ...hooking.library import read_pointer
from ...hooking.patches import Patches
from .slots import Role, attribute_getter, call_slot_of, call_slots, member, redirect

_REDUCTION_NAME = "cupy._core._reduction:_AbstractReductionKernel.name"

# Each class, and where its instances keep their names.
_CLASSES = {
    "cupy._core._kernel:ufunc": "cupy._core._kernel:ufunc.name",
    "cupy._core._kernel:ElementwiseKernel": "cupy._core._kernel:ElementwiseKernel.name",
    "cupy._core._reduction:ReductionKernel": _REDUCTION_NAME,
    "cupy._core._reduction:_SimpleReductionKernel": _REDUCTION_NAME,
    "cupy._core.raw:RawKernel": "cupy._core.raw:RawKernel.name",
    "cupy.cuda.function:Function": None,
}


class _Hooked(NamedTuple):
    kernel_class: type
    original: int
    hook: int


def switch_on() -> None:
    patches, classes = _prepare()
    patches.apply()
    for kernel_class, original, hook in classes:
        _replace_in_subclasses(kernel_class, original, hook)


def switch_off() -> None:
    patches, classes = _prepare()
    patches.revert()
    for kernel_class, original, hook in classes:
        _replace_in_subclasses(kernel_class, hook, original)


@cache
def _prepare() -> tuple[Patches, list[_Hooked]]:
    patches, classes = Patches(), []
    for path, name_path in _CLASSES.items():
        slots, class_name = call_slots(path), path.partition(":")[2]
        if name_path is None:
            hook = redirect(slots, Role.OUTERMOST_OP, patches, f"cuda.{class_name}")
        else:
            hook = redirect(slots, Role.OP, patches, class_name, attribute_getter(name_path))
        classes.append(_Hooked(member(path), read_pointer(slots[0].address), hook))
    return patches, classes


def _replace_in_subclasses(kernel_class: type, old: int, new: int) -> None:
    """Updates the copies of the call slot that subclasses took when they were made."""
    for subclass in _descendants(kernel_class):
        if read_pointer(slot := call_slot_of(subclass)) == old:
            _native.slots.write_slot(slot, new)


def _descendants(parent: type) -> Iterator[type]:
    child: type
    for child in type.__subclasses__(parent):
        yield child
        yield from _descendants(child)

"""ONNX Runtime: ops from its kernels' vtables, and steps from its sessions' run methods."""

import sys
from functools import cache
from types import ModuleType
from typing import NamedTuple

from ... import _native
from ...hooking.library import Library, Slot, read_pointer
from ...hooking.patches import Patches
from ...hooking.vtables import Classes
from . import runs

_BINDINGS = "onnxruntime.capi.onnxruntime_pybind11_state"
_KERNEL = "N11onnxruntime8OpKernelE"
_CONTEXT_OF_A_RUN = "N11onnxruntime23OpKernelContextInternalE"
_DESTROY, _COMPUTE = 1, 2  # places in a vtable; the first is the destructor that also frees
_SEEN_PROVIDERS = ("CPUExecutionProvider", "AzureExecutionProvider")  # the second has no kernels


class _Offsets(NamedTuple):
    """Where a kernel keeps its node. The native hook checks these on the first kernel that runs."""

    info_in_kernel: int
    node_in_info: int
    definition_in_info: int
    name_in_node: int


_OFFSETS = _Offsets(8, 8, 16, 8)


def switch_on(*, nested: bool) -> list[str]:
    bindings = sys.modules.get(_BINDINGS)
    if bindings is None or bindings.__file__ is None:
        raise LookupError("the module named onnxruntime has not loaded its native library")
    warnings, kernels = _unseen_providers(bindings), _prepare(bindings.__file__)
    try:
        warnings += runs.switch_on(bindings)
        kernels.apply()
    except Exception:
        runs.switch_off()
        raise
    return warnings


def switch_off() -> None:
    runs.switch_off()
    _prepare(sys.modules[_BINDINGS].__file__).revert()


@cache
def _prepare(path: str) -> Patches:
    classes = Classes(Library(path))
    vtables = classes.vtables(classes.family(_KERNEL), functions=_COMPUTE + 2)
    contexts = classes.vtables(classes.family(_CONTEXT_OF_A_RUN), functions=1)
    if not vtables or len(contexts) != 1:
        raise LookupError("this build has no type information for its kernels")
    # Compute is the one function that nearly every kernel overrides.
    if len({read_pointer(vtable + 8 * _COMPUTE) for vtable in vtables}) < len(vtables) / 2:
        raise RuntimeError("this build orders its kernels' functions in an unknown way")

    patches = Patches()
    for vtable in vtables:
        # In this order, no kernel that was seen to run is freed unseen.
        slots = vtable + 8 * _DESTROY, vtable + 8 * _COMPUTE
        replacements = _native.onnxruntime_kernels.hooks(vtable, *map(read_pointer, slots))
        for address, hook in zip(slots, replacements, strict=True):
            patches.add(Slot("", address), hook)
    _native.onnxruntime_kernels.expect(classes.start, classes.end, *contexts, *_OFFSETS)
    return patches


def _unseen_providers(bindings: ModuleType) -> list[str]:
    others = [name for name in bindings.get_available_providers() if name not in _SEEN_PROVIDERS]
    if not others:
        return []
    return [
        f"onnxruntime's nodes may be missing where they run on {', '.join(others)}: only the "
        "kernels in its main library are seen."
    ]

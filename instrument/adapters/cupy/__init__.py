"""CuPy: ops and phases from hooks for its Cython functions. No Python object is replaced."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ...hooking.library import Slot
from ...hooking.patches import Patches
from . import blas, kernels, pools
from .slots import (
    Role,
    attribute_getter,
    c_function_slots,
    python_function_slots,
    redirect,
    slots_if_exported,
)

_INTERNAL = "cupy._core.internal"
_MATH = "cupy._core._routines_math"
_STATISTICS = "cupy._core._routines_statistics"
_LINALG = "cupy._core._routines_linalg"
_SORTING = "cupy._core._routines_sorting"
_DRIVER = "cupy_backends.cuda.api.driver"
_FUSED_KERNEL = "cupy._core._fusion_kernel:FusedKernel"


class _Function(NamedTuple):
    find_slots: Callable[[str], list[Slot]]
    path: str
    role: Role
    name: str = ""
    name_path: str | None = None


def _methods(module: str, *names: str) -> list[_Function]:
    """Lists the functions in a module to which ndarray's methods hand their work."""
    return [
        _Function(c_function_slots, f"{module}:_ndarray_{name}", Role.OP, name) for name in names
    ]


# Each part is all in or all out. Its key says what the user loses without it.
_PARTS = {
    "CuPy's sum, max, mean and the like show only as the kernels within them, if at all": [
        *_methods(_MATH, "sum", "prod"),
        *_methods(_STATISTICS, "max", "min", "argmax", "argmin", "ptp", "mean", "var", "std"),
        _Function(python_function_slots, f"{_MATH}:scan_core", Role.OP, "scan"),
    ],
    "CuPy's matrix products are not recorded": [
        _Function(c_function_slots, f"{_LINALG}:dot", Role.OP, "dot"),
        _Function(c_function_slots, f"{_LINALG}:matmul", Role.OP, "matmul"),
        _Function(python_function_slots, f"{_LINALG}:matmul", Role.OP, "matmul"),
        _Function(python_function_slots, f"{_LINALG}:tensordot_core", Role.OP, "tensordot"),
    ],
    "CuPy's sorting is not recorded": _methods(
        _SORTING, "sort", "argsort", "partition", "argpartition"
    ),
    "The counts of functions under cupy.fuse, and of the ufuncs within them, are wrong": [
        _Function(python_function_slots, "cupy._core._fusion_trace:trace", Role.TRACING),
        _Function(
            python_function_slots, "cupy._core.fusion:_FusionHistory.get_fusion", Role.TRACING
        ),
        _Function(
            python_function_slots,
            f"{_FUSED_KERNEL}.execute",
            Role.OP,
            "FusedKernel",
            f"{_FUSED_KERNEL}._name",
        ),
    ],
    "CuPy's shape resolution is not timed": [
        _Function(c_function_slots, f"{_INTERNAL}:_broadcast_core", Role.INFERSHAPE),
        # Since 14.3, kernels call these two instead.
        _Function(slots_if_exported, f"{_INTERNAL}:_broadcast_shape", Role.INFERSHAPE),
        _Function(slots_if_exported, f"{_INTERNAL}:_broadcast_to_unchecked", Role.INFERSHAPE),
    ],
    "CuPy's kernel launches are not timed": [
        _Function(c_function_slots, f"{_DRIVER}:{name}", Role.COMPUTE)
        for name in ("launchKernel", "launchCooperativeKernel")
    ],
    "CuPy's calls of CUB are not timed as compute": [
        _Function(python_function_slots, f"cupy.cuda.cub:device_{name}", Role.COMPUTE)
        for name in ("reduce", "segmented_reduce", "scan")
    ],
    "CuPy's allocations are not timed": [
        _Function(c_function_slots, "cupy.cuda.memory:alloc", Role.ALLOC),
    ],
}

_undo: list[Callable[[], None]] = []


def switch_on(*, nested: bool) -> list[str]:
    kernels.switch_on()
    _undo.append(kernels.switch_off)
    switches = {
        **{loss: _switches(loss) for loss in _PARTS},
        "CuPy's memory pools are not recorded": (pools.switch_on, pools.switch_off),
        "CuPy's calls of cuBLAS are not timed as compute": (
            blas.switch_on,
            blas.switch_off,
        ),
    }
    warnings = []
    for loss, (part_on, part_off) in switches.items():
        try:
            part_on()
            _undo.append(part_off)
        except Exception as error:
            warnings.append(
                f"{loss}: {error}. docs/reference/frameworks.md lists the tested versions."
            )
    return warnings


def switch_off() -> None:
    while _undo:
        _undo.pop()()


def _switches(part: str) -> tuple[Callable[[], None], Callable[[], None]]:
    return lambda: _prepare(part).apply(), lambda: _prepare(part).revert()


@cache
def _prepare(part: str) -> Patches:
    patches = Patches()
    for find_slots, path, role, name, name_path in _PARTS[part]:
        name_getter = attribute_getter(name_path) if name_path else None
        if slots := find_slots(path):
            redirect(slots, role, patches, name, name_getter)
    return patches

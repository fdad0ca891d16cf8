"""Times cuBLAS's matrix products as compute. CuPy loads cuBLAS only when it first needs it."""

import os
import re
import sys
from functools import cache

from ... import _native, notes
from ...hooking.abi_x86_64 import stack_words
from ...hooking.library import Library, read_pointer
from ...hooking.patches import Patches
from ...hooking.phase_hooks import PhaseRules, hook_phases
from ...layout import Phase
from ...lifecycle.import_watch import ImportWatch
from .slots import cimported_slots, member

_BINDINGS = "cupy_backends.cuda.libs.cublas"
# Since 14.3, those call cuBLAS through nvmath-python's.
_NVMATH = "nvmath.bindings.cycublas"

# With the number of their arguments.
_PRODUCTS = {
    "cublasGemmEx": 19,
    "cublasGemmStridedBatchedEx": 23,
    "cublasSgemmEx": 17,
    **{f"cublas{kind}gemm_v2": 14 for kind in "SDCZ"},
    **{f"cublas{kind}gemmBatched": 15 for kind in "SDCZ"},
    **{f"cublas{kind}gemmStridedBatched": 18 for kind in "SDCZ"},
}
_RULES = PhaseRules((), re.compile("(?!)"), {}, _PRODUCTS)

_applied: list[Patches] = []


def switch_on() -> None:
    if (machine := os.uname().machine) != "x86_64":
        raise LookupError(f"the hooks do not exist for {machine}")
    _import_watch.install()


def switch_off() -> None:
    _import_watch.uninstall()
    while _applied:
        _applied.pop().revert()


def _on_import(_: str) -> None:
    """Hooks cuBLAS. This runs within the program's import, and so must not raise."""
    try:
        patches = _prepare()
        patches.apply()
        _applied.append(patches)
    except Exception as error:
        notes.add("warning", f"CuPy's calls of cuBLAS are not timed as compute: {error}.")


@cache  # trampolines are never given back, so each is made once
def _prepare() -> Patches:
    patches = Patches()
    library = Library(member(f"{_BINDINGS}:__file__"))
    if not hook_phases(library, _RULES, patches) and not _hook_nvmath(patches):
        raise LookupError("this build does not call it through slots")
    return patches


def _hook_nvmath(patches: Patches) -> int:
    """Adds a patch for each product that CuPy has taken from nvmath. Returns their number."""
    if _NVMATH not in sys.modules:
        return 0
    hooked = 0
    for name, arguments in _PRODUCTS.items():
        slots, declared = cimported_slots(f"{_NVMATH}:{name.removesuffix('_v2')}", _BINDINGS)
        words = stack_words(", ".join(["long"] * arguments))
        if declared != arguments or words is None:
            raise LookupError(f"{name} has an unknown signature")
        for slot in slots:
            function = read_pointer(slot.address)
            if trampoline := _native.trampolines.for_phase(function, Phase.COMPUTE, words):
                patches.add(slot, trampoline)
                hooked += 1
    return hooked


_import_watch = ImportWatch((_BINDINGS,), _on_import)

"""Times cuBLAS's matrix products as compute. CuPy loads cuBLAS only when it first needs it."""

import os
import re
from functools import cache

from ... import notes
from ...hooking.library import Library
from ...hooking.patches import Patches
from ...hooking.phase_hooks import PhaseRules, hook_phases
from ...lifecycle.import_watch import ImportWatch
from .slots import member

_BINDINGS = "cupy_backends.cuda.libs.cublas"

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
    if not hook_phases(Library(member(f"{_BINDINGS}:__file__")), _RULES, patches):
        raise LookupError("this build does not call it through slots")
    return patches


_import_watch = ImportWatch((_BINDINGS,), _on_import)

"""PyTorch: ops from its RecordFunction callbacks, phases from the slots in its libraries."""

from functools import cache

from .. import _native
from ..library import Library
from ..patches import Patches
from .torch_phases import add_phase_hooks

_STEP_CALLBACKS = "_ZN2at27getStepCallbacksUnlessEmptyENS_11RecordScopeE"
_REQUIRED_FUNCTIONS = (
    "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE",
    "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE",
    "_ZN2at14removeCallbackEm",
    _STEP_CALLBACKS,
    "_ZNK2at14RecordFunction4nameEv",
    "_ZNK2at14RecordFunction7isAsyncEv",
)


def switch_on() -> list[str]:
    patches, warnings = _prepare()
    try:
        patches.apply()
    except OSError as error:
        warnings = [f"torch's phases are not timed: its libraries cannot be patched ({error})."]
    _native.torch_add_callbacks()
    return warnings


def switch_off() -> None:
    patches, _ = _prepare()
    _native.torch_remove_callbacks()
    patches.revert()


@cache  # trampolines are never given back, so each is made once
def _prepare() -> tuple[Patches, list[str]]:
    cpu = Library.if_loaded("libtorch_cpu.so")
    if cpu is None:
        raise LookupError("the module named torch has not loaded libtorch_cpu.so")
    functions = [cpu.require(symbol) for symbol in _REQUIRED_FUNCTIONS]
    if not _native.torch_self_test(*functions, cpu.find("omp_get_ancestor_thread_num")):
        raise RuntimeError("this build lays out its profiling callbacks in an unknown way")

    libraries = [cpu, *filter(None, [Library.if_loaded("libtorch_cuda.so")])]
    patches = Patches()
    for library in libraries:
        for slot in library.call_slots((_STEP_CALLBACKS,)):
            patches.add(slot, _native.torch_callback_filter())
    return patches, add_phase_hooks(libraries, patches)

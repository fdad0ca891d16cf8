"""Hooks the functions through which torch's allocators report to its own profiler."""

import sys
from functools import cache

from ... import _native
from ...hooking.library import Library
from ...hooking.patches import Patches

_NEW = "_ZN3c1025ProfiledCPUMemoryReporter3NewEPvm"
_DELETE = "_ZN3c1025ProfiledCPUMemoryReporter6DeleteEPv"
_REPORT = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
_HOOKS = (_NEW, _DELETE, _REPORT)  # in memory.cpp's order
_DESCRIBE_DEVICE = "_ZNK3c106Device3strB5cxx11Ev"


@cache
def prepare() -> tuple[Patches, list[str]]:
    patches = Patches()
    core = Library("libc10.so")
    for symbol in (_DELETE, _NEW):  # in this order, no block's free is missed
        _hook(core, symbol, patches)
    try:
        if cuda := Library.if_loaded("libc10_cuda.so"):
            _hook_cuda(core, cuda, patches)
        elif Library.if_loaded("libc10_hip.so") or Library.if_loaded("libc10_xpu.so"):
            raise LookupError("its GPUs are not NVIDIA's")
    except (LookupError, RuntimeError) as error:
        return patches, [f"Of torch's tensors, only those on the CPU are followed: {error}."]
    return patches, []


def _hook_cuda(core: Library, cuda: Library, patches: Patches) -> None:
    # Builds for the old C++ ABI lack this method, and all have the known layout.
    if core.find(_DESCRIBE_DEVICE) and core.describe(_DESCRIBE_DEVICE, b"\1\3") != b"cuda:3":
        raise RuntimeError("this build lays out its devices in an unknown way")
    _hook(cuda, _REPORT, patches)
    backend = getattr(sys.modules["torch"]._C, "_cuda_getAllocatorBackend", lambda: "native")()
    if backend != "native":
        raise LookupError(f"the {backend} allocator reports nothing")


def _hook(library: Library, symbol: str, patches: Patches) -> None:
    slot = library.require_slot(symbol)
    patches.add(slot, _native.torch_memory.hook(_HOOKS.index(symbol), library.callee(slot)))

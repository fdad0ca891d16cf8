"""Where torch's and Paddle's allocators report to their own profilers."""

import ctypes
import sys
from functools import cache
from typing import NamedTuple

from .. import _native
from ..hooking.library import Library
from ..hooking.patches import Patches

_TORCH_NEW = "_ZN3c1025ProfiledCPUMemoryReporter3NewEPvm"
_TORCH_DELETE = "_ZN3c1025ProfiledCPUMemoryReporter6DeleteEPv"
_TORCH_REPORT = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
_PADDLE_EVENT = "_ZN6paddle8platform14RecordMemEventC1EPKvRKN3phi5PlaceEmNS4_18TracerMemEventTypeE"
_TORCH_HOOKS = (_TORCH_NEW, _TORCH_DELETE, _TORCH_REPORT)  # in adapters/torch/memory.cpp's order

_DESCRIBE_DEVICE = "_ZNK3c106Device3strB5cxx11Ev"
_DESCRIBE_PLACE = "_ZNK3phi5Place11DebugStringB5cxx11Ev"
_PLACES = {b"\0\1": b"Place(cpu)", b"\3\2": b"Place(gpu:3)"}  # a device's number, and its kind


class Hooks(NamedTuple):
    patches: Patches
    warnings: list[str]


class _String(ctypes.Structure):
    _fields_ = (("text", ctypes.c_size_t), ("size", ctypes.c_size_t), ("short", ctypes.c_char * 16))


@cache
def _torch() -> Hooks:
    hooks = Hooks(Patches(), [])
    core = Library("libc10.so")
    for symbol in (_TORCH_DELETE, _TORCH_NEW):  # in this order, no block's free is missed
        _hook(core, symbol, hooks.patches)
    try:
        if cuda := Library.if_loaded("libc10_cuda.so"):
            # The old C++ ABI's strings cannot be read so, and its releases have the known layout.
            if core.find(_DESCRIBE_DEVICE) and _text(core, _DESCRIBE_DEVICE, b"\1\3") != b"cuda:3":
                raise RuntimeError("this build lays out its devices in an unknown way")
            _hook(cuda, _TORCH_REPORT, hooks.patches)
            if _torch_cuda_backend() != "native":
                raise LookupError(f"the {_torch_cuda_backend()} allocator reports nothing")
        elif Library.if_loaded("libc10_hip.so") or Library.if_loaded("libc10_xpu.so"):
            raise LookupError("its GPUs are not NVIDIA's")
    except (LookupError, RuntimeError) as error:
        hooks.warnings.append(f"Of torch's tensors, only those on the CPU are followed: {error}.")
    return hooks


def _torch_cuda_backend() -> str:
    ask = getattr(sys.modules["torch"]._C, "_cuda_getAllocatorBackend", None)
    return str(ask()) if ask else "native"


@cache
def _paddle() -> Hooks:
    module = sys.modules.get("paddle.base.libpaddle")
    if module is None or module.__file__ is None:
        raise LookupError("the module named paddle has not loaded libpaddle.so")
    library = Library.if_loaded("libphi_core.so") or Library(module.__file__)
    types = module.TracerMemEventType
    if (int(types.Allocate), int(types.Free)) != (0, 1) or any(
        _text(library, _DESCRIBE_PLACE, place) != text for place, text in _PLACES.items()
    ):
        raise RuntimeError("this build describes its allocations in an unknown way")
    hooks = Hooks(Patches(), [])
    _hook(library, _PADDLE_EVENT, hooks.patches)
    return hooks


def _hook(library: Library, symbol: str, patches: Patches) -> None:
    slot = next(library.call_slots((symbol,)), None)
    if slot is None:
        raise LookupError(f"its allocator does not call {library.demangle(symbol)} through a slot")
    if symbol == _PADDLE_EVENT:
        patches.add(slot, _native.paddle_memory.hook(library.callee(slot)))
    else:
        patches.add(
            slot, _native.torch_memory.hook(_TORCH_HOOKS.index(symbol), library.callee(slot))
        )


def _text(library: Library, method: str, fields: bytes) -> bytes:
    """What a method says of an object that begins with these bytes, if that is a short string."""
    describe = ctypes.PYFUNCTYPE(_String, ctypes.c_char_p)(library.require(method))
    return bytes(describe(fields.ljust(64, b"\0")).short)


HOOKS = {"torch": _torch, "paddle": _paddle}

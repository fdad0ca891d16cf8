"""Hooks the event through which Paddle's allocators report to its own profiler."""

import sys
from functools import cache

from ... import _native
from ...hooking.library import Library
from ...hooking.patches import Patches

_EVENT = "_ZN6paddle8platform14RecordMemEventC1EPKvRKN3phi5PlaceEmNS4_18TracerMemEventTypeE"
_DESCRIBE_PLACE = "_ZNK3phi5Place11DebugStringB5cxx11Ev"
_PLACES = {b"\0\1": b"Place(cpu)", b"\3\2": b"Place(gpu:3)"}  # a device's number, and its kind


@cache
def prepare() -> tuple[Patches, list[str]]:
    module = sys.modules.get("paddle.base.libpaddle")
    if module is None or module.__file__ is None:
        raise LookupError("the module named paddle has not loaded libpaddle.so")
    library = Library.if_loaded("libphi_core.so") or Library(module.__file__)
    types = module.TracerMemEventType
    if (int(types.Allocate), int(types.Free)) != (0, 1) or any(
        library.describe(_DESCRIBE_PLACE, place) != text for place, text in _PLACES.items()
    ):
        raise RuntimeError("this build describes its allocations in an unknown way")
    patches = Patches()
    slot = library.require_slot(_EVENT)
    patches.add(slot, _native.paddle_memory.hook(library.callee(slot)))
    return patches, []

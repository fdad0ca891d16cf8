"""Hooks the functions through which NumPy reports its arrays to tracemalloc."""

import sys
from functools import cache

from ... import _native
from ...hooking.library import Library
from ...hooking.patches import Patches

_CORES = ("numpy._core._multiarray_umath", "numpy.core._multiarray_umath")


@cache
def prepare() -> tuple[Patches, list[str]]:
    core = next(filter(None, map(sys.modules.get, _CORES)), None)
    if core is None or core.__file__ is None:
        raise LookupError("the module named numpy has not loaded its core")
    library = Library(core.__file__)
    track, untrack = map(library.require_slot, ("PyTraceMalloc_Track", "PyTraceMalloc_Untrack"))
    on_track, on_untrack = _native.numpy_memory.hooks(
        library.callee(track), library.callee(untrack)
    )
    patches = Patches()
    patches.add(untrack, on_untrack)  # in this order, no block's free is missed
    patches.add(track, on_track)
    return patches, []

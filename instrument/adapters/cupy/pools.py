"""Makes an event of each allocation from a memory pool, and of each release.

A MemoryHook would hold for one thread only, and an allocator of ours would show in get_allocator().
So the hooks are in the making and freeing of the objects that a pool hands out.
"""

import atexit
import re
from functools import cache

from ... import _native
from ...hooking.patches import Patches
from .slots import (
    Role,
    allocator_slots,
    attribute_getter,
    deallocator_slots,
    member,
    python_function_slots,
    redirect,
)

_MEMORY = "cupy.cuda.memory"
_BLOCK, _POINTER = f"{_MEMORY}:PooledMemory", f"{_MEMORY}:MemoryPointer"
_ATTRIBUTES = (
    "BaseMemory.ptr",
    "BaseMemory.size",
    "BaseMemory.device_id",
    "PooledMemory.pool",
)

# Before this version, used_bytes() takes a lock and goes through every block.
_FIRST_WITH_A_COUNTER = (14, 1)


def switch_on() -> None:
    patches, access = _prepare()
    version = tuple(map(int, re.findall(r"\d+", member("cupy:__version__"))[:2]))
    patches.apply()
    _native.cupy.watch_pools(access, version >= _FIRST_WITH_A_COUNTER)
    if not _native.cupy.pools_self_test(member(_BLOCK), member(_POINTER)):
        switch_off()
        raise LookupError("this build makes its blocks in an unknown way")
    # At exit CuPy stops giving blocks back, and so what dies then is no release.
    atexit.register(_native.cupy.forget_pools)


def switch_off() -> None:
    atexit.unregister(_native.cupy.forget_pools)
    _native.cupy.forget_pools()
    _prepare()[0].revert()


@cache
def _prepare() -> tuple[Patches, tuple[object, ...]]:
    getters = [attribute_getter(f"{_MEMORY}:{name}") for name in _ATTRIBUTES]
    used_bytes = f"{_MEMORY}:SingleDeviceMemoryPool.used_bytes"
    python_function_slots(used_bytes)  # so that calling it runs none of the program's code
    patches = Patches()
    redirect(allocator_slots(_BLOCK), Role.NEW_BLOCK, patches)
    redirect(allocator_slots(_POINTER), Role.NEW_POINTER, patches)
    redirect(python_function_slots(f"{_BLOCK}.free"), Role.FREE_BLOCK, patches)
    redirect(deallocator_slots(_BLOCK), Role.FREE_BLOCK, patches)
    return patches, (*getters, member(used_bytes))

"""Makes an event of each allocation from a memory pool, and of each release.

A MemoryHook would hold for one thread only, and an allocator of ours would show in get_allocator().
So the pools' own functions are hooked.
"""

import atexit
import re
from functools import cache

from .. import _native
from ..patches import Patches
from .cupy_slots import (
    Role,
    attribute_getter,
    deallocator_slots,
    member,
    python_function_slots,
    redirect,
)

_MEMORY = "cupy.cuda.memory"
_ATTRIBUTES = (
    "MemoryPointer.mem",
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
    _native.cupy_watch_pools(access, version >= _FIRST_WITH_A_COUNTER)
    # At exit CuPy stops giving blocks back, and so what dies then is no release.
    atexit.register(_native.cupy_forget_pools)


def switch_off() -> None:
    atexit.unregister(_native.cupy_forget_pools)
    _native.cupy_forget_pools()
    _prepare()[0].revert()


@cache
def _prepare() -> tuple[Patches, tuple[object, ...]]:
    getters = [attribute_getter(f"{_MEMORY}:{name}") for name in _ATTRIBUTES]
    used_bytes = f"{_MEMORY}:SingleDeviceMemoryPool.used_bytes"
    python_function_slots(used_bytes)  # so that calling it runs none of the program's code
    patches = Patches()
    for pool in ("MemoryPool", "SingleDeviceMemoryPool"):
        redirect(python_function_slots(f"{_MEMORY}:{pool}.malloc"), Role.POOL_MALLOC, patches)
    redirect(python_function_slots(f"{_MEMORY}:PooledMemory.free"), Role.POOL_FREE, patches)
    redirect(deallocator_slots(f"{_MEMORY}:PooledMemory"), Role.POOL_FREE, patches)
    return patches, (*getters, member(used_bytes))

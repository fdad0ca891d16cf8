"""JAX: jitted calls, the XLA ops that they run on the CPU, waits for results, and compiles."""

import os
import sys
from functools import cache

from ... import _native
from ...hooking.library import Library
from ...hooking.patches import Patches
from . import tracing
from .thunks import add_thunk_hooks


def switch_on(*, nested: bool) -> list[str]:
    bindings = sys.modules.get("jaxlib._jax")
    if bindings is None or bindings.__file__ is None:
        raise LookupError("the module named jax has not loaded jaxlib._jax")
    patches = _prepare(os.path.dirname(bindings.__file__))
    if not _native.jax_calls.switch_on(bindings.PjitFunction):
        raise RuntimeError("this build calls its jitted functions in an unknown way")
    try:
        tracing.switch_on()
        patches.apply()
    except Exception:
        switch_off()
        raise
    return []


def switch_off() -> None:
    _native.jax_calls.switch_off()
    tracing.switch_off()
    _prepare(os.path.dirname(sys.modules["jaxlib._jax"].__file__ or "")).revert()


@cache
def _prepare(folder: str) -> Patches:
    if (machine := os.uname().machine) != "x86_64":
        raise LookupError(f"the hooks do not exist for {machine}")
    library, patches = Library(os.path.join(folder, "libjax_common.so")), Patches()
    add_thunk_hooks(library, patches)
    # Every wait for a result ends in a futex, whichever method or protocol asked for it.
    slots = [each for each in library.call_slots(("syscall",)) if each.symbol == "syscall"]
    if not slots:
        raise LookupError("this build waits for its results in an unknown way")
    patches.add(slots[0], _native.jax_waits.hook())
    return patches

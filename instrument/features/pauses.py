"""Switches on the timing of garbage collections, imports and waits for the GIL.

See native/pauses/. No Python code of the agent's runs in any of them.
"""

import gc
import sys

from .. import _native
from ..lifecycle.shield import Wrapping
from . import thread_names

_imports = Wrapping("_find_and_load_unlocked", _native.imports.timed)


def switch_on() -> None:
    # It goes first, so that a program's pop() still takes its own.
    gc.callbacks.insert(0, _native.collections.new_callback(gc.get_count, gc.get_threshold))
    _imports.install(sys.modules["_frozen_importlib"])
    _native.gil.switch_on(round(sys.getswitchinterval() * 1e6))
    thread_names.switch_on()


def switch_off() -> None:
    thread_names.switch_off()
    _native.gil.switch_off()
    _imports.uninstall()
    for callback in gc.callbacks.copy():
        if _native.collections.is_callback(callback):
            gc.callbacks.remove(callback)

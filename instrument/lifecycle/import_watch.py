"""Calls back when the program has finished importing a module, and changes nothing about it.

No finder, spec or loader is touched. Two of importlib's own methods are followed instead.
"""

import sys

from .shield import AfterCall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_watches: list["ImportWatch"] = []
_names: set[str] = set()  # of all the watches


class ImportWatch:
    def __init__(self, names: tuple[str, ...], on_import: "Callable[[str], None]") -> None:
        self.names = names
        self._on_import = on_import
        self._reported: dict[str, object] = {}

    def install(self) -> None:
        """Starts watching, and calls back for the modules that are imported already."""
        if self not in _watches:
            _watches.append(self)
            _names.update(self.names)
        _executing.install(sys.modules["_frozen_importlib_external"]._LoaderBasics)
        _unlocking.install(sys.modules["_frozen_importlib"]._ModuleLock)
        for name in self.names:
            if (module := finished_module(name)) is not None:
                self.report(name, module)

    def uninstall(self) -> None:
        if self in _watches:
            _watches.remove(self)
            _names.intersection_update(name for watch in _watches for name in watch.names)
        self._reported.clear()
        if not _watches:
            _executing.uninstall()
            _unlocking.uninstall()

    def report(self, name: str, module: object) -> None:
        if name in self.names and self._reported.get(name) is not module:
            self._reported[name] = module
            self._on_import(name)


def finished_module(name: str) -> object:
    """Returns the module if its code has run to the end, and otherwise None."""
    module = sys.modules.get(name)
    # Any look into a module of importlib.util.LazyLoader's would make it load.
    if module is None or type(module).__module__ == "importlib.util":
        return None
    return None if getattr(getattr(module, "__spec__", None), "_initializing", False) else module


def _report(name: str, module: object) -> None:
    for watch in _watches.copy():
        watch.report(name, module)


def _after_executing(loader: "Any", module: object) -> None:  # noqa: ANN401
    """Reports a module while other threads still wait for it, so none of their ops is missed."""
    if sys.modules.get(loader.name) is module:
        _report(loader.name, module)


def _after_unlocking(lock: "Any") -> None:  # noqa: ANN401
    """Reports a module that has another kind of loader, or whose import began earlier."""
    if (module := finished_module(lock.name)) is not None:
        _report(lock.name, module)


_executing = AfterCall("exec_module", _after_executing, _names)
_unlocking = AfterCall("release", _after_unlocking, _names)

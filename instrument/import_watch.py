"""Calls back when the program has finished importing a module, and changes nothing about it."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import FrameType, ModuleType
    from typing import Any

_LONGEST_FINDING_S = 1.0


class ImportWatch:
    """A finder that finds nothing itself. The module keeps its own spec and loader."""

    def __init__(self, names: tuple[str, ...], on_import: "Callable[[str], None]") -> None:
        self._names = names
        self._on_import = on_import
        self._searching: set[str] = set()
        self._is_on = False

    def install(self) -> None:
        """Also calls back for the modules that are imported already, or are being imported."""
        self._is_on = True
        if self not in sys.meta_path:
            # Beside an earlier watch, for the program may yet pop a finder that it has put first.
            places = (at for at, each in enumerate(sys.meta_path) if type(each) is ImportWatch)
            sys.meta_path.insert(next(places, 0), self)
        for name in self._names:
            _wait_while_being_found(name)
            if (module := sys.modules.get(name)) is not None:
                self._after_initialising(getattr(module, "__spec__", None), name)

    def uninstall(self) -> None:
        """Taking an entry out of a list that another thread goes through makes it skip a finder."""
        self._is_on = False
        original = sys.meta_path
        sys.meta_path = [finder for finder in original if finder is not self]
        unshared = [*original]
        if sys.getrefcount(original) == sys.getrefcount(unshared) or not _is_anyone_searching():
            original[:] = sys.meta_path
        sys.meta_path = original

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        # Other tools' finders ask all the rest in the same way, and so would ask this one again.
        if not self._is_on or name not in self._names or name in self._searching:
            return None
        self._searching.add(name)
        try:
            for finder in list(sys.meta_path):
                spec = (
                    finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                )
                if spec is not None:
                    self._watch_loader(spec.loader, name)
                    return spec
        finally:
            self._searching.discard(name)
        return None

    def _watch_loader(self, loader: "Any", name: str) -> None:  # noqa: ANN401
        if "exec_module" in getattr(loader, "__dict__", ["exec_module"]):
            return  # watched already, or not an object whose method can be shadowed
        execute = loader.exec_module

        def exec_module(module: "ModuleType") -> None:
            watched = module.__name__ == name  # a loader may serve many modules
            if watched:
                vars(loader).pop("exec_module", None)
            try:
                execute(module)
            except BaseException as error:
                # Keep this frame out of the program's traceback.
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise
            if watched and self._is_on:
                self._on_import(name)

        loader.exec_module = exec_module

    def _after_initialising(self, spec: "Any", name: str) -> None:  # noqa: ANN401
        """An import that is under way ends by clearing the spec's `_initializing`."""
        if not getattr(spec, "_initializing", False):
            return self._on_import(name)
        original: Any = type(spec)

        def notice_end(spec: "Any", attribute: str, value: object) -> None:  # noqa: ANN401
            original.__setattr__(spec, attribute, value)
            if attribute == "_initializing" and not value:
                object.__setattr__(spec, "__class__", original)
                if self._is_on and name in sys.modules:
                    self._on_import(name)

        watching: Any = type(original.__name__, (original,), {"__setattr__": notice_end})
        spec.__class__ = watching
        if not spec._initializing and spec.__class__ is watching:  # it has ended meanwhile
            spec._initializing = False


def _wait_while_being_found(name: str) -> None:
    """Between the first finder and sys.modules, an import is seen by neither of our two ways."""
    locks = getattr(sys.modules.get("_frozen_importlib"), "_module_locks", {})
    if _waits_for_its_package(name, locks):
        return
    deadline = os.times().elapsed + _LONGEST_FINDING_S
    while name in locks and name not in sys.modules and os.times().elapsed < deadline:
        os.access("/", os.F_OK)  # unlike sched_yield, it lets go of the GIL on every version


def _waits_for_its_package(name: str, locks: "dict[str, Any]") -> bool:
    """`import a.b` locks a.b, but asks no finder until a is imported. That may wait for us."""
    package, dot, _ = name.partition(".")
    return bool(dot) and package in locks


def _is_anyone_searching() -> bool:
    try:
        innermost_frames = sys._current_frames().values()
    except Exception:  # an audit hook refuses
        return True
    for innermost in innermost_frames:
        frame: FrameType | None = innermost
        while frame is not None:
            if frame.f_code.co_name in ("_find_spec", "find_spec"):
                return True
            frame = frame.f_back
    return False

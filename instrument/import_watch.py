"""Calls back when the program has finished importing a module, and changes nothing about it."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class ImportWatch:
    """A finder that finds nothing itself. The module keeps its own spec and loader."""

    def __init__(self, names: frozenset[str], on_import: "Callable[[str], None]") -> None:
        self._names = names
        self._on_import = on_import
        self._searching: set[str] = set()

    def install(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def uninstall(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        # Other tools' finders ask all the rest in the same way, and so would ask this one again.
        if name not in self._names or name in self._searching:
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
            if watched and self in sys.meta_path:
                self._on_import(name)

        loader.exec_module = exec_module

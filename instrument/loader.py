"""Loads the agent's modules without the program's import system.

A new entry in sys.modules would break a program that is iterating over it on another thread. So the
agent's modules are kept here, and of the standard library they get only what the program has
imported or what is built into the interpreter. They have no __file__, and their code is from a
place in angle brackets, which tells coverage.py and its like that there is no file to report on.

This file is itself run without an import, and needs nothing that `python -S` has not loaded.
"""

import _imp
import builtins
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import CodeType, ModuleType
    from typing import Any

    ReadCode = Callable[[str], CodeType | None]

NAME = "_opprof_agent"
PLACE = "<opprof agent>"

_importlib: "Any" = sys.modules["_frozen_importlib"]
_file_loaders: "Any" = sys.modules["_frozen_importlib_external"]


class Package:
    def __init__(self, read_code: "ReadCode", native: "ModuleType") -> None:
        """`read_code` takes a path within the agent's folder, and gives None if there is none."""
        self.version: int = native.VERSION
        self._read_code = read_code
        self._modules = {"_native": native}
        self._built_in: dict[str, ModuleType] = {}
        # Under `python -X lazy_imports=all`, from 3.15, import statements call the second one.
        imports = dict.fromkeys(("__import__", "__lazy_import__"), self._import)
        self._builtins = {**vars(builtins), **imports}

    def module(self, name: str) -> "Any":  # noqa: ANN401
        """Loads a module by its name within the agent, such as "adapters.torch"."""
        if name not in self._modules:
            # Only whole modules are kept, as a child may be forked while one is being run.
            self._modules.setdefault(name, self._run(name))
        return self._modules[name]

    def _run(self, name: str) -> "ModuleType":
        module = type(sys)(f"{NAME}.{name}")
        path = name.replace(".", "/")
        for file, package in (
            (f"{path}.py", name.rpartition(".")[0]),
            (f"{path}/__init__.py", name),
        ):
            if (code := self._read_code(file)) is not None:
                _imp._fix_co_filename(code, f"{PLACE}/{file}")  # type: ignore[attr-defined]
                vars(module).update(__builtins__=self._builtins, __package__=package)
                exec(code, vars(module))
                return module
        raise ModuleNotFoundError(f"opprof's agent has no module {name}")

    def _import(
        self,
        name: str,
        globals: "dict[str, Any]",
        locals: "dict[str, Any] | None" = None,
        fromlist: "Sequence[str] | None" = None,
        level: int = 0,
    ) -> object:
        if level:
            return self._import_own(name, globals["__package__"], fromlist or (), level)
        if isinstance(fromlist, list):
            # Not a statement: native code, such as a framework's, imports while the agent calls it.
            return builtins.__import__(name, globals, locals, fromlist)
        module = self._standard_module(name)
        return module if fromlist else self._standard_module(name.partition(".")[0])

    def _import_own(self, name: str, package: str, members: "Sequence[str]", level: int) -> object:
        for _ in range(level - 1):
            package = package.rpartition(".")[0]
        # `from . import x` may stand in a package's own file, which must then not be run again.
        module = self.module(f"{package}.{name}".strip(".")) if name else type(sys)(package)
        name = f"{package}.{name}".strip(".")
        for member in members:
            if not hasattr(module, member):
                setattr(module, member, self.module(f"{name}.{member}".strip(".")))
        return module

    def _standard_module(self, name: str) -> "ModuleType":
        if (module := sys.modules.get(name) or self._built_in.get(name)) is not None:
            return module
        if name not in sys.builtin_module_names:
            raise ImportError(f"opprof needs the module {name}, which the program has not imported")
        module = self._built_in[name] = _imp.create_builtin(_importlib.ModuleSpec(name, None))
        _imp.exec_builtin(module)
        return module


def installed() -> "Package | None":
    package: Package | None = getattr(sys.__spec__, NAME, None)
    return package


def install(package: Package) -> Package:
    """Returns the process's one agent: this, unless it has one. Two would hook each other."""
    kept: Package = vars(sys.__spec__).setdefault(NAME, package)
    return kept


def code_in_folder(folder: str) -> "ReadCode":
    def read_code(file: str) -> "CodeType | None":
        try:
            code: CodeType = _file_loaders.SourceFileLoader(NAME, f"{folder}/{file}").get_code(NAME)
        except FileNotFoundError:
            return None
        return code

    return read_code


def load_native(path: str) -> "ModuleType":
    module = _imp.create_dynamic(_importlib.ModuleSpec(f"{NAME}._native", None, origin=path))
    _imp.exec_dynamic(module)
    return module

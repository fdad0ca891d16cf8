"""NumPy: ops from hooks for the pointers through which its functions are called."""

import _thread
import sys

from ... import _native, notes
from ...lifecycle.import_watch import ImportWatch
from .loops import Loops
from .routines import add_routines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_CORES = ("numpy._core._multiarray_umath", "numpy.core._multiarray_umath")
_MORE_UFUNCS = ("numpy.linalg._umath_linalg", "numpy.fft._pocketfft_umath")

# Modules that have ops, and that `import numpy` may leave for later.
_LATE_MODULES = (
    "numpy._core.defchararray",
    "numpy._core.strings",
    "numpy.fft",
    "numpy.lib.recfunctions",
    "numpy.linalg",
    "numpy.polynomial",
)

# Dispatched functions that read no element. CuPy, for one, calls them on its way to an op.
_QUERIES = {
    "can_cast", "common_type", "iscomplexobj", "isrealobj", "may_share_memory", "min_scalar_type",
    "ndim", "result_type", "shape", "size",
}  # fmt: skip
_SEE_DOCS = "docs/reference/frameworks.md lists the tested versions."


class _Hooks:
    """The hooks in NumPy. They are made once, as a process cannot load its core twice."""

    def __init__(self) -> None:
        self._numpy: Any = sys.modules["numpy"]
        self._core: Any = next(filter(None, map(sys.modules.get, _CORES)), None)
        if self._core is None:
            raise RuntimeError("this module has no _multiarray_umath, the core of NumPy")
        core = self._core
        self.warnings: list[str] = []
        self._ufunc_type = type(core.negative)
        self._dispatcher_type = getattr(core, "_ArrayFunctionDispatcher", None)
        self._scanned: set[str] = set()
        self._loops: Loops | None = None

        _native.numpy.set_environment(
            _module_locks(), sys.modules, core.ndarray, self._numpy.generic, core.dtype
        )
        try:
            self._loops = Loops(self._numpy, core)
        except Exception as error:
            self.warnings.append(f"NumPy's inner loops are not timed: {error}. {_SEE_DOCS}")
        if self._dispatcher_type is None:
            self.warnings.append(
                "NumPy's functions show only as the ufuncs and methods within them, because it "
                f"is older than 1.25. {_SEE_DOCS}"
            )
        add_routines(core, core.ndarray, self._ufunc_type)

    def add_new_modules(self) -> None:
        for name, module in sys.modules.copy().items():
            # Looking into a module of another class could make it load.
            is_numpys = type(name) is str and name.startswith("numpy.")
            if is_numpys and type(module) is type(sys) and name not in self._scanned:
                if not getattr(module.__spec__, "_initializing", False):
                    self._scanned.add(name)
                self._add(name, list(vars(module).values()))

    def _add(self, module: str, members: "list[Any]") -> None:
        has_ufuncs = module == self._core.__name__ or module in _MORE_UFUNCS
        for member in members:
            if type(member) is self._dispatcher_type and member.__name__ not in _QUERIES:
                _native.numpy.add_callable(member, f"{member.__module__}.{member.__name__}", False)
            elif has_ufuncs and type(member) is self._ufunc_type:
                is_new = _native.numpy.add_callable(member, self._ufunc_name(member, module), True)
                if is_new and self._loops is not None:
                    self._loops.add(member)

    def _ufunc_name(self, ufunc: "Any", module: str) -> str:  # noqa: ANN401
        """Names a ufunc by its module, since private ones share names with public functions."""
        if vars(self._numpy).get(ufunc.__name__) is ufunc:
            module = "numpy"
        elif getattr(ufunc, "__module__", "") == "numpy.strings":
            module = "numpy.strings"
        return f"{module}.{ufunc.__name__}"

    def self_test(self) -> None:
        core = self._core
        pair, _ = _native.numpy.call_unrecorded(lambda: core.array([1, 2]))
        _expect("an operator", lambda: (pair + pair).tolist(), [2, 4])
        _expect("a reduction", lambda: core.add.reduce(pair), 3)
        _expect("a method", lambda: pair.dot(pair), 5)
        if self._dispatcher_type is not None:
            functions = sys.modules[core.__name__.replace("_multiarray_umath", "fromnumeric")]
            _expect("a dispatched function", lambda: functions.ravel(pair).size, 2)


def _expect(what: str, call: "Callable[[], object]", expected: object) -> None:
    result, hooks_passed = _native.numpy.call_unrecorded(call)
    if not hooks_passed or result != expected:
        raise RuntimeError(f"the self-test did not see {what} work")


def _module_locks() -> object:
    """Returns importlib's module locks. A thread that holds one of them is importing."""
    importlib: Any = sys.modules["_frozen_importlib"]
    with importlib._ModuleLockManager(name := f"{__name__}.self_test"):
        if importlib._module_locks[name]().owner != _thread.get_ident():
            raise RuntimeError("this Python does not tell which thread is importing")
    return importlib._module_locks


_hooks: _Hooks | None = None


def switch_on(*, nested: bool) -> list[str]:
    global _hooks
    _hooks = _hooks or _Hooks()
    _hooks.add_new_modules()
    _native.numpy.switch(True)
    try:
        _hooks.self_test()
        _late_imports.install()
    except BaseException:
        _native.numpy.switch(False)
        raise
    return _hooks.warnings


def switch_off() -> None:
    _late_imports.uninstall()
    _native.numpy.switch(False)


def _on_late_import(module: str) -> None:
    assert _hooks is not None
    try:
        _hooks.add_new_modules()
    except Exception as error:  # it would become the program's own ImportError
        notes.add("warning", f"Some ops of {module} are not recorded: {error}. {_SEE_DOCS}")


_late_imports = ImportWatch(_LATE_MODULES, _on_late_import)

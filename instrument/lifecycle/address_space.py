"""Notices when the program limits its own address space, of which opprof must then take none."""

import sys

from .import_watch import ImportWatch
from .shield import AfterCall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class LimitWatch:
    def __init__(self, on_limit: "Callable[[], None]") -> None:
        self._on_limit = on_limit
        self._wrappers = [AfterCall(name, self._check) for name in ("setrlimit", "prlimit")]
        self._import_watch = ImportWatch(("resource",), self._on_import)

    def install(self) -> None:
        self._import_watch.install()

    def uninstall(self) -> None:
        self._import_watch.uninstall()
        for wrapper in self._wrappers:
            wrapper.uninstall()

    def _on_import(self, name: str) -> None:
        module = sys.modules[name]
        # The program may have a module of its own with that name.
        if hasattr(module, "RLIMIT_AS") and hasattr(module, "prlimit"):
            for wrapper in self._wrappers:
                wrapper.install(module)

    def _check(self, *_: object) -> None:
        resource = sys.modules["resource"]
        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            self._on_limit()

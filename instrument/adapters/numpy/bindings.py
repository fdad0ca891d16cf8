"""The native part of the NumPy adapter. What is added stays known, through every switch."""

from ... import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Protocol

    class Native(Protocol):
        """Each `add_` says whether it has added something, and raises RuntimeError if it cannot."""

        def know_surroundings(self, *surroundings: object) -> None:
            """The arguments are the fields of adapters/numpy/callers.h's Surroundings."""

        def add_callable(self, callable: object, op: str, is_ufunc: bool, /) -> bool: ...
        def add_routine(self, owner: object, name: str, op: str | None, computes: bool, /) -> bool:
            """Passes over a name that the type or module has no C function for."""

        def add_ufunc_method(self, ufunc_type: type, name: str, /) -> bool: ...
        def loops_of(self, ufunc: object, /) -> list[Any] | dict[Any, Any] | None:
            """See adapters/numpy/loops.h, for the next two too."""

        def chooses_loop(self, method: object, word: int, ufunc: object, on: object, /) -> bool: ...
        def add_method(self, method: object, word: int, /) -> bool: ...
        def switch(self, on: bool, /) -> None: ...
        def call_unrecorded(self, function: Callable[[], object], /) -> tuple[Any, int]:
            """The result, and how many stand-ins the call has passed."""


native: "Native" = _native.numpy

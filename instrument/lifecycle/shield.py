"""Ways into the agent that keep the program's signal handlers and tracers out of it.

Whatever the program's threads call in the agent goes through one of these.
See native/lifecycle/shield.h.
"""

from .. import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., object])


def shielded(function: "Function") -> "Function":
    return _native.shield.wrap(function)


def shielded_method(function: "Function") -> "Function":
    return _native.shield.as_method(shielded(function))


class Wrapping:
    """Replaces a function or method by what `wrap` makes of it, and puts it back."""

    def __init__(self, attribute: str, wrap: "Callable[[Any], object]") -> None:
        self._attribute, self._wrap = attribute, wrap
        self._owner: object = None
        self._original: Any = None
        self._wrapper: object = None

    def install(self, owner: object) -> None:
        """Wraps the function in `owner`, which is a module or a class."""
        present = vars(owner)[self._attribute]
        if owner is self._owner and present is not self._original:
            return  # ours is in place, perhaps under another tool's wrapper
        if owner is not self._owner:
            self._owner, self._original = owner, present
            self._wrapper = self._wrap(present)
        setattr(owner, self._attribute, self._wrapper)

    def uninstall(self) -> None:
        if self._owner is not None and vars(self._owner).get(self._attribute) is self._wrapper:
            setattr(self._owner, self._attribute, self._original)


class AfterCall(Wrapping):
    """Has `callback` called, with the same arguments, after each call of a function or method.

    With `names`, that happens only if the first argument's `name` is in that set at the time.
    """

    def __init__(
        self,
        attribute: str,
        callback: "Callable[..., None]",
        names: "set[str] | None" = None,
        *,
        also_after_errors: bool = False,
    ) -> None:
        super().__init__(attribute, self._followed)
        self._callback, self._names = callback, names
        self._also_after_errors = also_after_errors

    def _followed(self, original: "Any") -> object:  # noqa: ANN401
        if isinstance(original, classmethod):
            return classmethod(self._followed(original.__func__))  # type: ignore[arg-type]
        module = getattr(original, "__module__", None) or ""
        wrapper = _native.followers.followed_by(
            original, self._callback, self._names, module, self._attribute, self._also_after_errors
        )
        return _native.shield.as_method(wrapper) if isinstance(self._owner, type) else wrapper

"""What the agent asks of an adapter."""

from typing import Protocol


class Adapter(Protocol):
    """The functions of an adapter's package.

    The package may also have `watch_layers()`, `watch_steps()` and `record_shapes()`. Each is
    called at most once after `switch_on`, and raises with the cause if it cannot do its part.
    """

    def switch_on(self, *, nested: bool) -> list[str]:
        """Self-test and hook the framework, and return a warning for each part that stays off.

        If ops cannot be recorded at all, raise with the cause, and leave nothing hooked.
        """

    def switch_off(self) -> None:
        """Undo `switch_on`. Calls that are in flight may still reach the native hooks."""

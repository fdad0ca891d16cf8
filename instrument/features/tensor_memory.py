"""--memory: follows the allocations and frees of the frameworks' tensors."""

from .. import _native, notes
from ..frameworks import FRAMEWORKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..hooking.patches import Patches

_TOO_LATE = (
    "Tensor memory was asked for, but is not followed, as a recording without --memory was under "
    "way. Give --memory to the first one."
)

_is_following = False
_hooks: "dict[str, Patches]" = {}


def start() -> None:
    """Clears the counts, for a new epoch or a forked child, which inherits the hooks."""
    global _is_following
    if not _is_following:
        _is_following = True
        _native.tensor_memory.follow()
    if _hooks:
        _native.tensor_memory.start_counting()


def switch_on(framework: str) -> None:
    """Hooks the framework's allocators. What goes wrong becomes a warning."""
    if not FRAMEWORKS[framework].has_memory or framework in _hooks:
        return
    try:
        # As `from ..adapters.NAME import memory` would.
        adapter = __import__(f"adapters.{framework}", globals(), None, ("memory",), 2)
        patches, warnings = adapter.memory.prepare()
        patches.apply()
    except Exception as error:
        return notes.keep("warning", f"{framework}'s tensor memory is not followed: {error}.")
    _hooks[framework] = patches
    _native.tensor_memory.start_counting()
    for warning in warnings:
        notes.keep("warning", warning)


def note_if_off() -> None:
    """Warns a viewer that asks too late: bytes from now on would not match the earlier calls."""
    if not _is_following:
        notes.keep("warning", _TOO_LATE)


def switch_off() -> None:
    global _is_following
    _is_following = False
    _native.tensor_memory.stop_following()
    while _hooks:
        _hooks.popitem()[1].revert()

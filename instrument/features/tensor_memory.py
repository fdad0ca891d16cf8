"""--memory: follows the allocations and frees of the frameworks' tensors."""

from .. import _native, notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..hooking.patches import Patches

_FRAMEWORKS = ("torch", "paddle")
_TOO_LATE = (
    "Tensor memory was asked for, but is not followed, as a recording without --memory was under "
    "way. Give --memory to the first one."
)

_is_following = False
_hooks: "dict[str, Patches]" = {}
_notes: list[tuple[str, str]] = []


def start() -> None:
    """At the start of an epoch, and in a forked child, which inherits the hooks."""
    global _is_following
    if not _is_following:
        _is_following = True
        _native.tensor_memory.follow()
    if _hooks:
        _native.tensor_memory.start_counting()
    for key, value in _notes:
        notes.add(key, value)


def switch_on(framework: str) -> None:
    """Never raises: what goes wrong becomes a warning."""
    if framework not in _FRAMEWORKS or framework in _hooks:
        return
    try:
        from . import allocators  # it needs ctypes, which is slow to import

        patches, warnings = allocators.HOOKS[framework]()
        patches.apply()
    except Exception as error:
        return _note("warning", f"{framework}'s tensor memory is not followed: {error}.")
    _hooks[framework] = patches
    _native.tensor_memory.start_counting()
    for warning in warnings:
        _note("warning", warning)


def note_if_off() -> None:
    """For one who joins a recording. Bytes from now on would not match the calls beside them."""
    if not _is_following:
        _note("warning", _TOO_LATE)


def switch_off() -> None:
    global _is_following
    _is_following = False
    _native.tensor_memory.stop_following()
    _notes.clear()
    while _hooks:
        _hooks.popitem()[1].revert()


def _note(key: str, value: str) -> None:
    if (key, value) not in _notes:
        _notes.append((key, value))
        notes.add(key, value)

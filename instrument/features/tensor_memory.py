"""Follows the allocations and frees of the frameworks' tensors, for --memory or a leak check."""

import atexit

from .. import _native, notes
from ..frameworks import FRAMEWORKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..hooking.patches import Patches

_TOO_LATE = (
    "Bytes are not counted for each op, as a recording without --memory was under way. Tensors "
    "are followed from when it was asked for."
)

_is_following = False
_is_checking = False
_counts_ops = False
_is_exit_watched = False
_frameworks: set[str] = set()
_hooks: "dict[str, Patches]" = {}


def begin_epoch(*, is_wanted: bool) -> None:
    """Starts a new recording, or that of a forked child, which inherits the hooks."""
    if _is_checking:
        _stop_following()
    if _is_following:
        _native.tensor_memory.follow_in_child()
        if _hooks:
            _native.tensor_memory.start_counting()
    elif is_wanted:
        _follow(counts_ops=True)


def notice_import(framework: str, *, is_in_block: bool) -> None:
    # A profile() block reads its figures with NumPy, and would count its own arrays.
    if FRAMEWORKS[framework].has_memory and not (is_in_block and framework == "numpy"):
        _frameworks.add(framework)


def update(*, is_wanted: bool) -> None:
    """Starts or ends what the viewers have asked for, and hooks the frameworks that need it."""
    is_check_wanted = _native.tensor_memory.take_check_request()
    if _is_checking and (is_wanted or not _native.tensor_memory.is_following()):
        _stop_following()
    if not _is_following and (is_wanted or (is_check_wanted and _frameworks)):
        _follow(is_check=not is_wanted)
    if _is_following:
        for framework in sorted(_frameworks - _hooks.keys()):
            _hook(framework)


def note_if_late() -> None:
    """Warns a viewer that asks too late: bytes from now on would not match the earlier calls."""
    if not _counts_ops:
        notes.keep("warning", _TOO_LATE)


def switch_off() -> None:
    _frameworks.clear()
    _stop_following()


def _follow(*, is_check: bool = False, counts_ops: bool = False) -> None:
    global _is_following, _is_checking, _counts_ops, _is_exit_watched
    _is_following, _is_checking, _counts_ops = True, is_check, counts_ops
    _native.tensor_memory.follow(is_check, counts_ops)
    if not _is_exit_watched:
        _is_exit_watched = True
        # As Python shuts down it frees the program's tensors, which would hide what was alive.
        atexit.register(_native.tensor_memory.freeze)


def _stop_following() -> None:
    global _is_following, _is_checking, _counts_ops
    _is_following = _is_checking = _counts_ops = False
    _native.tensor_memory.stop_following()
    while _hooks:
        _hooks.popitem()[1].revert()


def _hook(framework: str) -> None:
    """Hooks the framework's allocators. What goes wrong is a warning, if the user has asked."""
    try:
        # As `from ..adapters.NAME import memory` would.
        adapter = __import__(f"adapters.{framework}", globals(), None, ("memory",), 2)
        patches, warnings = adapter.memory.prepare()
        patches.apply()
        _hooks[framework] = patches
        _native.tensor_memory.start_counting()
    except Exception as error:
        warnings = [f"{framework}'s tensor memory is not followed: {error}."]
    if not _is_checking:
        for warning in warnings:
            notes.keep("warning", warning)

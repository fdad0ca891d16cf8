"""Lets the agent carry on in forked children. See native/lifecycle/forks.cpp."""

import _functools  # type: ignore[import-not-found]
import _thread
import os

from .. import _native
from .shield import shielded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Signals are held meanwhile, so the wait must end even if the lock's owner is stuck.
_LOCK_TIMEOUT_S = 10.0


def follow(lock: _thread.RLock, start_in_child: "Callable[[], bool]") -> None:
    """Registers the fork hooks. A fork waits for `lock`, so no child inherits half-placed hooks.

    `start_in_child` runs in each child of a process that is being recorded. It returns whether
    every viewer has heard from the child. If not, the parent counts the child as lost.
    """

    def before_fork() -> None:
        if lock.acquire(timeout=_LOCK_TIMEOUT_S):
            _native.forks.expect(_native.is_recording() and _native.is_watched())

    def after_fork() -> None:
        # This hook also runs for a fork that began before it was registered.
        if lock._is_owned():  # type: ignore[attr-defined]
            _native.forks.expect(False)
            lock.release()

    os.register_at_fork(
        before=shielded(before_fork),
        after_in_parent=shielded(after_fork),
        after_in_child=lock._at_fork_reinit,  # type: ignore[attr-defined]
    )
    register_last = _functools.partial(os.register_at_fork, after_in_child=_native.forks.in_child)
    _native.forks.prepare(start_in_child, register_last)

"""Keeps the agent's short-lived threads from disturbing a program that it is attached to.

This file is not imported. The stub runs its text before that of attached.py, in the same globals,
with the garbage collector off. So it is short, and loads nothing from disk.
"""

import _thread
import gc
import os
import sys

KEPT_AS = "_opprof_visits"  # where native/side_thread.cpp finds it
# Far more objects than the agent keeps at once. Unlike with gc.disable(), a change that the program
# makes meanwhile can be told from ours, and a copy that it takes does not stop collection for good.
RAISED_THRESHOLD = 200_003
LONGEST_FORK_WAIT_S = 2.0


class Visits(type(sys)):  # type: ignore[misc]
    """One for the life of the process, since a fork hook cannot be taken back."""

    def __init__(self) -> None:
        super().__init__(KEPT_AS)
        # A child that was forked in the middle of an import could never import that module.
        self.importing = _thread.RLock()
        self.count = self.programs_threshold = 0

    def begin(self) -> None:
        """A collection would run the program's finalisers on a thread that they do not expect."""
        self.count += 1
        if 0 < (threshold := gc.get_threshold()[0]) < RAISED_THRESHOLD:
            self.programs_threshold = threshold
            gc.set_threshold(RAISED_THRESHOLD)

    def end(self) -> None:
        """Must be the thread's last act: the next new object may start a collection."""
        self.count -= 1
        if not self.count and self.programs_threshold and gc.get_threshold()[0] == RAISED_THRESHOLD:
            gc.set_threshold(self.programs_threshold)

    def before_fork(self) -> None:
        if self.importing.acquire(timeout=LONGEST_FORK_WAIT_S):
            self.importing.release()

    def in_forked_child(self) -> None:
        self.importing = _thread.RLock()
        if self.count:
            self.count = 1
            self.end()


visits = sys.modules.setdefault(KEPT_AS, fresh := Visits())
if visits is fresh:
    os.register_at_fork(before=fresh.before_fork, after_in_child=fresh.in_forked_child)
visits.begin()

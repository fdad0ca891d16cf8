"""Keeps the garbage collector from running the program's finalisers on a thread of the agent's.

The attach stub runs this text first, with the collector off. So it is short, reads no file, and
cannot use loader.py.
"""

import _imp
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Far more objects than the agent keeps at once. Unlike with gc.disable(), a change that the program
# makes meanwhile can be told from ours, and a copy that it takes does not stop collection for good.
RAISED_THRESHOLD = 200_003


def _built_in(name: str) -> "Any":  # noqa: ANN401
    """Makes a private copy of a built-in module, since an import would change sys.modules."""
    module = _imp.create_builtin(sys.modules["_frozen_importlib"].ModuleSpec(name, None))
    _imp.exec_builtin(module)
    return module


class Pause:
    def __init__(self) -> None:
        self._gc = _built_in("gc")
        self._threads: list[None] = []  # an entry for each that has begun and not ended
        self._programs_threshold = 0
        # A forked child has none of our threads, and gets the program's threshold back. Python code
        # in a fork hook could swallow a signal handler's exception, so the hook is a partial.
        self._restore_in_child = _built_in("_functools").partial(int)

    def register_fork_hooks(self) -> None:
        posix.register_at_fork(after_in_child=self._threads.clear)
        posix.register_at_fork(after_in_child=self._restore_in_child)

    def begin(self) -> None:
        self._threads.append(None)
        if 0 < (threshold := self._gc.get_threshold()[0]) < RAISED_THRESHOLD:
            self._programs_threshold = threshold
            self._restore_in_child.__setstate__((self._gc.set_threshold, (threshold,), None, None))
            self._gc.set_threshold(RAISED_THRESHOLD)

    def end(self) -> None:
        """Ends the pause. It must be the thread's last act, as a collection may follow at once."""
        self._threads.pop()
        if not self._threads:
            if self._programs_threshold and self._gc.get_threshold()[0] == RAISED_THRESHOLD:
                self._gc.set_threshold(self._programs_threshold)
            self._restore_in_child.__setstate__(_DO_NOTHING)


_DO_NOTHING = (int, (), None, None)

# There is one for the life of the process, since a fork hook cannot be taken back.
pause: Pause = vars(sys.__spec__).setdefault("_opprof_gc_pause", _fresh := Pause())
if pause is _fresh:
    pause.register_fork_hooks()

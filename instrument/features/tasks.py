"""Switches on the hooks that give each task and greenlet its own marks. See native/tasks/."""

import sys

from .. import _native, notes
from ..lifecycle.import_watch import ImportWatch

GREENLET = "greenlet"

_CONSEQUENCE = "so a mark that one leaves open hides or labels the ops of the others."


def switch_on() -> None:
    if not _native.tasks.switch_on():
        notes.add("warning", f"Tasks cannot be told apart in this build of Python, {_CONSEQUENCE}")
    else:
        _marks_watch.install()


def follow_greenlets() -> None:
    """Call once the module has been imported. The program's own may have the same name."""
    interface = getattr(sys.modules.get(GREENLET), "__dict__", {}).get("_C_API")
    if interface is not None and not _native.tasks.hook_greenlets(interface):
        notes.add("warning", f"Greenlets of this version cannot be told apart, {_CONSEQUENCE}")


def switch_off() -> None:
    global _follows_generators
    _marks_watch.uninstall()
    if _follows_generators:
        from . import generators

        generators.switch_off()
    _follows_generators = False
    _native.tasks.switch_off()


def _follow_generators(_module: str) -> None:
    """Only a program that has imported the marks loads this part and gets its hooks."""
    global _follows_generators
    from . import generators

    if not _follows_generators:
        _follows_generators = True
        generators.switch_on()


_follows_generators = False
_marks_watch = ImportWatch(("opprof",), _follow_generators)

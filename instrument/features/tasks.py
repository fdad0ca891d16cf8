"""Switches on the hooks that give each task and greenlet its own marks. See native/tasks/."""

import sys

from .. import _native, notes

GREENLET = "greenlet"

_CONSEQUENCE = "so a mark that one leaves open hides or labels the ops of the others."


def switch_on() -> None:
    if not _native.tasks.switch_on():
        notes.add("warning", f"Tasks cannot be told apart in this build of Python, {_CONSEQUENCE}")


def follow_greenlets() -> None:
    """Call once the module has been imported. The program's own may have the same name."""
    interface = getattr(sys.modules.get(GREENLET), "__dict__", {}).get("_C_API")
    if interface is not None and not _native.tasks.hook_greenlets(interface):
        notes.add("warning", f"Greenlets of this version cannot be told apart, {_CONSEQUENCE}")


def switch_off() -> None:
    _native.tasks.switch_off()

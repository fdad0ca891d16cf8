"""Switches the adapters on and off."""

import sys

from . import notes
from .adapters import ADAPTERS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .adapters.interface import Adapter

_notes: list[tuple[str, str]] = []
_switched_on: set[str] = set()


def switch_on(framework: str, *, nested: bool) -> None:
    """Never raises: what goes wrong becomes a warning."""
    if framework in _switched_on:
        return
    try:
        _note("framework", f"{framework} {getattr(sys.modules[framework], '__version__', '')}")
        for limitation in _adapter(framework).switch_on(nested=nested):
            _note("warning", limitation)
        _switched_on.add(framework)
    except Exception as error:
        _note(
            "warning",
            f"{framework}'s ops are not recorded: {error}. Marks still work; "
            "docs/frameworks.md lists the versions that are supported.",
        )


def switch_off() -> None:
    _notes.clear()
    while _switched_on:
        _adapter(_switched_on.pop()).switch_off()


def are_hooked() -> bool:
    return bool(_switched_on)


def repeat_notes() -> None:
    """For a forked child, which inherits the hooks but not the segment."""
    for key, value in _notes:
        notes.add(key, value)


def _adapter(framework: str) -> "Adapter":
    name = f"{__package__}.adapters.{ADAPTERS[framework]}"
    __import__(name)
    return sys.modules[name]


def _note(key: str, value: str) -> None:
    if (key, value) not in _notes:
        _notes.append((key, value))
        notes.add(key, value)

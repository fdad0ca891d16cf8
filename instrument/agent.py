"""Switches recording and the framework adapters on and off."""

import os
import sys

from . import _native
from .adapters import ADAPTERS
from .import_watch import ImportWatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .adapters.interface import Adapter

_LONGEST_COMMAND_BYTES = 16384

# A forked child repeats its parent's notes in its own segment.
_framework_notes: list[tuple[str, str]] = []
_switched_on: set[str] = set()
_nested = False


def start_recording(*, nested: bool, warmup_ns: int, new_segment: bool) -> None:
    global _nested
    _nested = nested
    if new_segment:
        _describe_process()
    _native.start(nested, warmup_ns)


def watch_frameworks() -> None:
    """Hook the frameworks that are imported already, and the others when they are."""
    for framework in ADAPTERS:
        if sys.modules.get(framework) is not None:
            _switch_on(framework)
    _import_watch.install()


def stop() -> None:
    _native.stop()
    _import_watch.uninstall()
    while _switched_on:
        _adapter(_switched_on.pop()).switch_off()


def _adapter(framework: str) -> "Adapter":
    name = f"{__package__}.adapters.{ADAPTERS[framework]}"
    __import__(name)
    return sys.modules[name]


def _switch_on(framework: str) -> None:
    if framework in _switched_on:
        return
    try:
        version = getattr(sys.modules[framework], "__version__", "")
        _add_framework_note("framework", f"{framework} {version}")
        for limitation in _adapter(framework).switch_on(nested=_nested):
            _add_framework_note("warning", limitation)
        _switched_on.add(framework)
    except Exception as error:
        _add_framework_note(
            "warning",
            f"{framework}'s ops are not recorded: {error}. Marks still work; "
            "docs/frameworks.md lists the versions that are supported.",
        )


def _describe_process() -> None:
    room = _LONGEST_COMMAND_BYTES
    for argument in sys.orig_argv:
        if room > 0:
            _add_note("argument", argument if len(argument) < room else argument[:room] + "…")
            room -= len(argument) + len("argument= ")
    if "RANK" in os.environ:
        _add_note("rank", os.environ["RANK"])
    for key, value in _framework_notes:
        _add_note(key, value)


def _add_framework_note(key: str, value: str) -> None:
    if (key, value) not in _framework_notes:
        _framework_notes.append((key, value))
        _add_note(key, value)


def _add_note(key: str, value: str) -> None:
    _native.add_note(f"{key}={value}".encode("utf-8", "surrogateescape"))


_import_watch = ImportWatch(frozenset(ADAPTERS), _switch_on)

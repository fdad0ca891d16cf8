"""What the agent tells readers about the process, in the segment's notes."""

import os
import sys

from . import _native

_MAX_COMMAND_BYTES = 16384

_kept: list[tuple[str, str]] = []


def add(key: str, value: str) -> None:
    _native.add_note(f"{key}={value}".encode("utf-8", "surrogateescape"))


def keep(key: str, value: str) -> None:
    """Adds a note about the hooks once, and keeps it for forked children, which inherit those."""
    if (key, value) not in _kept:
        _kept.append((key, value))
        add(key, value)


def forget_kept() -> None:
    _kept.clear()


def describe_process(identity: str) -> None:
    """Writes the first notes of a new epoch."""
    add("id", identity)
    room = _MAX_COMMAND_BYTES
    for argument in sys.orig_argv:
        if room > 0:
            add("argument", argument if len(argument) < room else argument[:room] + "…")
            room -= len(argument) + len("argument= ")
    if "RANK" in os.environ:
        add("rank", os.environ["RANK"])
    for key, value in _kept:
        add(key, value)

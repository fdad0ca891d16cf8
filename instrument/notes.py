"""What the agent tells readers about the process, in the segment's notes."""

import os
import sys

from . import _native

_MAX_COMMAND_BYTES = 16384


def add(key: str, value: str) -> None:
    _native.add_note(f"{key}={value}".encode("utf-8", "surrogateescape"))


def describe_process(identity: str) -> None:
    add("id", identity)
    room = _MAX_COMMAND_BYTES
    for argument in sys.orig_argv:
        if room > 0:
            add("argument", argument if len(argument) < room else argument[:room] + "…")
            room -= len(argument) + len("argument= ")
    if "RANK" in os.environ:
        add("rank", os.environ["RANK"])

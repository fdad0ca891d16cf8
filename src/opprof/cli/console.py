"""Prints opprof's own messages and results."""

from __future__ import annotations

import contextlib
import os
import sys

from opprof.errors import OpprofError

FAILURE = 2

_MIN_WIDTH = 80
_PLAIN_SYMBOLS = str.maketrans(
    {"µ": "u", "–": "-", "≈": "~", "…": "...", "→": "->", "±": "+-", "×": "x", "≥": ">="}
)


def has_screen() -> bool:
    """Returns whether stdout is a capable terminal, with opprof in its foreground."""
    try:
        return os.environ.get("TERM") != "dumb" and os.tcgetpgrp(1) == os.getpgrp()
    except OSError:
        return False


def terminal_width() -> int | None:
    """Returns the terminal's columns, but at least 80, or None if stdout is no terminal."""
    try:
        columns = os.get_terminal_size(1).columns
    except OSError:
        return None
    return max(columns, _MIN_WIDTH) if columns else None  # a bare pty has no size


def output_width() -> int:
    return terminal_width() or _MIN_WIDTH


def say(*messages: str) -> None:
    """Prints each as a line on stderr. A closed stderr is ignored, so that opprof can finish."""
    from opprof.formats.text import printable

    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            for message in messages:
                print(f"opprof: {printable(message)}", file=sys.stderr, flush=True)


def show(text: str) -> None:
    """Prints on stdout, in whatever encoding that has."""
    if sys.stdout is None:
        return
    encoding = sys.stdout.encoding
    if not encoding.lower().startswith("utf"):
        text = text.translate(_PLAIN_SYMBOLS).encode(encoding, "backslashreplace").decode(encoding)
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        with contextlib.suppress(OSError):
            sys.stdout.close()  # or Python would try again at exit, and complain
        raise OpprofError(
            f"cannot write the output: {error.strerror}. Send it elsewhere."
        ) from error

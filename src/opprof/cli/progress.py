"""A progress bar for files that take a while to read."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

from opprof.formats import text
from opprof.formats.loading import Progress

_BAR_WIDTH = 20
_CLEAR_LINE = "\r\x1b[K"


@contextlib.contextmanager
def reading_progress() -> Iterator[Progress | None]:
    """Yields a callback that draws the bar on stderr, if that is a terminal, and then clears it."""
    if sys.stderr is None or not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield None
        return
    shown = ""

    def show(name: str, done: int, size: int) -> None:
        nonlocal shown
        if shown or done < size:  # a file that is read in one piece needs no bar
            line = _line(name, done, size)
            if line != shown:
                _draw(shown := line)

    try:
        yield show
    finally:
        if shown:
            _draw("")


def _line(name: str, done: int, size: int) -> str:
    percent = min(100 * done // (size or 1), 100)
    bar = f" [{'#' * (percent * _BAR_WIDTH // 100):<{_BAR_WIDTH}}] {percent:3}%"
    try:
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except OSError:
        columns = 80
    # A line that wraps could not be cleared.
    label = text.fit(f"Reading {text.printable(name)}", max(columns - len(bar) - 1, 1)).rstrip()
    return (label + bar)[: columns - 1]


def _draw(line: str) -> None:
    with contextlib.suppress(OSError):
        print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)

"""Progress bars, for files that take a while to read and for the runs of `opprof try`."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator

from opprof.cli.console import say
from opprof.formats import text
from opprof.formats.loading import Progress

_BAR_WIDTH = 20
_CLEAR_LINE = "\r\x1b[K"


@contextlib.contextmanager
def reading_progress() -> Iterator[Progress | None]:
    """Yields a callback that draws the bar on stderr, if that is a terminal, and then clears it."""
    if not _can_draw():
        yield None
        return
    shown = ""

    def show(name: str, done: int, size: int) -> None:
        nonlocal shown
        if shown or done < size:  # a file that is read in one piece needs no bar
            line = _line(f"Reading {name}", done, size)
            if line != shown:
                _draw(shown := line)

    try:
        yield show
    finally:
        if shown:
            _draw("")


class RunProgress:
    """Shows which run is under way: with a bar on a terminal, and otherwise with a line."""

    def __init__(self, total: int) -> None:
        self.total = total
        self._done = 0

    @contextlib.contextmanager
    def running(self, name: str) -> Iterator[Callable[[], None]]:
        """Yields a callback that keeps the run's clock going."""
        label, started_ns = f"run {self._done + 1} of {self.total}", time.monotonic_ns()

        def tick() -> None:
            if _can_draw():
                clock = text.clock(time.monotonic_ns() - started_ns)
                _draw(_line(f"{label.capitalize()}  {clock}  {name}", self._done, self.total))

        if not _can_draw():
            say(f"{label}: {name}")
        try:
            tick()
            yield tick
        finally:
            self._done += 1
            if _can_draw():
                _draw("")


def _can_draw() -> bool:
    return sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def _line(label: str, done: int, size: int) -> str:
    percent = min(100 * done // (size or 1), 100)
    bar = f" [{'#' * (percent * _BAR_WIDTH // 100):<{_BAR_WIDTH}}] {percent:3}%"
    try:
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except OSError:
        columns = 80
    # A line that wraps could not be cleared.
    label = text.fit(text.printable(label), max(columns - len(bar) - 1, 1)).rstrip()
    return (label + bar)[: columns - 1]


def _draw(line: str) -> None:
    with contextlib.suppress(OSError):
        print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)

"""What the program's terminal would show, with the lines that have scrolled off it."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Mapping
from functools import lru_cache
from itertools import groupby

import pyte
from pyte.screens import Char
from rich.color import Color, ColorParseError
from rich.style import Style
from rich.text import Text

from opprof import log
from opprof.formats.text import printable

_SCROLLBACK_LINES = 2000


class Emulator(pyte.Screen):
    def __init__(self, columns: int, lines: int) -> None:
        super().__init__(columns, lines)
        self._scrolled_off: deque[Mapping[int, Char]] = deque(maxlen=_SCROLLBACK_LINES)
        self._stream = pyte.ByteStream(self)
        self.lines_scrolled = 0

    @property
    def scrollback(self) -> int:
        return len(self._scrolled_off)

    def feed(self, output: bytes) -> None:
        # pyte raises on some sequences that it does not know, and drops the rest of its input.
        first, *rest = output.split(b"\x1b")
        for piece in (first, *(b"\x1b" + each for each in rest)):
            with log.suppress(Exception):
                self._stream.feed(piece)

    def index(self) -> None:
        if self.cursor.y == self.lines - 1:
            self._scrolled_off.append(self.buffer[0])
            self.lines_scrolled += 1
        super().index()

    def line(self, y: int, *, with_cursor: bool) -> Text:
        """Returns a line of the screen, or of the scrollback if `y` is negative."""
        cells = self._scrolled_off[y] if y < 0 else self.buffer[y]
        characters = [cells[x] for x in range(self.columns)]
        if with_cursor and y == self.cursor.y and not self.cursor.hidden:
            x = min(self.cursor.x, self.columns - 1)
            characters[x] = characters[x]._replace(reverse=True)
        result = Text()
        for attributes, run in groupby(characters, lambda character: character._replace(data="")):
            result.append(
                printable("".join(character.data for character in run)), _style(attributes)
            )
        return result


@lru_cache(maxsize=256)
def _style(attributes: Char) -> Style:
    return Style(
        color=_colour(attributes.fg),
        bgcolor=_colour(attributes.bg),
        bold=attributes.bold,
        italic=attributes.italics,
        underline=attributes.underscore,
        reverse=attributes.reverse,
    )


def _colour(name: str) -> Color | None:
    """Parses pyte's "default", six hex digits, or a name such as "brightbrown"."""
    for spelling in (f"#{name}", name.replace("brown", "yellow").replace("bright", "bright_")):
        with contextlib.suppress(ColorParseError):
            return None if name == "default" else Color.parse(spelling)
    return None

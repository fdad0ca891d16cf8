"""Draws Rich text line by line. Users' text never passes through a markup parser."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from rich.segment import Segment
from rich.style import Style, StyleType
from rich.text import Text
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from opprof.tui import palette

CELL_WIDTH = 9


class TextWidget(Widget):
    """Turns Rich text into strips. Rich's own renderer would take most of the CPU time."""

    ALLOW_SELECT = False
    _base_style = Style()
    _width = 0
    _set_height: int | str | None = None

    def render_lines(self, crop: Region) -> list[Strip]:
        self._base_style = self.rich_style
        self._width = self.size.width
        return super().render_lines(crop)

    def set_height(self, height: int | str | None) -> None:
        """Textual lays out and redraws the whole screen for any assignment, so this spares most."""
        if height != self._set_height:
            self.styles.height = self._set_height = height

    def to_strip(self, line: Text, style: str = "") -> Strip:
        """Renders the line, cut or padded to the widget's width."""
        plain, spans = line.plain, line.spans
        cuts = sorted({0, len(plain), *(at for span in spans for at in span[:2])})
        places = {at: place for place, at in enumerate(cuts)}
        styles: list[tuple[StyleType, ...]] = [(style, line.style)] * (len(cuts) - 1)
        for start, end, layer in spans:
            for place in range(places[start], places[end]):
                styles[place] += (layer,)
        segments = [
            Segment(plain[start:end], _layered(self._base_style, each))
            for (start, end), each in zip(pairwise(cuts), styles, strict=True)
        ]
        padding = _layered(self._base_style, (style,))
        return Strip(Segment.adjust_line_length(segments, self._width, padding), self._width)


@lru_cache(maxsize=1024)
def _layered(base: Style, layers: tuple[StyleType, ...]) -> Style:
    return Style.chain(base, *(Style.parse(str(each) or "none") for each in layers))


def spread(left: Text, right: Text, width: int) -> Text:
    """Puts `right` at the end of the line, and shortens `left` if both do not fit."""
    left = left.copy()
    left.truncate(max(width - right.cell_len, 0), overflow="ellipsis", pad=True)
    return Text.assemble(left, right)


def in_cells(figures: Sequence[str]) -> str:
    return "".join(figure.rjust(CELL_WIDTH) for figure in figures)


def ruled(title: Text, width: int) -> Text:
    """Draws a horizontal rule that contains the title."""
    title = title.copy()
    title.truncate(max(width - 3, 1), overflow="ellipsis")
    return Text.assemble(("─ ", palette.RULE), title, (" " + "─" * width, palette.RULE))


class Lines(TextWidget):
    """A widget whose content is a few lines that depend on its size."""

    _drawn: tuple[object, Sequence[Text]] | None = None

    def draw(self, width: int, height: int) -> Sequence[Text]:
        raise NotImplementedError

    def redraw(self) -> None:
        self._drawn = None
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._drawn is None or self._drawn[0] != self.size:
            self._drawn = self.size, self.draw(*self.size)
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        lines = self._drawn[1] if self._drawn else ()
        return self.to_strip(lines[y] if y < len(lines) else Text())

"""Draws Rich text line by line. Users' text never passes through a markup parser."""

from __future__ import annotations

from collections.abc import Sequence

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.strip import Strip
from textual.widget import Widget

from opprof.tui import palette


def to_strip(widget: Widget, line: Text, style: str = "") -> Strip:
    """The line, cut or padded to the widget's width."""
    base = widget.rich_style + Style.parse(style or "none")
    segments = Segment.apply_style(Text.assemble(line).render(widget.app.console), base)
    return Strip(segments).adjust_cell_length(widget.size.width, base)


def spread(left: Text, right: Text, width: int) -> Text:
    """`right` at the far end. If there is no room for both, `left` gives way."""
    left = left.copy()
    left.truncate(max(width - right.cell_len, 0), overflow="ellipsis", pad=True)
    return Text.assemble(left, right)


def ruled(title: Text, width: int) -> Text:
    """A line across, with the title set into it."""
    title = title.copy()
    title.truncate(max(width - 3, 1), overflow="ellipsis")
    return Text.assemble(("─ ", palette.RULE), title, (" " + "─" * width, palette.RULE))


class Lines(Widget):
    """A widget whose content is a few lines that depend on its size."""

    ALLOW_SELECT = False
    _drawn: tuple[object, Sequence[Text]] | None = None

    def draw(self, width: int, height: int) -> Sequence[Text]:
        raise NotImplementedError

    def redraw(self) -> None:
        self._drawn = None
        self.refresh()

    def render_line(self, y: int) -> Strip:
        if self._drawn is None or self._drawn[0] != self.size:
            self._drawn = self.size, self.draw(*self.size)
        lines = self._drawn[1]
        return to_strip(self, lines[y] if y < len(lines) else Text())

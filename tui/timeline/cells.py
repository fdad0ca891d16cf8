"""One lane's cells on screen: shading first, then whatever is wide enough to carry a label."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len, set_cell_size
from rich.text import Text

from opprof.analysis.spans.nesting import NONE

_HEIGHTS = " ▁▂▃▄▅▆▇█"


class Block(NamedTuple):
    width: int
    lines: Sequence[str]
    style: str
    fill: str = " "


class Cells:
    """A row of bars. A cell that is used at all gets at least the lowest bar."""

    def __init__(
        self, shares: NDArray[np.float64], used: NDArray[np.bool_], colours: str | list[str]
    ) -> None:
        self._shares, self._used, self._colours = shares, used, colours
        self._blocks: dict[int, Block] = {}
        self._owners = np.full(len(shares), NONE)

    def put(self, x: int, block: Block) -> None:
        """Draws a block from cell `x` on, over whatever is there."""
        number = len(self._blocks)
        self._blocks[number] = block
        self._owners[x : x + block.width] = number

    def lines(self, height: int) -> list[Text]:
        # The top eighth stays clear, to keep a full lane apart from the one above.
        steps = 8 * height - 1
        eighths = np.maximum(np.minimum(self._shares, 1) * steps + 0.5, 1) * self._used
        levels = eighths.astype(np.uint8).tobytes().decode()
        owner_runs = list(runs(self._owners)) if self._blocks else [(NONE, 0, len(levels))]
        lines = []
        for y in range(height):
            bars = levels.translate(_bars_above(8 * (height - 1 - y)))
            line = Text()
            for owner, x, width in owner_runs:
                if owner != NONE:
                    block = self._blocks[owner]
                    line.append(_label(block, y, width), block.style)
                    continue
                for colour, end in self._colour_runs(x, width):
                    line.append(bars[x:end], colour)
                    x = end
            lines.append(line)
        return lines

    def _colour_runs(self, x: int, width: int) -> Iterator[tuple[str, int]]:
        if isinstance(self._colours, str):
            yield self._colours, x + width
            return
        for colour, alike in groupby(self._colours[x : x + width]):
            x += len(list(alike))
            yield colour, x


@cache
def _bars_above(floor: int) -> dict[int, str]:
    """Maps each bar's height, in eighths of a line, to its glyph in the line above `floor`."""
    return {eighths: _HEIGHTS[min(max(eighths - floor, 0), 8)] for eighths in range(128)}


def runs(values: NDArray[np.intp]) -> Iterator[tuple[int, int, int]]:
    """Yields each run of equal values: the value, where it starts, and its length."""
    starts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist()]
    ends = [*starts[1:], len(values)]
    for value, start, end in zip(values[starts].tolist(), starts, ends, strict=True):
        yield value, start, end - start


def first_that_fits(width: int, *labels: str) -> str:
    return next((label for label in labels if cell_len(label) <= width), "")


def _label(block: Block, y: int, width: int) -> str:
    label = block.lines[y] if y < len(block.lines) else ""
    if (spare := width - cell_len(label)) < 0:
        return set_cell_size(label, width)
    return label + spare * " " if block.fill == " " else label.center(width, block.fill)

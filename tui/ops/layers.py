"""The tree of layers, which takes the op table's place."""

from __future__ import annotations

from collections.abc import Sequence

from rich.cells import cell_len
from rich.text import Text

from opprof.analysis.layers.tree import layer_tree
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.report.layers import TITLES, Branch, figures, layer_title, outline
from opprof.tui import palette
from opprof.tui.widgets.row_list import RowList

_CELL_WIDTH = 10
_MIN_NAME_WIDTH, _MAX_BAR_WIDTH = 32, 40
_FORWARD, _BACKWARD = "█", "▒"
_WHY_EMPTY = "   No layer of a torch, Paddle or ONNX model to show. l returns to the ops."


class LayerTable(RowList):
    def __init__(self) -> None:
        super().__init__()
        self.display = False
        self.rolls_up = True
        self._branches: Sequence[Branch] = ()
        self._has_gpu = False
        self._longest_name = 0

    def show(self, profile: Profile, name_filter: str) -> None:
        """Shows the layers that match the filter, under the layers that hold them."""
        self._has_gpu = any(process.gpu for process in profile.processes)
        layers = profile.layers if self.rolls_up else layer_tree(profile.processes, roll_up=False)
        wanted: set[str | None] = set()
        for path, layer in reversed(list(layers.items())):
            if path in wanted or name_filter.casefold() in path.casefold():
                wanted |= {path, layer.parent}
        self._branches = [each for each in outline(layers) if each.layer.path in wanted]
        widths = (2 * depth + cell_len(name) for depth, name, _ in self._branches)
        self._longest_name = max(widths, default=0)
        paths = (each.layer.path for each in self._branches)
        self.set_rows(len(self._branches), dict(enumerate(paths)))

    def titles(self) -> Text:
        title = text.fit(layer_title(has_gpu=self._has_gpu), self._name_width())
        line = Text(f" {title}{_in_cells(TITLES)}", "bold")
        legend = f"  {_FORWARD} forward {_BACKWARD} backward"
        return line.append(legend * (len(legend) <= self._bar_width() + 2), "not bold")

    def row(self, index: int) -> Text:
        depth, name, layer = self._branches[index]
        indent = "  " * min(depth, self._name_width() // 4)
        label = indent + text.fit(name, self._name_width() - len(indent))
        line = Text(f" {label}{_in_cells(figures(layer, has_gpu=self._has_gpu))}  ")
        cells = layer.ratio * self._bar_width()
        forward = round(cells * layer.forward_ns / (layer.total_ns or 1))
        line.append(_FORWARD * forward, palette.ACCENT)
        return line.append(_BACKWARD * (round(cells) - forward), palette.WARNING)

    def when_empty(self, y: int) -> Text:
        return Text(_WHY_EMPTY if y == 2 else "")

    def _name_width(self) -> int:
        return max(min(self._room(), max(self._longest_name, _MIN_NAME_WIDTH)), 1)

    def _bar_width(self) -> int:
        return max(min(self._room() - self._name_width() - 2, _MAX_BAR_WIDTH), 0)

    def _room(self) -> int:
        return self.size.width - 2 - _CELL_WIDTH * len(TITLES)


def _in_cells(cells: Sequence[str]) -> str:
    return "".join(cell.rjust(_CELL_WIDTH) for cell in cells)

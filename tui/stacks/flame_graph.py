"""The flame graph, drawn from the top down, and where the user is in it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text
from textual import events

from opprof.analysis.stacks.flame import Box, BoxName
from opprof.formats import text
from opprof.model.totals import PHASES
from opprof.tui import palette
from opprof.tui.timeline.event_lanes import colour_for, without_prefix
from opprof.tui.widgets.drawing import Lines
from opprof.tui.widgets.tab import Tab

# A frame gets the colour of time between ops if at least this share of it is between ops.
_BETWEEN_OPS_SHARE = 0.9
_MIN_LABEL_WIDTH = 3
_WHEEL_LINES = 2


class _Placed(NamedTuple):
    box: Box
    x: int
    width: int


class FlameGraph(Lines, can_focus=True):
    """The graph. Its selection and zoom are paths of names, so they survive a new tree."""

    def __init__(self) -> None:
        super().__init__()
        self.root = Box(BoxName("all", "all"))
        self.search = ""
        self.why_empty = ""
        self._selected: tuple[BoxName, ...] = ()
        self._zooms: list[tuple[BoxName, ...]] = []
        self._rows: list[list[_Placed]] = []
        self._top = 0
        self._follows_selection = True

    @property
    def selection(self) -> Box:
        return self.root.nearest(self._selected)

    @property
    def zoomed(self) -> Box:
        return self.root.nearest(self._zooms[-1] if self._zooms else ())

    def select(self, box: Box) -> None:
        """Selects a box, and zooms out as far as it takes to show it."""
        self._selected, self._follows_selection = box.path, True
        while self._zooms and any(map(BoxName.__ne__, self._zooms[-1], self._selected)):
            self._zooms.pop()

    def move_down(self, step: int) -> None:
        box = self.selection
        self.select((box.parent if step < 0 else next(iter(box.children.values()), None)) or box)

    def move_across(self, step: int) -> None:
        """Moves the selection sideways, also to boxes that are too narrow to be drawn."""
        level = [self.zoomed]
        for _ in range(len(self.selection.path) - len(self.zoomed.path)):
            level = [child for box in level for child in box.children.values()]
        if self.selection in level:
            self.select(level[min(max(level.index(self.selection) + step, 0), len(level) - 1)])

    def zoom_in(self) -> None:
        if self.selection is not self.zoomed:
            self._zooms.append(self.selection.path)

    def zoom_out(self, *, fully: bool = False) -> bool:
        was_zoomed = bool(self._zooms)
        del self._zooms[0 if fully else -1 :]
        return was_zoomed

    def matches(self, box: Box) -> bool:
        return bool(self.search) and self.search.lower() in text.printable(box.name.text).lower()

    def found(self) -> list[Box]:
        """Returns the matches that lie under no other match, the widest first."""
        found = []
        waiting = list(self.root.children.values()) if self.search else []
        while waiting:
            if self.matches(box := waiting.pop()):
                found.append(box)
            else:
                waiting += box.children.values()
        return sorted(found, key=lambda box: -box.time_ns)

    def draw(self, width: int, height: int) -> list[Text]:
        self._rows = []
        if not self.root.time_ns:
            wrapped = Text(self.why_empty).wrap(self.app.console, max(width - 6, 1))
            return [Text(), *(Text("   ") + line for line in wrapped)]
        self._rows = rows = list(self._laid_out(width))
        selection = self.selection
        if self._follows_selection:
            depth = len(selection.path)
            self._top = min(max(self._top, depth - height * 2 // 3), depth - 1)
        self._top = top = max(min(self._top, len(rows) - height), 0)
        is_cut = len(rows) - top > height > 2
        bottom = top + (height - 1 if is_cut else height)
        lines = [self._line(row, selection) for row in rows[top:bottom]]
        more = f" ↓ {text.plural(len(rows) - top - len(lines), 'more level')}"
        return [*lines, Text(more, palette.FAINT)] if is_cut else lines

    def on_click(self, event: events.Click) -> None:
        row = self._rows[self._top + event.y :][:1]
        for box, x, width in row[0] if row else ():
            if x <= event.x < x + width:
                # The second click would land elsewhere if the first one scrolled.
                self.select(box)
                self._follows_selection = False
                if event.chain > 1:
                    self.zoom_in()
                self.post_message(Tab.Changed())

    def on_mouse_scroll_up(self) -> None:
        self._scroll_by(-_WHEEL_LINES)

    def on_mouse_scroll_down(self) -> None:
        self._scroll_by(_WHEEL_LINES)

    def _scroll_by(self, lines: int) -> None:
        self._top, self._follows_selection = self._top + lines, False
        self.redraw()

    def _laid_out(self, width: int) -> Iterator[list[_Placed]]:
        zoomed = self.zoomed
        for depth in range(len(zoomed.path)):
            yield [_Placed(self.root.nearest(zoomed.path[:depth]), 0, width)]
        selected = self._selected
        on_path = {self.root.nearest(selected[: end + 1]) for end in range(len(selected))}
        level = [(zoomed, 0)]  # each with the time to its left
        while level:
            row, below = [], []
            for box, left_ns in level:
                x, end = (
                    round(ns * width / zoomed.time_ns) for ns in (left_ns, left_ns + box.time_ns)
                )
                if end > x or box in on_path:
                    row.append(_Placed(box, min(x, width - 1), max(end - x, 1)))
                    for child in box.children.values():
                        below.append((child, left_ns))
                        left_ns += child.time_ns
            if row:
                yield row
            level = below

    def _line(self, row: list[_Placed], selection: Box) -> Text:
        line, end = Text(), 0
        chosen_x = next((each.x for each in row if each.box is selection), None)
        for box, x, width in row:
            if x == chosen_x and box is not selection:
                x, width = x + 1, width - 1
            x, width = max(x, end), width - max(end - x, 0)
            if width > 0:
                glyph = "◆" if box is selection else "*" if self.matches(box) else "▏"
                line.append(" " * (x - end))
                line.append(_label(box, glyph, width), _style(box, glyph))
                end = x + width
        return line


def _label(box: Box, glyph: str, width: int) -> str:
    kind, name, room = box.name.kind, text.printable(box.name.text), width - 1
    if cell_len(name) > room:
        name = without_prefix(name.partition(" (")[0] if kind == "frame" else name)
    if cell_len(name) > room and kind == "frame":
        name = name.rpartition("<locals>.")[2]
    if cell_len(name) > room:
        name = set_cell_size(name, room - 1) + "…" if room >= _MIN_LABEL_WIDTH else ""
    fill = palette.FLAME_FILLS.get(kind, " ")
    return glyph + set_cell_size((f"{name} " if name else "") + fill * room, room)


def _style(box: Box, glyph: str) -> str:
    kind, name, _ = box.name
    if glyph != "▏":
        return f"reverse {palette.MARKED if glyph == '◆' else palette.FOUND}"
    if kind == "unknown":
        return palette.FAINT
    if kind == "phase":
        return f"reverse {palette.PHASE_COLOURS[next(each for each in PHASES if each == name)]}"
    if kind == "between":
        return f"reverse {palette.BETWEEN_OPS}"
    colours = palette.SPAN_COLOURS["op"] if kind == "op" else palette.FRAME_COLOURS
    if kind == "frame" and box.kinds_ns.get("between", 0) >= _BETWEEN_OPS_SHARE * box.time_ns:
        colours = palette.FRAME_BETWEEN_OPS_COLOURS
    return f"reverse {colour_for(colours, name)}"

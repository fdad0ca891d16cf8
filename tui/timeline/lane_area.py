"""Lanes beside their names, and what the mouse does to them."""

from __future__ import annotations

from collections.abc import Sequence

from rich.text import Text
from textual import events
from textual.message import Message

from opprof.analysis.spans.index import Times
from opprof.formats import text
from opprof.tui import palette
from opprof.tui.timeline.chart import ChartLine
from opprof.tui.timeline.gpu_text import describe_usage
from opprof.tui.timeline.lanes import CounterLane, Heading, Highlight, Lane
from opprof.tui.timeline.navigator import Navigator
from opprof.tui.widgets.drawing import Lines, ruled, spread
from opprof.tui.widgets.tab import Tab

_WIDE_NAMES, _NARROW_NAMES = 24, 17
_WHEEL_ZOOM = 1.5
_WHEEL_PAN = 0.1
_SELECTED, _COUNTERPART = "◆", "◇"


class LaneArea(Lines):
    """What the tab's canvas and the strip have in common."""

    class Picked(Message):
        pass

    def __init__(self, navigator: Navigator) -> None:
        super().__init__()
        self.navigator = navigator
        self._lane_at: dict[int, Lane] = {}  # by line
        self._dragged_from: int | None = None
        self._has_dragged = False

    @property
    def names_width(self) -> int:
        width = self.size.width
        return min(_WIDE_NAMES if width >= 120 else _NARROW_NAMES, width // 2)

    @property
    def cells(self) -> int:
        return max(self.size.width - self.names_width - 1, 1)

    def edges(self) -> Times:
        """Returns the times between cells. A run shorter than the view fills only part of it."""
        viewport = self.navigator.viewport
        edges_ns = viewport.edges(self.cells)
        return edges_ns[: max(int(edges_ns.searchsorted(viewport.last_ns)), 1) + 1]

    def lane_lines(self, rows: Sequence[ChartLine], top: int, lane_height: int = 1) -> list[Text]:
        """Renders the rows, and notes for clicks which lane is on which line, from `top` on."""
        edges_ns, highlights = self.edges(), self._highlights()
        lines: list[Text] = []
        self._lane_at = {}
        previous = None
        for row in rows:
            if isinstance(row, Heading):
                lines.append(self._heading(row))
            else:
                self._lane_at |= {top + len(lines) + y: row for y in range(lane_height)}
                lines += self._lane(row, previous, edges_ns, lane_height, highlights.get(row))
            previous = row
        return lines

    def group_of(self, lane: Lane) -> str:
        return lane.group

    def has_cursor(self, lane: Lane) -> bool:
        return False

    def scale(self) -> Text:
        navigator, viewport = self.navigator, self.navigator.viewport
        live = (" ● live" if navigator.is_following else "", palette.GOOD)
        return Text.assemble((f"◀ {text.duration(viewport.span_ns)} ▶", "bold"), live)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._dragged_from, self._has_dragged = event.x, False
        self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._dragged_from is not None and event.x != self._dragged_from:
            self.navigator.pan((self._dragged_from - event.x) / self.cells)
            self._dragged_from, self._has_dragged = event.x, True
            self.changed()

    def on_mouse_up(self) -> None:
        self._dragged_from = None
        self.release_mouse()

    def on_click(self, event: events.Click) -> None:
        if self._has_dragged or (lane := self._lane_at.get(event.y)) is None:
            return
        if event.chain > 1:
            self.navigator.frame_selection()
        elif 0 <= (x := event.x - self.names_width) < self.cells:
            self.navigator.select_near(lane, *self.navigator.viewport.edges(self.cells)[x : x + 2])
        else:
            self.navigator.move_to(lane)
        self.post_message(self.Picked())
        self.changed()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.wheel(event, -1)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.wheel(event, 1)

    def wheel(self, event: events.MouseEvent, step: int) -> None:
        viewport = self.navigator.viewport
        if event.shift:
            self.navigator.pan(step * _WHEEL_PAN)
        else:
            x = min(max(event.x - self.names_width, 0), self.cells - 1)
            fixed_ns = viewport.start_ns + viewport.span_ns * (2 * x + 1) // (2 * self.cells)
            self.navigator.zoom(_WHEEL_ZOOM**-step, fixed_ns)
        self.changed()

    def changed(self) -> None:
        self.post_message(Tab.Changed())

    def _highlights(self) -> dict[Lane, Highlight]:
        if (selection := self.navigator.selection) is None:
            return {}
        highlights = {selection.lane: Highlight(selection.index, _SELECTED)}
        if other := selection.counterpart(self.navigator.chart.lanes.values()):
            highlights[other.lane] = Highlight(other.index, _COUNTERPART)
        return highlights

    def _heading(self, heading: Heading) -> Text:
        interval = self.navigator.visible_interval(heading.process.wall_offset_ns)
        alone = len(heading.devices) == 1
        usages = [describe_usage(each, *interval, with_cause=alone) for each in heading.devices]
        title = Text.assemble((heading.title, f"bold {palette.ACCENT}"))
        return ruled(Text("   ").join([title, *usages]), self.size.width)

    def _lane(
        self,
        lane: Lane,
        previous: ChartLine | None,
        edges_ns: Times,
        height: int,
        highlight: Highlight | None,
    ) -> list[Text]:
        above = (
            previous if isinstance(previous, Lane) and previous.process is lane.process else None
        )
        same_group = above is not None and above.group == lane.group
        group = "" if same_group else self.group_of(lane)
        title = "↳" if above and same_group and above.title == lane.title else lane.title
        room = max(self.names_width - 2, 1)
        if isinstance(lane, CounterLane):
            title = text.fit(title, max(room - len(group) - bool(group), 1)).rstrip()
        elif self.names_width < _WIDE_NAMES:
            group = group.replace("thread ", "")
        has_cursor = self.has_cursor(lane)
        style = f"bold {palette.ACCENT}" if has_cursor else palette.FAINT
        names = [(Text(group), Text(title, style)), (Text(), Text(lane.subtitle, palette.FAINT))]
        cursor = ("▌" if has_cursor else " ", palette.ACCENT)
        labels = (Text.assemble(cursor, spread(*pair, room), " ") for pair in names)
        painted = lane.paint(edges_ns, height, highlight)
        return [Text.assemble(*pair) for pair in zip(labels, painted, strict=False)]

"""The Timeline tab's lanes under their ruler, with a cursor."""

from __future__ import annotations

from collections.abc import Sequence

from rich.text import Text
from textual import events

from opprof.formats import text
from opprof.tui import palette
from opprof.tui.timeline.breakdown import breakdown
from opprof.tui.timeline.chart import ChartLine, most_important
from opprof.tui.timeline.event_lanes import EventLane, StreamLane
from opprof.tui.timeline.lane_area import LaneArea
from opprof.tui.timeline.lanes import Lane
from opprof.tui.timeline.ruler import locator, ruler
from opprof.tui.widgets.drawing import spread

_MIN_BREAKDOWN_LINES = 4


class Canvas(LaneArea, can_focus=True):
    """The lanes. Minor ones are left out to avoid scrolling, unless `shows_all` is set."""

    shows_all = False
    _rows: Sequence[ChartLine] = ()
    _cursor: Lane | None = None
    _top = 0

    def has_cursor(self, lane: Lane) -> bool:
        return lane is self._cursor

    def move_cursor(self, step: int) -> None:
        lanes = [row for row in self._rows if isinstance(row, Lane)]
        if (lane := self.navigator.lane) in lanes:
            index = lanes.index(lane) + step
            self.navigator.move_to(lanes[min(max(index, 0), len(lanes) - 1)])

    def wheel(self, event: events.MouseEvent, step: int) -> None:
        if event.x >= self.names_width:
            return super().wheel(event, step)
        self.move_cursor(step)
        self.changed()

    def draw(self, width: int, height: int) -> list[Text]:
        navigator = self.navigator
        room = max(height - 2, 1)
        everything = navigator.chart.rows
        self._cursor = navigator.lane
        if self._cursor is None:
            self._rows, self._lane_at = (), {}
            return [Text(), Text("   There are no events to draw.")]
        self._rows = rows = everything if self.shows_all else most_important(everything, room)
        if self._cursor not in rows:
            kept = {*most_important(everything, room - 1), self._cursor}
            self._rows = rows = [row for row in everything if row in kept]
        index = rows.index(self._cursor)
        self._top = max(min(self._top, index - 1, len(rows) - room), index - room + 1, 0)
        visible = rows[self._top : self._top + room]
        lane_height = 2 if 2 * len(rows) <= room else 1
        lines = [
            self._title(width, len(everything) - len(rows), len(rows) - len(visible)),
            Text.assemble(" " * self.names_width, ruler(navigator.viewport, self.cells)),
            *self.lane_lines(visible, 2, lane_height),
        ]
        spare = height - len(lines)
        if spare >= _MIN_BREAKDOWN_LINES and (lane := self._lane_to_break_down(self._cursor)):
            lines += breakdown(lane, self.edges(), self.names_width, width, spare)
        return lines

    def _lane_to_break_down(self, cursor: Lane) -> EventLane | None:
        """Returns the cursor's lane, or the main stream if the cursor is on a whole GPU."""
        if isinstance(cursor, EventLane):
            return cursor
        streams = (
            lane
            for lane in self.navigator.chart.lanes.values()
            if isinstance(lane, StreamLane) and lane.activity is self.navigator.device
        )
        return min(streams, key=lambda lane: lane.importance, default=None)

    def _title(self, width: int, left_out: int, scrolled_off: int) -> Text:
        viewport = self.navigator.viewport
        note = f"v: {text.plural(left_out, 'more lane')}" if left_out else ""
        if scrolled_off:
            note = f"↑↓ {text.plural(scrolled_off, 'more lane')}"
        left = spread(Text.assemble(" ", self.scale()), Text(), max(self.names_width, 20))
        right = Text(f" {text.duration(viewport.run_ns)} ", palette.FAINT)
        if note:
            right.append(f"  {note} ")
        return Text.assemble(left, locator(viewport, max(width - len(left) - len(right), 1)), right)

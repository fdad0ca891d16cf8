"""The few most important lanes, under the op table."""

from __future__ import annotations

from rich.text import Text

from opprof.tui.timeline.gpu_text import describe_usage
from opprof.tui.timeline.lane_area import LaneArea
from opprof.tui.timeline.lanes import DeviceLane, Lane
from opprof.tui.widgets.drawing import ruled


class Strip(LaneArea):
    is_wanted = True
    _lanes: tuple[Lane, ...] = ()

    def show(self, max_lanes: int) -> None:
        if not self.is_wanted:
            max_lanes = 0
        if max_lanes:
            self.navigator.update(is_minor=True)
        lanes = list(self.navigator.chart.lanes.values())
        kept = set(sorted(lanes, key=self._sort_key)[:max_lanes])
        self._lanes = tuple(lane for lane in lanes if lane in kept)
        self.display = bool(self._lanes)
        self.set_height(len(self._lanes) + 1)
        self.redraw()

    def _sort_key(self, lane: Lane) -> tuple[bool, bool, int]:
        """Sorts the lanes of workers and ended processes last, so that the ranks stay in view."""
        process, navigator = lane.process, self.navigator
        is_gone = process.end_ns + process.wall_offset_ns < navigator.viewport.start_ns
        return is_gone, navigator.view.is_worker(process), lane.importance

    def group_of(self, lane: Lane) -> str:
        process = lane.process
        if all(each.process is process for each in self.navigator.chart.lanes.values()):
            return lane.group
        is_rank = process.rank is not None and not self.navigator.view.is_worker(process)
        name = f"rank {process.rank}" if is_rank else f"pid {process.pid}"
        return f"{name} GPU" if isinstance(lane, DeviceLane) else name

    def draw(self, width: int, height: int) -> list[Text]:
        navigator = self.navigator
        parts = [self.scale()]
        if (device := navigator.device) is not None:
            interval = navigator.visible_interval(device.process.wall_offset_ns)
            parts.append(describe_usage(device, *interval, with_cause=True))
        title = ruled(Text("   ").join(parts), width)
        return [title, *self.lane_lines(self._lanes, 1)]

"""Where the user is on the timeline. The strip and the tab share one."""

from __future__ import annotations

import numpy as np

from opprof.analysis.gpu.activity import DeviceActivity
from opprof.analysis.spans.nesting import NONE
from opprof.tui.timeline.chart import Chart
from opprof.tui.timeline.event_lanes import StreamLane
from opprof.tui.timeline.lanes import DeviceLane, Lane
from opprof.tui.timeline.refresh import ChartSource
from opprof.tui.timeline.selection import Selection
from opprof.tui.timeline.viewport import MIN_SPAN_NS, Viewport, round_step
from opprof.tui.view import View

_LIVE_SPAN_NS = 2 * 10**9
_MAX_EARLIER_PLACES = 50


class Navigator:
    def __init__(self, view: View) -> None:
        self.view = view
        self.viewport = Viewport()
        self.selection: Selection | None = None
        self.source = ChartSource(view)
        self._lane_key: object = None
        self._live_span_ns = round(_LIVE_SPAN_NS * view.pace)
        self._user_has_zoomed = self._follows_whole_run = False
        self._is_placed = self._was_following = False
        self._earlier_places: list[tuple[int, int]] = []  # each a start and a span

    @property
    def chart(self) -> Chart:
        return self.source.chart

    @property
    def is_following(self) -> bool:
        return self.view.feed.is_live and not (self.view.is_final or self.view.history.is_paused)

    @property
    def lane(self) -> Lane | None:
        """The lane with the cursor. At first that is the most important one."""
        lanes = self.chart.lanes
        if self._lane_key in lanes:
            return lanes[self._lane_key]
        return min(
            lanes.values(),
            key=lambda lane: (lane.importance, not isinstance(lane, DeviceLane)),
            default=None,
        )

    @property
    def device(self) -> DeviceActivity | None:
        """The GPU of the cursor's lane, or else one of its process, or else any."""
        lane, devices = self.lane, self.chart.devices
        if isinstance(lane, DeviceLane | StreamLane):
            return lane.activity
        own = (each for each in devices if lane and each.process is lane.process)
        return next(own, devices[0] if devices else None)

    def visible_interval(self, offset_ns: int) -> tuple[int, int]:
        """Returns the start and end of the view, on a process's clock."""
        viewport = self.viewport
        return viewport.start_ns - offset_ns, min(viewport.end_ns, viewport.last_ns) - offset_ns

    def update(self, *, is_minor: bool = False) -> None:
        was_brief = self.source.is_brief
        if not self.source.update(is_minor=is_minor):
            return self._follow() if self.is_following else None
        chart, viewport = self.chart, self.viewport
        viewport.first_ns, viewport.last_ns = chart.first_ns, chart.last_ns
        self.selection = None
        if was_brief and not (self.source.is_brief or self._user_has_zoomed):
            self._live_span_ns = round(_LIVE_SPAN_NS * self.view.pace)
        if self.is_following:
            self._follow()
        elif self._is_placed and not self._was_following:
            viewport.show(viewport.start_ns, viewport.span_ns)
        elif self._user_has_zoomed:
            viewport.show(chart.last_ns, viewport.span_ns)
        else:
            viewport.show(chart.kept_from_ns, chart.last_ns - chart.kept_from_ns)
        self._is_placed, self._was_following = bool(chart.lanes), self.is_following

    def hold(self) -> None:
        """Pauses a live view, as the events that the user looks at would soon expire."""
        if self.is_following:
            self.view.history.toggle_pause()
        self._was_following = False

    def pan(self, screens: float) -> None:
        self.hold()
        self.viewport.pan(screens)

    def zoom(self, factor: float, fixed_ns: int | None = None) -> None:
        viewport = self.viewport
        self._user_has_zoomed = True
        self._follows_whole_run = False
        if self.is_following:
            longest_ns = max(viewport.run_ns, viewport.span_ns)
            span_ns = min(round(viewport.span_ns / factor), longest_ns)
            self._live_span_ns = max(span_ns, MIN_SPAN_NS)
            return self._follow()
        if fixed_ns is None:
            start_ns, end_ns = viewport.start_ns, viewport.end_ns
            if self.selection and viewport.shows(*self.selection.span):
                start_ns = max(start_ns, self.selection.span[0])
                end_ns = min(end_ns, self.selection.span[1])
            fixed_ns = (start_ns + end_ns) // 2
        viewport.zoom(factor, fixed_ns)

    def show_whole_run(self) -> None:
        self._remember_place()
        self._follows_whole_run = self.is_following
        self.viewport.show(self.viewport.first_ns, self.viewport.run_ns)

    def frame_selection(self) -> None:
        if self.selection is not None:
            self._remember_place()
            self.viewport.frame(*self.selection.span)

    def go_back(self) -> None:
        """Returns to the view from before the last jump."""
        if self._earlier_places:
            self.hold()
            self.viewport.show(*self._earlier_places.pop())

    def move_to(self, lane: Lane) -> None:
        """Moves the cursor to a lane, and any selection to that lane's event at the same time."""
        self._lane_key = lane.key
        if self.selection is not None:
            start_ns, end_ns = self.selection.span
            self.select_near(lane, start_ns, max(end_ns, start_ns + 1))

    def select(self, lane: Lane, index: int) -> None:
        self.hold()
        self._lane_key, self.selection = lane.key, Selection(lane, index)
        self.viewport.reveal(*self.selection.span)

    def select_near(self, lane: Lane, start_ns: int, end_ns: int) -> None:
        edges_ns = np.array([start_ns, end_ns]) - lane.process.wall_offset_ns
        self._lane_key, self.selection = lane.key, None
        if (index := int(lane.track.touching(edges_ns)[0])) != NONE:
            self.select(lane, index)

    def select_next(self, step: int) -> None:
        """Selects the next or previous event in the lane, or else the first or last in view."""
        if (lane := self.lane) is None or not len(lane.track):
            return
        in_view = lane.track.within(*self.visible_interval(lane.process.wall_offset_ns))
        index = in_view.start if step > 0 else in_view.stop - 1
        if self.selection and in_view.start - 1 <= self.selection.index <= in_view.stop:
            index = self.selection.index + step
        self.select(lane, min(max(index, 0), len(lane.track) - 1))

    def select_gap(self, activity: DeviceActivity, index: int) -> None:
        self.select(self.chart.lanes[DeviceLane(activity).key], index)

    def select_next_gap(self, step: int) -> None:
        """Selects the next or previous of the longest gaps in view."""
        if (device := self.device) is None:
            return
        if gaps := device.longest_gaps(*self.visible_interval(device.process.wall_offset_ns)):
            place = 0
            selection = self.selection
            if selection and isinstance(selection.lane, DeviceLane) and selection.index in gaps:
                place = (gaps.index(selection.index) + step) % len(gaps)
            self.select_gap(device, gaps[place])

    def _follow(self) -> None:
        chart = self.chart
        if self._follows_whole_run:
            return self.viewport.show(chart.first_ns, self.viewport.run_ns)
        # A fast program fills the timeline in less than the usual span.
        if not self._user_has_zoomed and chart.kept_from_ns > chart.first_ns:
            kept_ns = chart.last_ns - chart.kept_from_ns
            if kept_ns < self._live_span_ns:
                self._live_span_ns = round_step(kept_ns / 2.5)
        # Where charts are rare, the view trails behind, so that it moves at each reading.
        behind_ns = round(
            self.source.readings_left * self.view.reading_period_s * self.view.pace * 1e9
        )
        end_ns = max(chart.last_ns - behind_ns, chart.kept_from_ns + self._live_span_ns)
        if self._was_following:
            end_ns = max(end_ns, self.viewport.end_ns)
        self.viewport.follow(self._live_span_ns, min(end_ns, chart.last_ns))

    def _remember_place(self) -> None:
        self._earlier_places.append((self.viewport.start_ns, self.viewport.span_ns))
        del self._earlier_places[:-_MAX_EARLIER_PLACES]

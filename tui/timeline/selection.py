"""The selected event, and the way from a launch to its work on the GPU and back."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.spans.nesting import NONE
from opprof.model.gpu import UNKNOWN
from opprof.tui.timeline.event_lanes import StreamLane, ThreadLane
from opprof.tui.timeline.lanes import DeviceLane, Lane


@dataclass(frozen=True)
class Selection:
    lane: Lane
    index: int

    @property
    def span(self) -> tuple[int, int]:
        """The start and end, in Unix time."""
        start_ns, end_ns = self.lane.track.span(self.index)
        offset_ns = self.lane.process.wall_offset_ns
        return start_ns + offset_ns, end_ns + offset_ns

    @cached_property
    def launched(self) -> NDArray[np.intp]:
        """The GPU events that were launched within a span on a thread, the earliest first."""
        gpu = self.lane.process.gpu
        if gpu is None or not isinstance(self.lane, ThreadLane):
            return np.zeros(0, np.intp)
        start_ns, end_ns = self.lane.track.span(self.index)
        launches_ns = gpu.events["launch_ns"]
        rows = np.flatnonzero((launches_ns >= start_ns) & (launches_ns < max(end_ns, start_ns + 1)))
        is_own = np.array([each.thread == self.lane.thread for each in gpu.origins], np.bool_)
        rows = rows[is_own[gpu.events["origin"][rows]]]
        in_order: NDArray[np.intp] = rows[gpu.events["start_ns"][rows].argsort(kind="stable")]
        return in_order

    def counterpart(self, lanes: Iterable[Lane]) -> Selection | None:
        """Finds the op that launched GPU work, an op's first work, or the work that ended a gap."""
        lane = self.lane
        own = [each for each in lanes if each.process is lane.process]
        if isinstance(lane, StreamLane):
            return _launcher(lane, lane.activity.gpu.events[lane.rows[self.index]], own)
        if isinstance(lane, DeviceLane):
            return _on_its_stream(int(lane.activity.gap_enders[self.index]), own)
        return _on_its_stream(int(self.launched[0]), own) if len(self.launched) else None


def _launcher(stream: StreamLane, event: np.void, lanes: Iterable[Lane]) -> Selection | None:
    if event["launch_ns"] == UNKNOWN:
        return None
    thread = stream.activity.gpu.origins[event["origin"]].thread
    of_thread = [each for each in lanes if isinstance(each, ThreadLane) and each.thread == thread]
    for kind in ("op", "call"):
        for lane in reversed(of_thread):
            index = int(lane.track.at(np.array([event["launch_ns"]]))[0])
            if lane.kind == kind and index != NONE:
                return Selection(lane, index)
    return None


def _on_its_stream(row: int, lanes: Iterable[Lane]) -> Selection | None:
    for lane in lanes:
        if row != NONE and isinstance(lane, StreamLane):
            start_ns = lane.activity.gpu.events["start_ns"][row]
            first, last = lane.track.starts_ns.searchsorted([start_ns, start_ns + 1]).tolist()
            if row in (rows := lane.rows[first:last].tolist()):
                return Selection(lane, first + rows.index(row))
    return None

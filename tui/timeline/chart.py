"""A profile's events sorted into lanes, grouped by host and process."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from opprof.analysis.gpu.activity import DeviceActivity, device_activities
from opprof.analysis.profile import Profile
from opprof.analysis.spans.index import sorted_order
from opprof.formats import text
from opprof.model.process import Process
from opprof.model.timeline import SpanKind
from opprof.tui.timeline.event_lanes import StreamLane, ThreadLane
from opprof.tui.timeline.lanes import CounterLane, DeviceLane, Heading, Lane
from opprof.tui.timeline.stack_lanes import stack_lanes

ChartLine = Heading | Lane

_KINDS: tuple[SpanKind, ...] = ("range", "op", "phase", "call", "pause")
_LEVELS = 1 << 8  # deeper events share the last lane
_MAIN_THREADS = 4
_MAIN_COUNTERS = 2
# When there is no room for all lanes, the last are left out first, and deeper levels before those.
_BY_IMPORTANCE = (
    *("essential", "op 0", "main stream", "range 0", "range 1", "call 0", "phase 0", "stacks"),
    *("pause 0", "stream", "op 1", "counter", "minor"),
)


class Chart:
    def __init__(
        self, profile: Profile, name_of: Callable[[Process], str], *, is_growing: bool = False
    ) -> None:
        self.profile = profile
        processes = [
            each for each in profile.processes if each.event_count or each.timeline.missing
        ]
        processes.sort(key=lambda each: (each.host, each.rank is not None, each.rank, each.pid))
        with_hosts = len({each.host for each in processes}) > 1
        self.rows: list[ChartLine] = []
        self.devices: list[DeviceActivity] = []
        for process in processes:
            devices = device_activities(process, is_growing=is_growing)
            self.devices += devices
            if len(processes) > 1:
                host = f"{text.printable(process.host)}: " if with_hosts else ""
                self.rows.append(Heading(process, host + name_of(process), devices))
            self.rows += _with_stack_lanes(process, _thread_lanes(process))
            self.rows += _device_lanes(process, devices)
        self.lanes = {row.key: row for row in self.rows if isinstance(row, Lane)}

        # A range can begin before the first op, from which a process's time is counted.
        starts_ns = [each.start_ns + each.wall_offset_ns for each in processes] + [
            lane.track.span(0)[0] + lane.process.wall_offset_ns
            for lane in self.lanes.values()
            if len(lane.track)
        ]
        self.first_ns = min(starts_ns, default=0)
        self.last_ns = max((each.end_ns + each.wall_offset_ns for each in processes), default=0)
        expired_ns = (
            each.end_ns + process.wall_offset_ns
            for process in processes
            for each in process.timeline.missing
            if each.reason == "expired"
        )
        self.kept_from_ns = max(expired_ns, default=self.first_ns)


def most_important(rows: Sequence[ChartLine], room: int) -> list[ChartLine]:
    """Returns the rows that fit, in order. Essential ones stay even if there is no room."""
    room = max(room, sum(row.importance == 0 for row in rows))
    kept = set(sorted(rows, key=lambda row: row.importance)[:room])
    return [row for row in rows if row in kept]


def _thread_lanes(process: Process) -> list[ThreadLane]:
    events, labels = process.timeline.events, process.timeline.labels
    if not len(events):
        return []
    kinds = np.array([_KINDS.index(label.kind) for label in labels], np.uint32)[events["label"]]
    levels = np.where(kinds < _KINDS.index("phase"), np.minimum(events["depth"], _LEVELS - 1), 0)
    codes = (events["thread"].astype(np.uint32) * len(_KINDS) + kinds) * _LEVELS + levels
    order = sorted_order(codes)
    lanes = []
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        place, depth = divmod(int(codes[rows[0]]), _LEVELS)
        thread, kind = divmod(place, len(_KINDS))
        lanes.append(ThreadLane(process, thread, _KINDS[kind], depth, rows))
    _rank_thread_lanes(lanes)
    return lanes


def _with_stack_lanes(process: Process, of_threads: Sequence[ThreadLane]) -> list[Lane]:
    """Puts each stack lane first among its thread's lanes. Threads without ops come last."""
    lanes: list[Lane] = [*of_threads]
    for lane in stack_lanes(process):
        own = [each for each in of_threads if each.thread == lane.entry]
        is_main = any(each.importance < _BY_IMPORTANCE.index("minor") for each in own)
        lane.importance = _BY_IMPORTANCE.index("stacks" if is_main else "minor")
        lanes.insert(lanes.index(own[0]) if own else len(lanes), lane)
    return lanes


def _rank_thread_lanes(lanes: Sequence[ThreadLane]) -> None:
    def size(lane: ThreadLane) -> tuple[bool, int]:
        return lane.kind == "op" and lane.depth == 0, len(lane.track)

    by_size = sorted(lanes, key=size, reverse=True)
    main_threads = list(dict.fromkeys(lane.thread for lane in by_size))[:_MAIN_THREADS]
    for lane in lanes:
        name = f"{lane.kind} {lane.depth}"
        if name in _BY_IMPORTANCE and lane.thread in main_threads:
            lane.importance = _BY_IMPORTANCE.index(name)
        else:
            lane.importance = _BY_IMPORTANCE.index("minor") + lane.depth
    by_size[0].importance = 0


def _device_lanes(process: Process, devices: Sequence[DeviceActivity]) -> Iterator[Lane]:
    """Yields each device with its streams and counters, and then the counters of no device."""
    counters = [CounterLane(process, each) for each in process.counters if len(each.times_ns)]
    for number, lane in enumerate(counters):
        lane.importance = _BY_IMPORTANCE.index("counter") if number < _MAIN_COUNTERS else _LEVELS
    for activity in devices:
        yield DeviceLane(activity)
        ids = activity.gpu.events["stream"][activity.rows]
        streams = [
            StreamLane(activity, each, activity.rows[ids == each])
            for each in np.unique(ids).tolist()
        ]
        main = max(streams, key=lambda stream: len(stream.track))
        for stream in streams:
            stream.importance = _BY_IMPORTANCE.index("main stream" if stream is main else "stream")
        yield from streams
        yield from (lane for lane in counters if lane.counter.device == activity.device)
    known = {activity.device for activity in devices}
    yield from (lane for lane in counters if lane.counter.device not in known)

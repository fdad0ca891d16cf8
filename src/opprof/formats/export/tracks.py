"""A profile as tracks of properly nested slices, which is what Perfetto and Chrome JSON both hold.

Times count from `origin_ns`, the Unix time of the earliest event.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from opprof.analysis.profile import Profile
from opprof.formats.export.names import device_name, process_name
from opprof.formats.export.slices import ExportLane, ProcessSlices, Slice
from opprof.model.arrays import rows
from opprof.model.process import Process

_FIRST_SYNTHETIC_ID = 10_000_000  # above every id that Linux gives out


@dataclass(frozen=True, eq=False)
class ProcessTrack:
    pid: int
    name: str
    process: Process
    shift_ns: int  # from its clock to the export's


@dataclass(frozen=True)
class SliceTrack:
    pid: int
    tid: int
    name: str
    thread: int | None  # an index into Process.threads, for a thread's own events

    @property
    def is_thread(self) -> bool:
        return self.thread is not None


@dataclass(frozen=True, eq=False)
class CounterTrack:
    pid: int
    name: str
    unit: str


class Begin(NamedTuple):
    track: SliceTrack
    time_ns: int
    slice: Slice


class End(NamedTuple):
    track: SliceTrack
    time_ns: int


class Sample(NamedTuple):
    track: CounterTrack
    time_ns: int
    value: float


# A track comes before all that is on it.
Entry = ProcessTrack | SliceTrack | CounterTrack | Begin | End | Sample


def origin_ns(profile: Profile) -> int:
    def earliest_ns(process: Process) -> int:
        columns = [
            process.timeline.events["start_ns"],
            *(each.times_ns for each in process.counters),
        ]
        if process.gpu:
            columns.append(process.gpu.events["start_ns"])
        if process.stacks:
            columns.append(process.stacks.intervals["start_ns"])
        firsts = [int(column.min()) for column in columns if len(column)]
        return min(
            [process.start_ns, *firsts, *(each.start_ns for each in process.timeline.missing)]
        )

    return min((earliest_ns(each) + each.wall_offset_ns for each in profile.processes), default=0)


def entries(profile: Profile) -> Iterator[Entry]:
    origin = origin_ns(profile)
    next_arrow = 1
    ids = _Ids()
    for process in profile.processes:
        pid = ids.unique(process.pid)
        shift_ns = process.wall_offset_ns - origin
        yield ProcessTrack(pid, process_name(process), process, shift_ns)
        slices = ProcessSlices(process, next_arrow)
        next_arrow = slices.next_arrow
        has_main_thread = False
        for lane in slices.lanes():
            tid = None if lane.thread is None else process.threads[lane.thread]
            # The main thread has the id of its process.
            is_main = tid == process.pid and not has_main_thread
            has_main_thread |= is_main
            yield from _lane_entries(lane, pid, pid if is_main else ids.unique(tid), ids, shift_ns)
        for counter in process.counters:
            device = "" if counter.device is None else f"{device_name(counter.device)} "
            yield (track := CounterTrack(pid, device + counter.name, counter.unit))
            for time_ns, value in rows(counter.times_ns, counter.values):
                yield Sample(track, time_ns + shift_ns, value)


class _Ids:
    """Gives out unique ids, as trace viewers merge equal ids even from different hosts."""

    def __init__(self) -> None:
        self._synthetic = itertools.count(_FIRST_SYNTHETIC_ID)
        self._taken: set[int] = set()

    def unique(self, real: int | None) -> int:
        if real is None or not 0 < real < _FIRST_SYNTHETIC_ID or real in self._taken:
            return next(self._synthetic)
        self._taken.add(real)
        return real


def _lane_entries(
    lane: ExportLane, pid: int, tid: int, ids: _Ids, shift_ns: int
) -> Iterator[Entry]:
    """Lays out a lane. A slice that overlaps another only in part goes to a further track."""
    can_nest = lane.thread is not None or lane.is_stack
    tracks: list[SliceTrack] = []
    open_ends_ns: list[list[int]] = []  # for each track, with the innermost slice's last
    ending: list[tuple[int, int]] = []  # a heap of all those ends, each with its track's number
    idle: list[int] = []  # a heap of the further tracks on which no slice is open

    def close_until(time_ns: float) -> Iterator[End]:
        while ending and ending[0][0] <= time_ns:
            _, closing = heapq.heappop(ending)
            yield End(tracks[closing], open_ends_ns[closing].pop())
            if closing and not open_ends_ns[closing]:
                heapq.heappush(idle, closing)

    def nests_in(number: int, end_ns: int) -> bool:
        return can_nest and bool(open_ends_ns[number]) and end_ns <= open_ends_ns[number][-1]

    number = 0
    for each in lane.slices:
        start_ns = each.start_ns + shift_ns
        end_ns = start_ns + each.duration_ns
        yield from close_until(start_ns)
        # A server can have thousands of tracks, so only the first and the last used are tried.
        if tracks and (not open_ends_ns[0] or nests_in(0, end_ns)):
            number = 0
        elif not (tracks and nests_in(number, end_ns)):
            number = heapq.heappop(idle) if idle else len(tracks)
        if number == len(tracks):
            name = f"{lane.name}, overlap {number}" if number else lane.name
            tracks.append(SliceTrack(pid, ids.unique(None) if number else tid, name, lane.thread))
            open_ends_ns.append([])
            yield tracks[number]
        open_ends_ns[number].append(end_ns)
        heapq.heappush(ending, (end_ns, number))
        yield Begin(tracks[number], start_ns, each)
    yield from close_until(math.inf)

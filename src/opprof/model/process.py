"""All that one process recorded in one epoch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from opprof.model.timeline import MAX_EVENTS, Timeline
from opprof.model.totals import Totals

_Key = TypeVar("_Key")


class OpName(NamedTuple):
    name: str
    framework: str


class OpKey(NamedTuple):
    op: OpName
    thread: int  # an index into Process.threads
    range: str | None = None  # the innermost range around the call


class RangeKey(NamedTuple):
    name: str
    thread: int


class OpSlices(NamedTuple):
    """An op's sums in each slice of time."""

    calls: tuple[int, ...]
    total_ns: tuple[int, ...]
    self_ns: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Slices:
    """The run cut into stretches, whose spread tells noise from change."""

    ends_ns: tuple[int, ...] = ()
    ops: Mapping[OpName, OpSlices] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Process:
    """Times are on the host's CLOCK_MONOTONIC; adding `wall_offset_ns` gives Unix time."""

    id: str
    pid: int
    host: str
    command: tuple[str, ...]
    epoch: int = 1
    rank: int | None = None
    exit_code: int | None = None
    frameworks: Mapping[str, str] = field(default_factory=dict)  # their versions
    wall_offset_ns: int = 0
    start_ns: int = 0
    end_ns: int = 0
    threads: tuple[int | None, ...] = ()  # OS ids; None where short-lived threads share an entry
    ops: Mapping[OpKey, Totals] = field(default_factory=dict)
    ranges: Mapping[RangeKey, Totals] = field(default_factory=dict)
    slices: Slices = field(default_factory=Slices)
    timeline: Timeline = field(default_factory=Timeline)
    lost_events: int = 0
    warnings: tuple[str, ...] = ()

    def since(self, earlier: Process) -> Process:
        return replace(
            self,
            start_ns=max(self.start_ns, earlier.end_ns),
            ops=_since(self.ops, earlier.ops),
            ranges=_since(self.ranges, earlier.ranges),
            slices=Slices(),
            timeline=self.timeline.ending_after(earlier.end_ns),
            lost_events=self.lost_events - earlier.lost_events,
        )


def with_newest_events(processes: Sequence[Process], limit: int = MAX_EVENTS) -> list[Process]:
    """The processes, with at most `limit` events among them."""
    if sum(len(process.timeline.events) for process in processes) <= limit:
        return list(processes)
    ends = np.concatenate([each.timeline.ends_ns + each.wall_offset_ns for each in processes])
    newest_dropped = int(np.partition(ends, -limit - 1)[-limit - 1])
    return [
        replace(each, timeline=each.timeline.ending_after(newest_dropped - each.wall_offset_ns))
        for each in processes
    ]


def _since(now: Mapping[_Key, Totals], earlier: Mapping[_Key, Totals]) -> dict[_Key, Totals]:
    return {key: later for key, totals in now.items() if (later := totals.since(earlier.get(key)))}

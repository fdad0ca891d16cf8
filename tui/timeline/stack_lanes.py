"""The lanes of the functions that py-spy found on top of each thread."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.spans.index import Track
from opprof.formats import text
from opprof.model.arrays import groups
from opprof.model.process import Process
from opprof.model.stacks import Frame, Stacks
from opprof.tui import palette
from opprof.tui.timeline.event_lanes import EventLane, colour_for, thread_name


class StackLane(EventLane):
    subtitle = "sampled"

    def __init__(
        self, process: Process, stacks: Stacks, thread: int, rows: NDArray[np.intp]
    ) -> None:
        sampled = stacks.threads[thread]
        self.entry = sampled.entry if (sampled.entry or 0) < len(process.threads) else None
        group = f"thread {sampled.tid}" if sampled.tid else text.printable(sampled.label)
        if self.entry is not None and process.threads[self.entry] is not None:
            group = thread_name(process, self.entry)
        super().__init__(process, group, "≈Python", thread)
        self._stacks = stacks
        self._index(stacks.intervals, rows, "stack")
        # Events are named by function, so that the lane's breakdown is by function too.
        found, inverse = np.unique(self._numbers, return_inverse=True)
        names: dict[str, int] = {}
        frames = (stacks.frames[stacks.nodes[each].frame] for each in found.tolist())
        numbers = [names.setdefault(each.label(with_line=False), len(names)) for each in frames]
        self._names, self._numbers = list(names), np.array(numbers, np.uint32)[inverse]
        self.track = Track(self.track.starts_ns.clip(process.start_ns), self.track.ends_ns)

    def frames(self, index: int) -> list[Frame]:
        return self._stacks.frames_of(int(self._stacks.intervals["stack"][self.rows[index]]))

    def name(self, number: int) -> str:
        return text.printable(self._names[number])

    def colour(self, number: int) -> str:
        return colour_for(palette.FRAME_COLOURS, self.name(number))

    def _shade(self, number: int) -> str:
        return palette.FRAME_COLOURS[0]

    @cached_property
    def _missing(self) -> dict[str, Track]:
        """Only expired samples are missing, as py-spy loses nothing when a ring overflows."""
        first_ns = self.track.span(0)[0]
        kept_from_ns = int(self._stacks.intervals["start_ns"].min())
        is_cut = self._stacks.sampled_ns > 1.05 * (self.process.end_ns - kept_from_ns)
        expired = (self.process.start_ns, min(first_ns, kept_from_ns))
        return {"expired": Track.of([expired] if is_cut else [])}


def stack_lanes(process: Process) -> Iterator[StackLane]:
    if (stacks := process.stacks) is not None:
        intervals = stacks.intervals
        kept = np.flatnonzero(intervals["start_ns"] + intervals["duration_ns"] > process.start_ns)
        for (thread,), members in groups([intervals["thread"][kept]]):
            yield StackLane(process, stacks, thread, kept[members])

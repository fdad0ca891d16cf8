"""Drains a segment's rings, and keeps the newest events."""

from __future__ import annotations

from collections import deque

import numpy as np
from numpy.typing import NDArray

from opprof.instrument import layout
from opprof.model.timeline import EVENT, MAX_EVENTS, Label, Timeline
from opprof.sampler.segment import Segment

_PHASE_LABELS = tuple(Label(phase.name.lower(), "phase", "") for phase in layout.Phase)


class EventReader:
    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._cursors: dict[int, int] = dict(
            enumerate(segment.threads()["earlier_events"].tolist())
        )
        self._polls: deque[list[tuple[int, NDArray[np.void]]]] = deque()
        self._kept = 0
        self.lost = 0
        self.last_end_ns = 0

    def skip_backlog(self) -> None:
        self._cursors = dict(enumerate(self._segment.threads()["events_written"].tolist()))

    def poll(self) -> None:
        batches = []
        for thread, written in enumerate(self._segment.threads()["events_written"].tolist()):
            cursor = self._cursors.get(thread, 0)
            if written == cursor:
                continue
            events, self._cursors[thread] = self._segment.events_since(thread, cursor)
            self.lost += self._cursors[thread] - cursor - len(events)
            if len(events):
                batches.append((thread, events))
                end_ns = int(events["start_ns"][-1]) + int(events["duration_ns"][-1])
                self.last_end_ns = max(self.last_end_ns, end_ns)
        if batches:
            self._polls.append(batches)
            self._kept += _count(batches)
            while self._kept - _count(self._polls[0]) >= MAX_EVENTS:
                self._kept -= _count(self._polls.popleft())

    def timeline(self) -> Timeline:
        """May hold more than MAX_EVENTS: that cap applies to all processes together."""
        batches = [_converted(*batch) for poll in self._polls for batch in poll]
        if not batches:
            return Timeline()
        labels = _PHASE_LABELS + tuple(
            Label(name.text, "range" if name.is_range else "op", name.framework)
            for name in self._segment.names()
        )
        events = np.concatenate([batch.view(np.uint8) for batch in batches]).view(EVENT)
        valid = events["label"] < len(labels)
        return Timeline(labels, events if valid.all() else events[valid])


def _count(batches: list[tuple[int, NDArray[np.void]]]) -> int:
    return sum(len(events) for _, events in batches)


def _converted(thread: int, raw: NDArray[np.void]) -> NDArray[np.void]:
    events = np.empty(len(raw), EVENT)
    for column in ("start_ns", "duration_ns", "depth"):
        events[column] = raw[column]
    is_phase = raw["span"] == layout.Span.PHASE
    events["label"] = np.where(is_phase, raw["name"], raw["name"] + len(_PHASE_LABELS))
    events["thread"] = thread
    return events

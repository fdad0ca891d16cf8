"""Drains a segment's rings, and keeps the newest events."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.instrument import layout
from opprof.model.arrays import groups, joined
from opprof.model.counters import CounterSeries
from opprof.model.timeline import EVENT, MAX_EVENTS, Label, Missing, Timeline
from opprof.model.totals import MAX_FIGURE, MAX_TIME_NS
from opprof.sampler.segment.mapping import DecodedName, Segment

_PHASE_LABELS = tuple(Label(phase.name.lower(), "phase", "") for phase in layout.Phase)
_MAX_GAPS = 1000
RAW_EVENT: Any = np.dtype(layout.Event)


class Batch(NamedTuple):
    """What one poll found in one thread's ring, in the order in which the events ended."""

    thread: int
    events: NDArray[np.void]  # as in the segment
    follows_a_loss: bool


class RecentEvents(NamedTuple):
    """The events that a reader had at one moment. Any thread may build on them."""

    polls: Sequence[Sequence[Batch]]
    names: Sequence[DecodedName]
    gaps: tuple[Missing, ...]

    def timeline(self) -> Timeline:
        """Builds the timeline. MAX_EVENTS is applied later, to all processes together."""
        if not self.polls:
            return Timeline()
        labels = _labels(self.names)
        return Timeline(labels, as_timeline_events(self._batches(), len(labels)), self.gaps)

    def levels(self) -> list[CounterSeries]:
        """Builds the counters of memory in use, as the adapters report it."""
        raw = _joined(self._batches())
        events = raw.compress(raw["span"] == layout.Span.LEVEL)
        events = events[np.argsort(events["start_ns"], kind="stable")]
        return [
            CounterSeries(
                self.names[name].text,
                events["start_ns"][members].astype(np.int64),
                events["duration_ns"][members].astype(np.float64),
                "bytes",
                None if device == layout.NO_DEVICE else device,
            )
            for (name, device), members in groups([events["name"], events["depth"]])
            if name < len(self.names)
        ]

    def _batches(self) -> list[Batch]:
        return [batch for poll in self.polls for batch in poll]


class EventReader:
    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._cursors: dict[int, int] = dict(
            enumerate(segment.threads()["earlier_events"].tolist())
        )
        self._polls: deque[list[Batch]] = deque()
        self._kept = 0
        self._read_until_ns: dict[int, int] = {}
        self._gaps: deque[Missing] = deque(maxlen=_MAX_GAPS)
        self._losing: set[int] = set()
        self.count = 0  # with those that were lost
        self.lost = 0
        self.last_end_ns = 0

    def skip_backlog(self) -> None:
        self._cursors = dict(enumerate(self._segment.threads()["events_written"].tolist()))

    def poll(self) -> list[Batch]:
        batches = []
        for thread, written in enumerate(self._segment.threads()["events_written"].tolist()):
            cursor = self._cursors.get(thread, 0)
            if written == cursor:
                continue
            events, self._cursors[thread] = self._segment.events_since(thread, cursor)
            self.count += self._cursors[thread] - cursor
            if lost := self._cursors[thread] - cursor - len(events):
                self.lost += lost
                self._losing.add(thread)
            if not len(events):
                continue
            if follows_a_loss := thread in self._losing:
                self._losing.remove(thread)
                since_ns = self._read_until_ns.get(thread) or self._segment.header("started_ns")
                self._gaps.append(Missing(since_ns, end_ns(events[0]), "lost", thread))
            self._read_until_ns[thread] = end_ns(events[-1])
            self.last_end_ns = max(self.last_end_ns, self._read_until_ns[thread])
            batches.append(Batch(thread, events, follows_a_loss))
        if batches:
            self._keep(batches)
        return batches

    def labels(self) -> tuple[Label, ...]:
        return _labels(self._segment.names())

    def capture(self) -> RecentEvents:
        names = tuple(self._segment.names())
        return RecentEvents(tuple(self._polls), names, tuple(self._gaps))

    def _keep(self, batches: list[Batch]) -> None:
        self._polls.append(batches)
        self._kept += _count(batches)
        while self._kept - _count(self._polls[0]) >= MAX_EVENTS:
            self._kept -= _count(self._polls.popleft())


def end_ns(event: np.void) -> int:
    duration_ns = 0 if event["span"] == layout.Span.LEVEL else int(event["duration_ns"])
    return min(int(event["start_ns"]) + duration_ns, MAX_TIME_NS)


def label_of_name(name: NDArray[np.uint32]) -> NDArray[np.uint32]:
    return name + np.uint32(len(_PHASE_LABELS))


def as_timeline_events(batches: Sequence[Batch], label_count: int) -> NDArray[np.void]:
    raw, events = _joined(batches), np.empty(_count(batches), EVENT)
    for column in ("start_ns", "duration_ns", "depth"):
        events[column] = raw[column]
    is_phase = raw["span"] == layout.Span.PHASE
    events["label"] = np.where(is_phase, raw["name"], label_of_name(raw["name"]))
    threads = np.array([batch.thread for batch in batches], np.uint16)
    events["thread"] = threads.repeat([len(batch.events) for batch in batches])
    valid = (raw["span"] != layout.Span.LEVEL) & (events["label"] < label_count)
    valid &= (raw["duration_ns"] | raw["start_ns"]) < MAX_FIGURE
    _join_pauses(events, np.flatnonzero(valid & (raw["span"] == layout.Span.PAUSE)), valid)
    return events if valid.all() else events.compress(valid)


def _join_pauses(
    events: NDArray[np.void], pauses: NDArray[np.intp], is_kept: NDArray[np.bool_]
) -> None:
    """Makes one event of the pieces of an import, which is cut at each module within it."""
    pauses = pauses[events["thread"][pauses].argsort(kind="stable")]
    pieces = events.take(pauses)
    ends_ns = pieces["start_ns"] + pieces["duration_ns"]
    continues = pieces["start_ns"][1:] == ends_ns[:-1]
    for column in ("thread", "label"):
        continues &= pieces[column][1:] == pieces[column][:-1]
    if continues.any():
        firsts = np.flatnonzero(np.append(True, ~continues))
        events["duration_ns"][pauses[firsts]] = np.add.reduceat(pieces["duration_ns"], firsts)
        is_kept[pauses[1:][continues]] = False


def _labels(names: Sequence[DecodedName]) -> tuple[Label, ...]:
    return _PHASE_LABELS + tuple(Label(name.text, name.kind, name.framework) for name in names)


def _joined(batches: Sequence[Batch]) -> NDArray[np.void]:
    return joined((batch.events for batch in batches), RAW_EVENT)


def _count(batches: Iterable[Batch]) -> int:
    return sum(len(batch.events) for batch in batches)

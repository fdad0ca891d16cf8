"""Follows a segment's rings. Events are copied only for those who need them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.instrument import layout
from opprof.model.arrays import groups, joined
from opprof.model.counters import CounterSeries
from opprof.model.timeline import EVENT, Label, Missing, Timeline
from opprof.model.totals import MAX_FIGURE
from opprof.sampler.segment.mapping import DecodedName, Event, Segment

_PHASE_LABELS = tuple(Label(phase.name.lower(), "phase", "") for phase in layout.Phase)
RAW_EVENT: Any = np.dtype(layout.Event)


class Batch(NamedTuple):
    """Events from one thread's ring, in the order in which they ended."""

    thread: int
    events: NDArray[np.void]  # as in the segment
    follows_a_loss: bool


class RecentEvents(NamedTuple):
    """Where the rings stood at one moment. Any thread may read the events up to there."""

    segment: Segment
    numbers: Mapping[int, range]  # by thread
    names: Sequence[DecodedName]
    start_ns: int
    end_ns: int

    def read(self, limit: int) -> tuple[Timeline, list[CounterSeries]]:
        """Returns a timeline with at least the newest `limit` events, and the memory in use."""
        batches, missing = [], []
        for thread, numbers in self.numbers.items():
            wanted = numbers[-limit - 1 :]
            events = self.segment.events_between(thread, wanted.start, wanted.stop)
            first_ns = end_ns(events[0]) if len(events) else self.end_ns
            if len(events) < len(wanted):
                missing.append(Missing(self.start_ns, first_ns, "lost", thread))
            elif len(wanted) < len(numbers):
                missing.append(Missing(self.start_ns, first_ns, "expired"))
            if len(events):
                batches.append(Batch(thread, events, follows_a_loss=False))
        if not batches:
            return Timeline(missing=tuple(missing)), []
        labels = _labels(self.names)
        events = as_timeline_events(batches, len(labels))
        return Timeline(labels, events, tuple(missing)), self._levels(batches)

    def _levels(self, batches: Sequence[Batch]) -> list[CounterSeries]:
        """Builds the counters of memory in use, as the adapters report it."""
        levels = (each.events[each.events["span"] == layout.Span.LEVEL] for each in batches)
        events = joined(levels, RAW_EVENT)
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


class EventReader:
    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._firsts = dict(enumerate(segment.threads()["earlier_events"].tolist()))
        self._cursors = dict(self._firsts)
        self._drained = dict(self._firsts)
        self._losing: set[int] = set()
        self.count = 0
        self.lost = 0  # overwritten before `drain` came to them
        self.last_end_ns = 0

    def skip_backlog(self) -> None:
        self._firsts = dict(enumerate(self._segment.threads()["events_written"].tolist()))
        self._cursors = dict(self._firsts)
        self.skip()

    def poll(self) -> dict[int, int]:
        """Returns the end of the newest op or range of each thread that has ended one since."""
        ends_ns = {}
        for thread, written in enumerate(self._segment.threads()["events_written"].tolist()):
            cursor = self._cursors.get(thread, 0)
            if not cursor < written < MAX_FIGURE:
                continue
            self._cursors[thread] = written
            self.count += written - cursor
            if (last := self._segment.event(thread, written - 1)) is None:
                continue
            self.last_end_ns = max(self.last_end_ns, last.end_ns)
            if last.span != layout.Span.PAUSE:
                ends_ns[thread] = last.end_ns
                continue
            events = self._segment.events_between(thread, cursor, written)
            if len(work := np.flatnonzero(events["span"] != layout.Span.PAUSE)):
                ends_ns[thread] = end_ns(events[work[-1]])
        return ends_ns

    def drain(self) -> list[Batch]:
        """Returns the events that the polls have found since the last `drain` or `skip`."""
        batches = []
        for thread, cursor in self._cursors.items():
            first = self._drained.get(thread, 0)
            events = self._segment.events_between(thread, first, cursor)
            if lost := cursor - first - len(events):
                self.lost += lost
                self._losing.add(thread)
            if len(events):
                batches.append(Batch(thread, events, follows_a_loss=thread in self._losing))
                self._losing.discard(thread)
        self.skip()
        return batches

    def skip(self) -> None:
        self._drained = dict(self._cursors)

    def labels(self) -> tuple[Label, ...]:
        return _labels(self._segment.names())

    def capture(self) -> RecentEvents:
        numbers = {
            thread: range(self._firsts.get(thread, 0), cursor)
            for thread, cursor in self._cursors.items()
            if cursor < MAX_FIGURE
        }
        names = tuple(self._segment.names())
        start_ns = min(self._segment.header("started_ns"), self.last_end_ns)
        return RecentEvents(self._segment, numbers, names, start_ns, self.last_end_ns)


def end_ns(event: np.void) -> int:
    return Event(*event.item()).end_ns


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
    if len(batches) == 1:
        return batches[0].events
    return joined((batch.events for batch in batches), RAW_EVENT)


def _count(batches: Iterable[Batch]) -> int:
    return sum(len(batch.events) for batch in batches)

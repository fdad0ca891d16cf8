"""Finds the thread of each call into CUDA, and keeps the newest calls for the timeline."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opprof.analysis.gpu.attribution import LAUNCH
from opprof.analysis.spans.nesting import Nesting, depths, nesting_order
from opprof.instrument import layout
from opprof.model.arrays import joined
from opprof.model.timeline import EVENT, MAX_EVENTS, Label, Timeline
from opprof.sampler.gpu.ring import GpuName

# A thread that runs no op has no entry in the segment. Such threads are numbered after all possible
# entries, so that a thread's index never changes.
_FIRST_OTHER_THREAD = 1 + layout.MAX_THREADS
_MAX_OTHER_THREADS = 256
_MAX_TIDS = 100_000


class RecentCalls:
    """Keeps about the newest MAX_EVENTS calls as timeline events."""

    def __init__(self) -> None:
        self.batches: deque[NDArray[np.void]] = deque()
        self._count = 0

    def add(self, launches: NDArray[np.void], labels: ArrayLike) -> None:
        events = np.zeros(len(launches), EVENT)
        for column in ("start_ns", "duration_ns", "thread"):
            events[column] = launches[column]
        events["label"] = labels
        if len(events):
            self.batches.append(events)
            self._count += len(events)
            while self._count - len(self.batches[0]) >= MAX_EVENTS:
                self._count -= len(self.batches.popleft())


class GpuCalls:
    def __init__(self) -> None:
        self._entries: dict[int, int] = {}  # by OS thread
        self._other_threads: dict[int | None, int] = {}
        self.recent = RecentCalls()  # labelled by index into the ring's names

    def update_threads(self, tids: Sequence[int]) -> None:
        if len(self._entries) > _MAX_TIDS:
            self._entries.clear()
        self._entries.update((tid, entry) for entry, tid in enumerate(tids) if tid)

    def launches(self, records: NDArray[np.void]) -> NDArray[np.void]:
        """Converts records to LAUNCHes, whose threads are indexes into Process.threads."""
        launches = np.zeros(len(records), LAUNCH)
        for column in ("start_ns", "duration_ns", "correlation"):
            launches[column] = records[column]
        launches["thread"] = entries = records["source"]
        unknown = (entries == 0) | (entries >= _FIRST_OTHER_THREAD)
        tids, places = np.unique(records["lane"][unknown], return_inverse=True)
        found = np.array([*map(self._thread, tids.tolist())], np.uint16)
        launches["thread"][unknown] = found[places]
        return launches

    def with_other_threads(self, threads: tuple[int | None, ...]) -> tuple[int | None, ...]:
        if not self._other_threads:
            return threads
        return *threads, *[None] * (_FIRST_OTHER_THREAD - len(threads)), *self._other_threads

    def _thread(self, tid: int) -> int:
        if tid in self._entries:
            return self._entries[tid]
        is_full = len(self._other_threads) >= _MAX_OTHER_THREADS
        key = None if is_full and tid not in self._other_threads else tid
        return _FIRST_OTHER_THREAD + self._other_threads.setdefault(key, len(self._other_threads))


def with_calls(
    timeline: Timeline, chunks: Sequence[NDArray[np.void]], names: Sequence[GpuName]
) -> Timeline:
    if not chunks:
        return timeline
    calls = joined(chunks, EVENT)
    used, places = np.unique(calls["label"], return_inverse=True)
    calls["label"] = places + len(timeline.labels)
    labels = (*timeline.labels, *(Label(names[each].text, "call", "") for each in used))
    is_op = np.array([label.kind == "op" for label in labels], np.bool_)
    ops = timeline.events.compress(is_op[timeline.events["label"]])
    for thread in np.unique(calls["thread"]).tolist():
        own = np.flatnonzero(calls["thread"] == thread)
        calls["depth"][own] = _depths(ops.compress(ops["thread"] == thread), calls.take(own))
    return Timeline(labels, joined([timeline.events, calls], EVENT), timeline.missing)


def _depths(ops: NDArray[np.void], calls: NDArray[np.void]) -> NDArray[np.int32]:
    spans = joined([ops, calls], EVENT)
    starts_ns, ends_ns = spans["start_ns"], spans["start_ns"] + spans["duration_ns"]
    order = nesting_order(starts_ns, ends_ns)
    found = np.empty(len(spans), np.int32)
    found[order] = depths(Nesting(starts_ns[order], ends_ns[order]).parents)
    return found[len(ops) :]

"""Converts a running process's kernels, copies and memsets to the model's types."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.gpu.demangle import demangle
from opprof.analysis.ranks import is_collective_kernel
from opprof.instrument import layout
from opprof.model.arrays import joined, only_used
from opprof.model.gpu import (
    GPU_EVENT,
    HOST,
    UNKNOWN,
    UNKNOWN_STREAM,
    Collective,
    Gpu,
    GpuKey,
    Origin,
    Work,
    blank_gpu_events,
    collective_bytes_of,
    totals_of,
)
from opprof.model.timeline import MAX_EVENTS
from opprof.model.totals import Timing, Totals
from opprof.sampler.gpu.ring import GpuName, Kind

_MAX_KEYS = 50_000


class GpuWork:
    def __init__(self) -> None:
        self._works: dict[Work, int] = {}  # two mangled names can demangle alike
        self._work_of_name: list[int] = []
        self._names_of_collectives: list[int] = []
        self._collective_bytes: Counter[Collective] = Counter()
        self._totals: dict[GpuKey, Totals] = {}
        self.events: deque[NDArray[np.void]] = deque()
        self._kept = self._expired_until_ns = 0
        # The cost of summing grows with the keys rather than the events, so it is deferred.
        self._unsummed: list[NDArray[np.void]] = []
        self.first_start_ns: int | None = None
        self.last_end_ns = 0

    def add_names(self, names: Sequence[GpuName]) -> None:
        for name in names[len(self._work_of_name) :]:
            work = _work(name)
            index = 0 if work is None else self._works.setdefault(work, len(self._works))
            if work and is_collective_kernel(work.name):
                self._names_of_collectives.append(len(self._work_of_name))
            self._work_of_name.append(index)

    def directions(self, records: NDArray[np.void]) -> NDArray[np.str_]:
        """Returns each copy's direction, such as "DtoH", and "" for other work."""
        of_works = [work.direction for work in self._works] or [""]
        directions: NDArray[np.str_] = np.array(of_works)[self._work_of_name][records["name"]]
        return directions

    def are_of_collectives(self, records: NDArray[np.void]) -> NDArray[np.bool_]:
        return np.isin(records["name"], self._names_of_collectives)

    def add(
        self,
        records: NDArray[np.void],
        launches_ns: NDArray[np.int64],
        origin_indexes: NDArray[np.uint32],
        collective_sizes: NDArray[np.int64],
        origins: tuple[Origin, ...],
    ) -> None:
        if not len(records) or not self._works:
            return
        events = self._converted(records)
        events["launch_ns"], events["origin"] = launches_ns, origin_indexes
        events["bytes"] = np.maximum(events["bytes"], collective_sizes)  # UNKNOWN is negative
        self._unsummed.append(events)
        if sum(map(len, self._unsummed)) > MAX_EVENTS:
            self._update_totals(origins)
        first_ns = int(events["start_ns"].min())
        self.first_start_ns = min(first_ns, self.first_start_ns or first_ns)
        ends_ns = events["start_ns"] + events["duration_ns"]
        self.last_end_ns = max(self.last_end_ns, int(ends_ns.max()))
        self.events.append(events)
        self._kept += len(events)
        while self._kept - len(self.events[0]) >= MAX_EVENTS:
            expired = self.events.popleft()
            self._kept -= len(expired)
            self._expired_until_ns = int((expired["start_ns"] + expired["duration_ns"]).max())

    def gpu(self, origins: tuple[Origin, ...], overwritten: NDArray[np.int64]) -> Gpu | None:
        """Builds the model. `overwritten` has each name's calls and time that were never read."""
        self._update_totals(origins)
        totals, works = dict(self._totals), tuple(self._works)
        for name in np.flatnonzero(overwritten[: len(self._work_of_name), 0]).tolist():
            key = GpuKey(works[self._work_of_name[name]], Origin(), UNKNOWN_STREAM)
            unread = Totals(Timing(*overwritten[name].tolist()))
            totals[key] = Totals.combined([totals[key], unread]) if key in totals else unread
        if not totals:
            return None
        return Gpu(totals, works, origins, collective_bytes=dict(self._collective_bytes))

    def between(self, start_ns: int, end_ns: int, origins: tuple[Origin, ...]) -> Gpu | None:
        """Returns the work in a window, or None if there is none or some may have expired."""
        if self._expired_until_ns > start_ns:
            return None
        overlapping = (
            each.compress(
                (each["start_ns"] < end_ns) & (each["start_ns"] + each["duration_ns"] > start_ns)
            )
            for each in self.events
        )
        if not len(events := joined(overlapping, GPU_EVENT)):
            return None
        works = only_used(tuple(self._works), events, "work")
        origins = only_used(origins, events, "origin")
        return Gpu(totals_of(events, works, origins), works, origins, events)

    def _update_totals(self, origins: tuple[Origin, ...]) -> None:
        events, self._unsummed = joined(self._unsummed, GPU_EVENT), []
        self._collective_bytes.update(collective_bytes_of(events, origins))
        for key, totals in totals_of(events, tuple(self._works), origins).items():
            # A program may make a stream for each request.
            if key not in self._totals and len(self._totals) >= _MAX_KEYS:
                key = GpuKey(key.work, key.origin._replace(range=None), UNKNOWN_STREAM)
            earlier = self._totals.get(key)
            self._totals[key] = Totals.combined([earlier, totals]) if earlier else totals

    def _converted(self, records: NDArray[np.void]) -> NDArray[np.void]:
        events = blank_gpu_events(len(records))
        for column in ("start_ns", "duration_ns", "device"):
            events[column] = records[column]
        events["stream"] = records["lane"]
        events["work"] = np.array(self._work_of_name, np.uint32)[records["name"]]
        is_kernel = records["kind"] == Kind.KERNEL
        events["bytes"] = np.where(is_kernel, UNKNOWN, records["bytes"].astype(np.int64))
        for column in ("grid", "block"):
            events[column][is_kernel] = records[column][is_kernel]
        copies = np.flatnonzero(records["kind"] == Kind.MEMCPY)
        if len(copies):
            self._add_endpoints(events, copies, records[copies])
        return events

    def _add_endpoints(
        self, events: NDArray[np.void], places: NDArray[np.intp], copies: NDArray[np.void]
    ) -> None:
        for column, letter in (("source", 0), ("destination", -1)):
            letters = np.array([(work.direction or "?")[letter] for work in self._works])
            kinds = letters[events["work"][places]]
            given = copies[column].astype(np.int64)
            events[column][places] = np.select(
                [given != layout.NO_DEVICE, kinds == "H", (kinds == "D") | (kinds == "A")],
                [given, HOST, copies["device"].astype(np.int64)],
                UNKNOWN,
            )


def _work(name: GpuName) -> Work | None:
    if name.kind == Kind.KERNEL:
        return Work(demangle(name.text) or "(unnamed kernel)")
    if name.kind == Kind.MEMSET:
        return Work(name.text or "Memset", "memset")
    if name.kind == Kind.MEMCPY:
        is_overflow = name.text.startswith("(")
        text = name.text if is_overflow else f"Memcpy {name.text}".strip()
        return Work(text, "memcpy", "" if is_overflow else name.text.partition(" ")[0])
    return None

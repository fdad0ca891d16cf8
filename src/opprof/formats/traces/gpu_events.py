"""Reads a trace's kernels, copies and memsets."""

from __future__ import annotations

import re
import struct
from array import array
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.gpu.demangle import demangle
from opprof.formats.text import plural
from opprof.formats.traces import fields
from opprof.formats.traces.collectives import described_collective
from opprof.model.arrays import indexes_in
from opprof.model.gpu import GPU_EVENT, HOST, UNKNOWN, Collective, GpuKind, Work
from opprof.model.warnings import CodedWarning, Warn

_pack = struct.Struct("=qqqqqII3i3hhhh").pack  # a GPU_EVENT
_DIRECTION = re.compile(r"\b[HDAP]to[HDAP]\b")
_NO_SHAPE = (UNKNOWN,) * 3
_DEVICES = 2**15
_MAX_NUMBER = 2**62  # that a snapshot holds
MAX_NAMES, MAX_NAME_CHARACTERS = 20_000, 16_000_000  # a name counts as written and as shown
_OTHERS = {"kernel": "(other kernels)", "memcpy": "(other copies)", "memset": "(other memsets)"}
_MTIA_COPIES = {
    "HOST_TO_DEVICE": "Memcpy HtoD",
    "DEVICE_TO_HOST": "Memcpy DtoH",
    "DEVICE_TO_DEVICE": "Memcpy DtoD",
}


class GpuEvents:
    def __init__(self) -> None:
        self.works: dict[Work, int] = {}
        self._works_seen: dict[tuple[str, GpuKind], tuple[int, str]] = {}
        self._events = bytearray()
        self._correlations = array("q")
        self._launch_sizes = array("q")  # pairs of a correlation id and a size
        # Until its launch is found, an event's origin is an index into these.
        self.collectives: dict[Collective | None, int] = {None: 0}
        self._name_characters = self._unnamed = 0

    def add(
        self, kind: GpuKind, event: dict[str, Any], times_ns: tuple[int, int] | None = None
    ) -> None:
        """Adds an event with torch's arguments. `times_ns` replaces its start and duration."""
        start_ns, duration_ns = times_ns or fields.start_and_duration_ns(event)
        args = event.get("args") or {}
        device = fields.integer(
            _first_number(args.get("device"), event.get("pid")), _DEVICES, UNKNOWN
        )
        stream = _first_number(args.get("stream"), event.get("tid"))
        name = event["name"]
        work, direction = self._works_seen.get((name, kind)) or self._new_work(name, kind)
        size, origin = fields.integer(args.get("bytes"), _MAX_NUMBER, UNKNOWN), 0
        if args.get("Collective name"):
            collective, size = described_collective(args)
            origin = self.collectives.setdefault(collective, len(self.collectives))
        self._events += _pack(
            *(start_ns, duration_ns, UNKNOWN, size, stream, work, origin),
            *_shape(args.get("grid"), 2**31),
            *_shape(args.get("block"), 2**15),
            device,
            _end_of_copy(direction[:1], args.get("fromDevice"), device),
            _end_of_copy(direction[-1:], args.get("toDevice"), device),
        )
        self._correlations.append(fields.integer(args.get("correlation"), 2**63, UNKNOWN))

    def add_from_mtia(self, event: dict[str, Any]) -> None:
        """Adds an MTIA event, whose one category has kernels, copies and waits between streams."""
        args = event.get("args") or {}
        if event["name"] == "dma_request":
            name = _MTIA_COPIES.get(args.get("direction", ""), "Memcpy")
            self.add("memcpy", event | {"name": name, "args": args | {"bytes": args.get("size")}})
        elif event["name"] not in ("event_record", "event_wait"):
            self.add("kernel", event)

    def add_size_of_launch(self, args: dict[str, Any]) -> None:
        """Notes a copy's size, which ROCm gives with the call that launched it."""
        correlation = fields.integer(args.get("correlation"), 2**63, UNKNOWN)
        size = fields.integer(args["size"], _MAX_NUMBER, UNKNOWN)
        if UNKNOWN not in (correlation, size):
            self._launch_sizes.extend((correlation, size))

    def launches_of(self, is_wanted: Callable[[Work], bool]) -> NDArray[np.int64]:
        """Returns the sorted correlation ids of the wanted work."""
        wanted = np.array([is_wanted(work) for work in self.works], np.bool_)
        works = np.frombuffer(self._events, GPU_EVENT)["work"]
        correlations = np.frombuffer(self._correlations, np.int64)
        return np.unique(correlations[wanted[works] & (correlations != UNKNOWN)])

    def ends_by_correlation(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Returns the sorted correlation ids of the work that has one, and when that work ended."""
        events = np.frombuffer(self._events, GPU_EVENT)
        correlations = np.frombuffer(self._correlations, np.int64)
        order = correlations.argsort()[np.count_nonzero(correlations == UNKNOWN) :]
        return correlations[order], (events["start_ns"] + events["duration_ns"])[order]

    def warnings(self) -> Iterator[CodedWarning]:
        if self._unnamed:
            events = plural(self._unnamed, "GPU event")
            yield Warn.TRACE_TOO_MANY_KERNELS.of(events=events, row=_OTHERS["kernel"])

    def take(self) -> tuple[NDArray[np.void], NDArray[np.int64]]:
        """Returns the GPU_EVENTs and their correlation ids, and empties this object."""
        events = np.frombuffer(self._events, GPU_EVENT)
        correlations = np.frombuffer(self._correlations, np.int64)
        self._events, self._correlations = bytearray(), array("q")
        if self._launch_sizes:
            known, sizes = np.frombuffer(self._launch_sizes, np.int64).reshape(-1, 2).T
            places = indexes_in(known, correlations)
            has_size = np.array([work.kind != "kernel" for work in self.works], np.bool_)
            unsized = (places >= 0) & (events["bytes"] == UNKNOWN) & has_size[events["work"]]
            events["bytes"][unsized] = sizes[places[unsized]]
        return events, correlations

    def _new_work(self, name: str, kind: GpuKind) -> tuple[int, str]:
        limit = fields.MAX_KERNEL_NAME_BYTES
        text = fields.text(demangle(fields.text(name, limit)), limit)
        found = _DIRECTION.search(text) if kind == "memcpy" else None
        work = Work(text, kind, found[0] if found else "")
        has_room = len(self.works) < MAX_NAMES and self._name_characters < MAX_NAME_CHARACTERS
        if work not in self.works:
            if has_room:
                self._name_characters += len(text)
            else:
                work = work._replace(name=_OTHERS[kind])
                self._unnamed += 1
        index = self.works.setdefault(work, len(self.works))
        if has_room and not fields.is_too_long(name, limit):
            self._name_characters += len(name)
            self._works_seen[name, kind] = index, work.direction
        return index, work.direction


def _first_number(preferred: object, fallback: object) -> int:
    if type(preferred) is int and abs(preferred) < _MAX_NUMBER:
        return preferred
    numbers = map(fields.number, (preferred, fallback))
    return next(
        (number for number in numbers if number is not None and abs(number) < _MAX_NUMBER), UNKNOWN
    )


def _shape(sizes: object, limit: int) -> tuple[int, ...]:
    if not isinstance(sizes, list) or len(sizes) != 3:
        return _NO_SHAPE
    return tuple([fields.integer(size, limit, UNKNOWN) for size in sizes])


def _end_of_copy(letter: str, named_device: object, own_device: int) -> int:
    """Returns a copy's source or destination. H is the host, D and A its device, P a peer."""
    if letter == "H":
        return HOST
    return fields.integer(named_device, _DEVICES, own_device if letter in ("D", "A") else UNKNOWN)

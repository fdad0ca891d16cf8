"""Reads a segment. The writer may be running, dead or corrupt, so every index is checked."""

from __future__ import annotations

import fcntl
import mmap
import os
import struct
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof import log
from opprof.errors import OpprofError
from opprof.instrument import _native, layout
from opprof.instrument.frameworks import MARKS, NAME_BY_NUMBER
from opprof.model.arrays import joined
from opprof.model.thread_time import PAUSE_KINDS
from opprof.model.timeline import SpanKind
from opprof.model.totals import MAX_FIGURE, MAX_TIME_NS

AGENT_VERSION = layout.VERSION

_SEGMENT = np.dtype(layout.Segment)
_NO_EVENTS = np.zeros(0, np.dtype(layout.Event))
_SWITCHED_OFF = 2**64 - 1
_FILE_LOCK = struct.Struct("hhqqi4x")
_F_GET_SEALS, _F_SEAL_SHRINK = 1034, 2  # conda's builds of Python lack these names

# Keeps the reads before it ahead of those after it, which Arm processors do not do by themselves.
order_reads: Callable[[], None] = _native.reading.order_reads

# Takes the addresses of the segment and of the rows' summaries, their count, and whether the writer
# is dead. Updates the summaries that differ, and returns those rows' numbers and buckets.
RowCopier = Callable[[int, int, int, bool], list[tuple[int, tuple[int, bytes]]]]
copy_changed_rows: RowCopier = _native.reading.copy_changed_rows
copy_changed_breakdowns: RowCopier = _native.reading.copy_changed_breakdowns


@dataclass(frozen=True, slots=True)
class DecodedName:
    text: str
    framework: str  # of a pause, its kind
    kind: SpanKind

    @property
    def is_range(self) -> bool:
        return self.kind == "range"


class Event(NamedTuple):
    """One layout.Event."""

    start_ns: int
    duration_ns: int
    name: int
    span: int
    depth: int

    @property
    def end_ns(self) -> int:
        duration_ns = 0 if self.span == layout.Span.LEVEL else self.duration_ns
        return min(self.start_ns + duration_ns, MAX_TIME_NS)


class Segment:
    def __init__(self, memory: mmap.mmap | memoryview) -> None:
        identity = np.frombuffer(memory, np.uint64, 2).tolist() if len(memory) >= 16 else []
        if identity != [layout.MAGIC, layout.VERSION] or len(memory) != _SEGMENT.itemsize:
            raise OpprofError(
                "the agent in this process comes from another version of opprof. "
                "Use one version for the command and in the program's environment."
            )
        self._whole: Any = np.frombuffer(memory, _SEGMENT, 1)[0]
        self._control: mmap.mmap | None = None
        self._lease: int | None = None
        self._notes: tuple[bytes, list[tuple[str, str]]] = b"", []
        self._names: list[DecodedName] = []

    @classmethod
    def from_descriptor(cls, descriptor: int) -> Segment:
        if not fcntl.fcntl(descriptor, _F_GET_SEALS) & _F_SEAL_SHRINK:
            raise OpprofError("its segment is not sealed, so reading it would not be safe.")
        segment = cls(mmap.mmap(descriptor, os.fstat(descriptor).st_size, prot=mmap.PROT_READ))
        segment._control = mmap.mmap(descriptor, layout.Segment.notes.offset)
        segment._lease = os.dup(descriptor)
        weakref.finalize(segment, os.close, segment._lease)
        return segment

    def header(self, field: str) -> int:
        """Returns a header field, with a barrier so that what a count covers can be read next."""
        value = int(self._whole["header"][field])
        order_reads()
        return value

    def losses(self) -> dict[layout.Loss, int]:
        counts = self._whole["header"]["losses"].tolist()
        return {loss: counts[loss] for loss in layout.Loss if counts[loss]}

    @property
    def is_switched_on(self) -> bool:
        return self.header("ready_ns") != _SWITCHED_OFF

    def release(self) -> None:
        """Gives up the lease. The agent switches off when no viewer holds one."""
        self._lock_request(fcntl.F_OFD_SETLK, fcntl.F_UNLCK)

    def has_other_viewers(self) -> bool:
        return self._lock_request(fcntl.F_OFD_GETLK, fcntl.F_WRLCK) != fcntl.F_UNLCK

    def _lock_request(self, command: int, kind: int) -> int:
        assert self._lease is not None
        try:
            answer = fcntl.fcntl(self._lease, command, _FILE_LOCK.pack(kind, 0, 0, 0, 0))
        except OSError as error:  # a sandbox without such locks
            log.exception(error)
            return fcntl.F_UNLCK
        return int(_FILE_LOCK.unpack(answer)[0])

    def request_stop(self) -> None:
        """Tells a launched process to stop, in case it cannot check its leases."""
        if self._control is not None:
            self._control[layout.Segment.control.offset + layout.Control.stop_requested.offset] = 1

    def request_options(self, options: int) -> None:
        """Asks for more options. An agent that is running ops notices within 0.1 s."""
        if self._control is not None:
            offset = layout.Segment.control.offset + layout.Control.requested_options.offset
            self._control[offset] |= options

    def request_gpu_counters(self) -> None:
        """Asks for the GPU's counters. The collector notices within 0.1 s."""
        if self._control is not None:
            offset = layout.Segment.control.offset + layout.Control.wants_gpu_counters.offset
            self._control[offset] = 1

    def request_leak_check(self) -> None:
        """Asks the agent to follow tensors for a short time."""
        if self._control is not None:
            offset = layout.Segment.control.offset + layout.Control.wants_leak_check.offset
            self._control[offset] = 1

    def allocated_bytes(self) -> int:
        """Returns how much of the segment takes memory, or 0 for a reader inside the process."""
        return 0 if self._lease is None else os.fstat(self._lease).st_blocks * 512

    def notes(self) -> list[tuple[str, str]]:
        written = self._whole["notes"][: self.header("note_bytes")].tobytes()
        if written != self._notes[0]:
            pairs = (note.partition("=") for note in decode(written).split("\0")[:-1])
            self._notes = written, [(key, value) for key, _, value in pairs]
        return self._notes[1]

    def names(self) -> list[DecodedName]:
        pool = self._whole["name_pool"]
        for offset, length, framework, span in self._whole["names"][
            len(self._names) : self.header("name_count")
        ].tolist():
            text = decode(pool[offset : offset + length].tobytes())
            if span == layout.Span.PAUSE and framework < len(PAUSE_KINDS):
                self._names.append(DecodedName(text, PAUSE_KINDS[framework], "pause"))
            else:
                kind: SpanKind = "range" if span == layout.Span.RANGE else "op"
                self._names.append(DecodedName(text, NAME_BY_NUMBER.get(framework, MARKS), kind))
        return self._names

    def breakdown_value(self, index: int) -> tuple[int, bytes] | None:
        """Returns the kind and the text of a line, layer or shape, or None for a wrong index."""
        table = self._whole["breakdowns"]
        values = table["values"][: int(table["value_count"])]
        if not layout.NO_BREAKDOWN < index < len(values):
            return None
        offset, length, kind = values[index].tolist()
        text = table["pool"][offset : offset + min(length, layout.MAX_NAME_BYTES)].tobytes()
        return (kind, text) if kind < layout.BREAKDOWN_COUNT else None

    def threads(self) -> NDArray[np.void]:
        """Returns a view of the threads' entries."""
        threads: NDArray[np.void] = self._whole["threads"][: self.header("thread_count")]
        return threads

    def rows(self) -> NDArray[np.void]:
        """Returns a view of the rows that are in use."""
        rows: NDArray[np.void] = self._whole["rows"][: self.header("row_count")]
        return rows

    def events_between(self, thread: int, first: int, end: int) -> NDArray[np.void]:
        """Returns a thread's events from number `first` up to `end`, as far as they are kept."""
        record, pool = self._whole["threads"][thread], self._whole["events"]
        size = layout.BLOCK_EVENTS
        first = max(first, end - layout.RING_BLOCKS * size)
        if not first < end < MAX_FIGURE:
            return _NO_EVENTS
        order_reads()
        numbers = np.arange(first // size, (end - 1) // size + 1)
        blocks = record["blocks"][numbers % layout.RING_BLOCKS]
        # Copy as bytes, because NumPy copies structures field by field.
        copy = pool.view(np.uint8).take(blocks, axis=0, mode="clip").view(pool.dtype).ravel()
        order_reads()
        first = max(first, int(record["first_kept"]))
        skipped = int(numbers[0]) * size
        events: NDArray[np.void] = copy[first - skipped : end - skipped]
        return events

    def event(self, thread: int, number: int) -> Event | None:
        """Returns one of a thread's events, or None if it has been overwritten."""
        record = self._whole["threads"][thread]
        block_number, place = divmod(number, layout.BLOCK_EVENTS)
        order_reads()
        block = int(record["blocks"][block_number % layout.RING_BLOCKS]) % layout.POOL_BLOCKS
        event = Event(*self._whole["events"][block, place].item())
        order_reads()
        return event if number >= int(record["first_kept"]) else None

    @property
    def address(self) -> int:
        return int(self.part("notes").ctypes.data) - layout.Segment.notes.offset

    def part(self, field: str) -> Any:  # noqa: ANN401
        """Returns a view of a field of layout.Segment."""
        return self._whole[field]


def read_ring(
    ring: NDArray[np.void], cursor: int, written: int, written_now: Callable[[], int]
) -> NDArray[np.void]:
    """Returns the entries from `cursor` up to `written` that the writer has not overwritten."""
    size = len(ring)
    first = min(max(cursor, written - size), written)
    head = first % size
    tail = head + written - first
    order_reads()
    entries = joined((ring[head:tail], ring[: max(tail - size, 0)]), ring.dtype)
    order_reads()
    return entries[max(written_now() + 1 - size - first, 0) :]


def decode(text: bytes) -> str:
    return text.decode("utf-8", "backslashreplace")

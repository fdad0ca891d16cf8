"""Reads the segment's GPU part. The writer may be running, dead or corrupt."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.instrument import gpu_layout
from opprof.sampler.segment.mapping import Segment, decode, read_ring

Kind = gpu_layout.GpuRecordKind
NO_LAUNCH = 0  # replaces the correlation ids of graphs where CUPTI gives wrong ones

_SEQLOCK_ATTEMPTS = 1000
# No valid record comes near these bounds, and within them no sum overflows.
_BOUNDS = {"start_ns": 2**62, "duration_ns": 2**48, "bytes": 2**48, "kind": len(Kind)}


class GpuName(NamedTuple):
    text: str
    kind: int


class GpuRing:
    def __init__(self, segment: Segment) -> None:
        self._part: Any = segment.part("gpu")
        self._cursor = 0
        self._names: list[GpuName] = []
        # Calls and nanoseconds for each name, of the records that were read and of those
        # overwritten.
        self._accounted = np.zeros((0, 2), np.int64)
        self.overwritten = np.zeros((0, 2), np.int64)
        self._is_behind = False
        self.lost = 0

    def field(self, name: str) -> int:
        return int(self._part[name])

    def names(self) -> list[GpuName]:
        pool, table = self._part["name_pool"], self._part["names"]
        new = table[len(self._names) : self.field("name_count")]
        for offset, length, kind in new[["offset", "length", "kind"]].tolist():
            text = decode(pool[offset : offset + length].tobytes())
            self._names.append(GpuName(text, kind))
        return self._names

    def skip_backlog(self) -> None:
        self._cursor, totals = self._totals()
        if totals is not None:
            self._accounted = totals

    def read(self) -> tuple[NDArray[np.void], bool]:
        """Returns the new records, and whether any before them were lost."""
        written, totals = self.field("records_written"), None
        if self._is_behind or written - self._cursor > gpu_layout.GPU_RECORDS // 2:
            written, totals = self._totals()
        records = read_ring(
            self._part["records"], self._cursor, written, lambda: self.field("records_written")
        )
        lost = max(written - self._cursor - len(records), 0)
        self._cursor = max(written, self._cursor)
        self.lost += lost
        self._is_behind |= lost > 0
        is_valid = (records["kind"] > Kind.CALL) | (records["name"] < len(self.names()))
        for column, bound in _BOUNDS.items():
            is_valid &= records[column] < bound
        records = records.compress(is_valid)
        self._account(records.compress(records["kind"] <= Kind.MEMSET), totals)
        return records, lost > 0

    def _account(self, work: NDArray[np.void], totals: NDArray[np.int64] | None) -> None:
        self._accounted, self.overwritten = (
            np.pad(each, ((0, max(len(self._names) - len(each), 0)), (0, 0)))
            for each in (self._accounted, self.overwritten)
        )
        for column, weights in enumerate((None, work["duration_ns"])):
            sums = np.bincount(work["name"], weights, len(self._accounted))
            self._accounted[:, column] += sums.astype(np.int64)
        if totals is not None and self._is_behind:
            self._is_behind = False
            totals = totals[: len(self._accounted)]
            unread = totals - self._accounted[: len(totals)]
            self.overwritten[: len(totals)] = np.maximum(unread, 0)

    def _totals(self) -> tuple[int, NDArray[np.int64] | None]:
        """Reads the record count and the matching totals, which are None if the seqlock is busy."""
        for _ in range(_SEQLOCK_ATTEMPTS):
            sequence, written = self.field("sequence"), self.field("records_written")
            names = self._part["names"][: self.field("name_count")].copy()
            if sequence % 2 == 0 and sequence == self.field("sequence"):
                return written, np.stack([names["calls"], names["total_ns"]], 1).view(np.int64)
        return written, None

"""Tracks when a process's GPU work was not observed, so that such time never counts as idle."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

# Work that was queued before tracing began is never reported. That work is assumed to be over once
# other work begins, or else after this long.
_QUEUE_TIMEOUT_NS = 5_000_000_000
_MAX_GAPS = 1000


class GpuCoverage:
    def __init__(self) -> None:
        self.complete_ns = 0  # records of later work may still be missing
        self._gaps: list[tuple[int, int]] = []
        self._began_ns: int | None = None  # when tracing last began

    def add_gaps(self, records: NDArray[np.void]) -> None:
        """Adds UNOBSERVED records, each of which ends when tracing begins."""
        for start_ns, duration_ns in records[["start_ns", "duration_ns"]].tolist():
            self._began_ns = start_ns + duration_ns
            if self._gaps and self._gaps[-1][1] >= start_ns:
                start_ns, _ = self._gaps.pop()
            elif len(self._gaps) == _MAX_GAPS:  # merging overstates the unobserved time
                self._gaps[:2] = [(self._gaps[0][0], self._gaps[1][1])]
            self._gaps.append((start_ns, self._began_ns + _QUEUE_TIMEOUT_NS))

    def notice_work(self, starts_ns: NDArray[np.uint64]) -> None:
        """Ends the latest gap at the first work that started after tracing began."""
        if self._began_ns is not None and len(later := starts_ns[starts_ns >= self._began_ns]):
            start_ns, end_ns = self._gaps[-1]
            self._gaps[-1] = start_ns, min(end_ns, int(later.min()))

    def unobserved(self, start_ns: int, end_ns: int) -> tuple[tuple[int, int], ...]:
        """Returns the unobserved parts of a window, sorted and disjoint."""
        until_ns = min(self.complete_ns, end_ns)
        parts = [(max(first, start_ns), min(last, until_ns)) for first, last in self._gaps]
        parts.append((max(until_ns, start_ns), end_ns))
        return tuple((first, last) for first, last in parts if first < last)

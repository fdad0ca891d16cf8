"""When a process's GPU work was not observed, so that no such time is taken for idle."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

# Work that was queued before tracing began is never reported. It is over once other work begins,
# or else after this long.
_LONGEST_QUEUE_NS = 5_000_000_000
_MOST_STRETCHES = 1000


class GpuCoverage:
    def __init__(self) -> None:
        self.complete_ns = 0  # what is known of later work may have holes
        self._stretches: list[tuple[int, int]] = []
        self._began_ns: int | None = None  # when tracing last began

    def add_stretches(self, records: NDArray[np.void]) -> None:
        """Each ends as tracing begins."""
        for start_ns, duration_ns in records[["start_ns", "duration_ns"]].tolist():
            self._began_ns = start_ns + duration_ns
            if self._stretches and self._stretches[-1][1] >= start_ns:
                start_ns, _ = self._stretches.pop()
            elif len(self._stretches) == _MOST_STRETCHES:  # this errs toward the unknown
                self._stretches[:2] = [(self._stretches[0][0], self._stretches[1][1])]
            self._stretches.append((start_ns, self._began_ns + _LONGEST_QUEUE_NS))

    def notice_work(self, starts_ns: NDArray[np.uint64]) -> None:
        if self._began_ns is not None and len(later := starts_ns[starts_ns >= self._began_ns]):
            start_ns, end_ns = self._stretches[-1]
            self._stretches[-1] = start_ns, min(end_ns, int(later.min()))

    def unobserved(self, start_ns: int, end_ns: int) -> tuple[tuple[int, int], ...]:
        """The parts of this stretch, in order and apart."""
        until_ns = min(self.complete_ns, end_ns)
        parts = [(max(first, start_ns), min(last, until_ns)) for first, last in self._stretches]
        parts.append((max(until_ns, start_ns), end_ns))
        return tuple((first, last) for first, last in parts if first < last)

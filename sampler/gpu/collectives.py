"""Tracks which collective each thread was launching at each moment."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from opprof.instrument import gpu_layout
from opprof.model.gpu import Collective

_NAMES = {kind.value: kind.name.lower() for kind in gpu_layout.Collective}
_MAX_CHANGES = 200_000  # of one thread, which may launch far ahead of the GPU
_MAX_THREADS = 64


@dataclass(slots=True)
class _Thread:
    """One thread's changes: from each time on, it was launching that collective, or none."""

    times_ns: list[int] = field(default_factory=list)
    collectives: list[Collective | None] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)


class Collectives:
    def __init__(self) -> None:
        self._threads: dict[int, _Thread] = {}  # by index into Process.threads

    def add(self, records: NDArray[np.void], threads: NDArray[np.uint16]) -> None:
        rows = records[["start_ns", "name", "correlation", "bytes"]].tolist()
        for index, (time_ns, kind, ranks, size) in zip(threads.tolist(), rows, strict=True):
            thread = self._threads[index] = self._threads.pop(index, _Thread())  # the newest last
            thread.times_ns.append(time_ns)
            is_known = ranks and kind in _NAMES
            thread.collectives.append(Collective(_NAMES[kind], ranks) if is_known else None)
            thread.sizes.append(size)
            if len(thread.times_ns) > _MAX_CHANGES:
                for column in (thread.times_ns, thread.collectives, thread.sizes):
                    del column[: _MAX_CHANGES // 2]
            if len(self._threads) > _MAX_THREADS:
                del self._threads[next(iter(self._threads))]

    def claim(self, index: int, launch_ns: int) -> tuple[Collective | None, int]:
        """Returns a kernel's collective and bytes. The first of several kernels gets all bytes."""
        thread = self._threads.get(index)
        if thread is None or (place := bisect_right(thread.times_ns, launch_ns) - 1) < 0:
            return None, 0
        size, thread.sizes[place] = thread.sizes[place], 0
        return thread.collectives[place], size

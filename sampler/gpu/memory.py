"""Sums a process's allocations and frees of device memory."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from opprof.model.arrays import groups
from opprof.model.gpu import Allocations, Origin
from opprof.sampler.gpu.counters import Series, SeriesKey
from opprof.sampler.gpu.ring import Kind


class GpuMemory:
    def __init__(self, series: Series) -> None:
        self._series = series
        self._net_bytes: dict[int, int] = {}
        self._has_gaps = False
        self.allocations: dict[Origin, Allocations] = {}

    def notice_loss(self) -> None:
        """Ends the lanes of net allocated bytes, whose running sums would now be wrong."""
        self._has_gaps = True

    def add_to_lanes(self, records: NDArray[np.void]) -> None:
        if self._has_gaps:
            return
        records = records[records["start_ns"].argsort(kind="stable")]
        sizes = records["bytes"].astype(np.int64)
        changes = np.where(records["kind"] == Kind.FREE, -sizes, sizes)
        for (device,), members in groups([records["device"]]):
            levels = self._net_bytes.get(device, 0) + changes[members].cumsum()
            self._net_bytes[device] = int(levels[-1])
            key = SeriesKey("Allocated, net", "bytes", device, "CUPTI")
            self._series.add(key, records["start_ns"][members].astype(np.int64), levels)

    def add_to_origins(
        self, records: NDArray[np.void], indexes: NDArray[np.uint32], origins: tuple[Origin, ...]
    ) -> None:
        for (index, kind), members in groups([indexes, records["kind"]]):
            sums = len(members), int(records["bytes"][members].sum())
            added = Allocations(0, 0, *sums) if kind == Kind.FREE else Allocations(*sums, 0, 0)
            earlier = self.allocations.get(origins[index], Allocations())
            self.allocations[origins[index]] = earlier.plus(added)

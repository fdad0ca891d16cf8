"""Values that were sampled over time, such as memory in use."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from opprof.model.arrays import have_equal_fields

# The names of a GPU's live counters, the most useful first.
SM, TENSOR, DRAM = "SM active", "Tensor pipe", "DRAM throughput"
GPU_BUSY, MEMORY_BUSY, MEMORY_USED = "GPU busy", "Memory busy", "Memory used"
DEVICE_COUNTERS = (SM, TENSOR, DRAM, GPU_BUSY, MEMORY_BUSY, MEMORY_USED)

# The names of the kernel's counters for the threads that run ops.
PAGE_FAULTS, THROTTLED = "Page faults/s", "CPU throttled"


@dataclass(frozen=True, slots=True, eq=False)
class CounterSeries:
    """Samples in ascending time, on the process's clock. A value holds until the next one."""

    name: str
    times_ns: NDArray[np.int64]
    values: NDArray[np.float64]
    unit: str = ""  # "bytes", "%", or "" where it is a plain number or not known
    device: int | None = None  # None unless it is about a GPU
    source: str = ""  # such as "CUPTI" or "NVML GPM"

    def after(self, time_ns: int) -> CounterSeries:
        first = self.times_ns.searchsorted(time_ns, "right")
        return replace(self, times_ns=self.times_ns[first:], values=self.values[first:])

    def until(self, time_ns: int) -> CounterSeries:
        count = self.times_ns.searchsorted(time_ns, "right")
        return replace(self, times_ns=self.times_ns[:count], values=self.values[:count])

    __eq__ = have_equal_fields

"""Values that were sampled over time, such as memory in use."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True, eq=False)
class Counter:
    """The times ascend, on the process's clock. A value holds until the next sample."""

    name: str
    times_ns: NDArray[np.int64]
    values: NDArray[np.float64]
    unit: str = ""  # "bytes", "%", or "" where it is a plain number or not known
    device: int | None = None  # None unless it is about a GPU

    def after(self, time_ns: int) -> Counter:
        first = self.times_ns.searchsorted(time_ns, "right")
        return replace(self, times_ns=self.times_ns[first:], values=self.values[first:])

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Counter)
            and (self.name, self.unit, self.device) == (other.name, other.unit, other.device)
            and np.array_equal(self.times_ns, other.times_ns)
            and np.array_equal(self.values, other.values)
        )

"""What a process's main thread did, even if it runs no ops, and whether it waited for requests."""

from __future__ import annotations

import math
from typing import NamedTuple


class MainThread(NamedTuple):
    """The sums run from the process's first op to its last. All are 0 where none was measured."""

    watched_ns: int = 0
    on_cpu_ns: int = 0
    runnable_ns: int = 0
    # From samples: the time in which no thread worked, and the part of that in which the process
    # waited for a request.
    blocked_ns: int = 0
    idle_ns: int = 0
    idle_after_ns: int = 0  # how long it has waited for requests since its last op
    serving_from_ns: int = 0  # when it was first seen to wait for a request
    # Two standard errors of `blocked_ns` or `idle_ns`, at most. That is the root of the summed
    # squares of the times that the samples stand for.
    sampling_error_ns: int = 0

    @property
    def is_serving(self) -> bool:
        return self.serving_from_ns > 0

    def since(self, earlier: MainThread, *, duration_ns: int) -> MainThread:
        """Subtracts a reading that was taken `duration_ns` before this one."""
        squared_error = max(self.sampling_error_ns**2 - earlier.sampling_error_ns**2, 0)
        return self._replace(
            watched_ns=max(self.watched_ns - earlier.watched_ns, 0),
            on_cpu_ns=max(self.on_cpu_ns - earlier.on_cpu_ns, 0),
            runnable_ns=max(self.runnable_ns - earlier.runnable_ns, 0),
            blocked_ns=max(self.blocked_ns - earlier.blocked_ns, 0),
            idle_ns=max(self.idle_ns - earlier.idle_ns, 0),
            idle_after_ns=max(min(self.idle_after_ns, duration_ns), 0),
            sampling_error_ns=math.isqrt(squared_error),
        )

"""Single calls in time, as columns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.model.arrays import have_equal_fields

# The most events that a recording keeps, over all its processes. The newest stay. GPU work and
# counter samples count as events.
MAX_EVENTS = 200_000
# The same for opened files. A recording is read again and again, but a file only once.
MAX_OPENED_EVENTS = 2_000_000

EVENT = np.dtype(
    [
        ("start_ns", np.int64),
        ("duration_ns", np.int64),
        ("label", np.uint32),  # an index into Timeline.labels
        ("thread", np.uint16),  # an index into Process.threads
        # Ranges count the ranges around them. All other kinds count the ops and calls around them.
        ("depth", np.uint16),
    ]
)

# A "call" is one into the GPU's runtime or driver, such as cudaLaunchKernel. The label of a "pause"
# has its PauseKind in place of a framework.
SpanKind = Literal["op", "range", "phase", "call", "pause"]


class Label(NamedTuple):
    name: str
    kind: SpanKind
    framework: str


class Missing(NamedTuple):
    """An interval in which events are absent, so that an empty lane does not mean an idle one."""

    start_ns: int
    end_ns: int
    reason: Literal["lost", "expired"]  # never read, or dropped to stay within the cap
    thread: int | None = None  # None for all lanes of the process, its GPU streams included


@dataclass(frozen=True, slots=True, eq=False)
class Timeline:
    """A process's single calls, in no particular order."""

    labels: tuple[Label, ...] = ()
    events: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, EVENT))
    missing: tuple[Missing, ...] = ()

    @property
    def ends_ns(self) -> NDArray[np.int64]:
        ends: NDArray[np.int64] = self.events["start_ns"] + self.events["duration_ns"]
        return ends

    def ending_after(self, time_ns: int) -> Timeline:
        missing = (
            each._replace(start_ns=max(each.start_ns, time_ns))
            for each in self.missing
            if each.end_ns > time_ns
        )
        return Timeline(self.labels, self.events.compress(self.ends_ns > time_ns), tuple(missing))

    __eq__ = have_equal_fields

"""Single calls in time, as columns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

# The most events that a profile keeps, over all its processes. The newest stay.
MAX_EVENTS = 200_000

EVENT = np.dtype(
    [
        ("start_ns", np.int64),
        ("duration_ns", np.int64),
        ("label", np.uint32),  # an index into Timeline.labels
        ("thread", np.uint16),  # an index into Process.threads
        ("depth", np.uint16),
    ]
)

SpanKind = Literal["op", "range", "phase"]


class Label(NamedTuple):
    name: str
    kind: SpanKind
    framework: str


@dataclass(frozen=True, slots=True, eq=False)
class Timeline:
    labels: tuple[Label, ...] = ()
    events: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, EVENT))

    @property
    def ends_ns(self) -> NDArray[np.int64]:
        ends: NDArray[np.int64] = self.events["start_ns"] + self.events["duration_ns"]
        return ends

    def ending_after(self, time_ns: int) -> Timeline:
        return Timeline(self.labels, self.events[self.ends_ns > time_ns])

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Timeline)
            and self.labels == other.labels
            and np.array_equal(self.events, other.events)
        )

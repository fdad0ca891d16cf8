"""The work that one process gave its GPUs: exact totals, and single events as columns.

    gpu = process.gpu                      # None where no GPU was observed
    event = gpu.events[0]                  # a GPU_EVENT, on the same clock as the CPU's timeline
    gpu.works[event["work"]]               # Work("Memcpy HtoD", "memcpy", "HtoD")
    gpu.origins[event["origin"]].op_name   # OpName("aten::to", "torch"), or None

`events` is in no particular order. It is capped together with `Process.timeline`, whose `missing`
intervals apply to it too. `totals` covers all the work, whatever has expired.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.model.arrays import groups, have_equal_fields
from opprof.model.keys import OpKey, OpName
from opprof.model.totals import Totals, totals_since

GpuKind = Literal["kernel", "memcpy", "memset"]
GPU_KINDS: tuple[GpuKind, ...] = ("kernel", "memcpy", "memset")

UNKNOWN = -1  # in any signed column below: not recorded, or without meaning for this kind of work
HOST = -2  # as a copy's source or destination

OTHER_RANGES = "(other ranges)"  # as the agent calls those that it has no room for

# The rows of calls into the runtime that lie outside every op. Only a trace has the second.
GRAPH_REPLAY = OpName("graph replay", "gpu")
KERNEL_LAUNCH = OpName("kernel launch", "gpu")
DEVICE_WAIT = OpName("device wait", "gpu")
CALL_ROWS = (GRAPH_REPLAY, KERNEL_LAUNCH, DEVICE_WAIT)

GPU_EVENT = np.dtype(
    [
        ("start_ns", np.int64),
        ("duration_ns", np.int64),  # can be 0 in a trace with whole microseconds
        ("launch_ns", np.int64),  # when the call that launched it began, on its origin's thread
        ("bytes", np.int64),  # of a copy or memset, or of the collective that a kernel carries out
        ("stream", np.int64),
        ("work", np.uint32),  # an index into Gpu.works
        ("origin", np.uint32),  # an index into Gpu.origins
        ("grid", np.int32, (3,)),  # a kernel's blocks in x, y and z
        ("block", np.int16, (3,)),  # and the threads in each
        ("device", np.int16),
        ("source", np.int16),  # of a copy: a device or HOST
        ("destination", np.int16),
    ]
)


def blank_gpu_events(count: int = 0) -> NDArray[np.void]:
    """Makes events in which every field is UNKNOWN."""
    return np.full(count * GPU_EVENT.itemsize, UNKNOWN, np.int8).view(GPU_EVENT)


class Work(NamedTuple):
    name: str  # a kernel's is demangled, and can be thousands of characters long
    kind: GpuKind = "kernel"
    direction: str = ""  # of a copy: "HtoD", "DtoH", "DtoD", "PtoP" (between devices) and so on


class Collective(NamedTuple):
    name: str  # such as "all_reduce"
    ranks: int | None  # None where its size is not known


class Origin(NamedTuple):
    """Where work was launched. Every field is None if its launch was not seen."""

    thread: int | None = None  # an index into Process.threads
    op: OpKey | None = None  # the innermost op with a row around the launch
    range: str | None = None  # the innermost range around the launch, which may lie within the op
    collective: Collective | None = None  # whose kernel it is
    is_captured: bool = False  # whether a graph replayed it, and `op` is the op that was captured

    @property
    def op_name(self) -> OpName | None:
        return self.op.op if self.op else None


class Stream(NamedTuple):
    device: int
    id: int


# For work that is known by its totals alone.
UNKNOWN_STREAM = Stream(-(2**15), UNKNOWN)


class Allocations(NamedTuple):
    allocations: int = 0
    allocated_bytes: int = 0
    frees: int = 0
    freed_bytes: int = 0

    def plus(self, other: Allocations, sign: int = 1) -> Allocations:
        return Allocations(
            *(ours + sign * theirs for ours, theirs in zip(self, other, strict=True))
        )


class GpuKey(NamedTuple):
    work: Work
    origin: Origin
    stream: Stream


@dataclass(frozen=True, slots=True, eq=False)
class Gpu:
    totals: Mapping[GpuKey, Totals] = field(default_factory=dict)  # without phases
    works: tuple[Work, ...] = ()
    origins: tuple[Origin, ...] = ()
    events: NDArray[np.void] = field(default_factory=blank_gpu_events)
    allocations: Mapping[Origin, Allocations] = field(default_factory=dict)
    collective_bytes: Mapping[Collective, int] = field(default_factory=dict)  # of all in `totals`

    @property
    def streams(self) -> list[Stream]:
        return sorted({key.stream for key in self.totals} - {UNKNOWN_STREAM})

    @property
    def ends_ns(self) -> NDArray[np.int64]:
        ends: NDArray[np.int64] = self.events["start_ns"] + self.events["duration_ns"]
        return ends

    def ending_after(self, time_ns: int) -> Gpu:
        """Drops the events that had ended by then, and keeps the totals."""
        return replace(self, events=self.events.compress(self.ends_ns > time_ns))

    def since(self, earlier: Gpu | None) -> Gpu:
        """Subtracts the sums of an earlier reading, and keeps the events."""
        if earlier is None:
            return self
        allocations = {
            origin: sums.plus(before, -1)
            for origin, sums in self.allocations.items()
            if sums != (before := earlier.allocations.get(origin, Allocations()))
        }
        sizes = {
            collective: size - earlier.collective_bytes.get(collective, 0)
            for collective, size in self.collective_bytes.items()
        }
        totals = totals_since(self.totals, earlier.totals)
        return replace(self, totals=totals, allocations=allocations, collective_bytes=sizes)

    __eq__ = have_equal_fields


def collective_bytes_of(
    events: NDArray[np.void], origins: tuple[Origin, ...]
) -> Counter[Collective]:
    is_collective = np.array([origin.collective is not None for origin in origins], np.bool_)
    chosen = events.compress(is_collective[events["origin"]])
    sums: Counter[Collective] = Counter()
    for (origin,), members in groups([chosen["origin"]]):
        if (collective := origins[origin].collective) and collective.ranks:
            sums[collective] += sum(chosen["bytes"][members].tolist())
    return sums


def totals_of(
    events: NDArray[np.void], works: tuple[Work, ...], origins: tuple[Origin, ...]
) -> dict[GpuKey, Totals]:
    columns = [events[name] for name in ("work", "origin", "device", "stream")]
    return {
        GpuKey(works[work], origins[origin], Stream(device, stream)): Totals.of(
            events["duration_ns"][members]
        )
        for (work, origin, device, stream), members in groups(columns)
    }

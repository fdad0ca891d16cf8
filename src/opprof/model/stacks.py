"""Samples of Python stacks. Every time here is an estimate, except the times of sites."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.model.arrays import have_equal_fields
from opprof.model.keys import OpName
from opprof.model.lines import file_label, line_label
from opprof.model.totals import Phase

UNKNOWN_END = 2**31 - 1  # as the last line of a marked block whose source cannot be read
ROOT = -1  # the empty stack

# A stack holds from the sample that first found it until one finds another.
STACK_INTERVAL = np.dtype(
    [
        ("start_ns", np.int64),
        ("duration_ns", np.int64),
        ("stack", np.uint32),  # an index into Stacks.nodes
        ("thread", np.uint16),  # an index into Stacks.threads
    ]
)


class Frame(NamedTuple):
    function: str
    path: str  # "" where it stands for frames that are left out
    line: int
    package: str = ""  # the path of its library, if that is installed outside site-packages

    @property
    def site(self) -> str:
        return f"{self.path}:{self.line}"

    def label(self, *, with_line: bool = True) -> str:
        if self.function == "_find_and_load" and self.path.startswith("<frozen importlib"):
            return "import"
        place = line_label(self.site) if with_line else file_label(self.path)
        return f"{self.function} ({place})" if self.path else self.function


class Node(NamedTuple):
    """A stack, as its innermost frame on top of an earlier node."""

    parent: int
    frame: int


class SampledThread(NamedTuple):
    name: str
    tid: int | None = None
    entry: int | None = None  # an index into Process.threads, if it has run ops

    @property
    def label(self) -> str:
        if self.tid is None:
            return self.name or "thread"
        return f"thread {self.tid} ({self.name})" if self.name else f"thread {self.tid}"


# "mixed" is among finished ops that are too short for a sample's time to tell them apart.
# With "unknown", an op may have been under way that has not been counted.
ActivityKind = Literal["unknown", "mixed", "between", "op"]


class Activity(NamedTuple):
    """What a thread was doing under its innermost frame."""

    kind: ActivityKind
    op: OpName | None = None  # within an op, None if it is not known which
    phase: Phase | None = None


UNKNOWN, MIXED, BETWEEN = Activity("unknown"), Activity("mixed"), Activity("between")


class SampleKey(NamedTuple):
    thread: int
    stack: int
    activity: Activity
    is_idle: bool = False


IN_BACKWARD = "(backward)"  # the site of all ops that run within a backward pass


class SiteKey(NamedTuple):
    site: str
    op: OpName
    phase: Phase | None  # None in an op where no phase was seen


@dataclass(frozen=True, slots=True, eq=False)
class Stacks:
    """A process's samples. Its frames, nodes and threads only grow, so indexes stay valid."""

    rate_hz: int
    sampled_ns: int = 0  # the wall time that the samples cover
    frames: tuple[Frame, ...] = ()
    nodes: tuple[Node, ...] = ()
    threads: tuple[SampledThread, ...] = ()
    times_ns: Mapping[SampleKey, int] = field(default_factory=dict)
    # The ops' exact Self in the same time: by site, and where no site is known.
    site_times_ns: Mapping[SiteKey, int] = field(default_factory=dict)
    unsited_ns: int = 0
    block_ends: Mapping[str, int] = field(default_factory=dict)  # of a `with` at a mark's site
    intervals: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, STACK_INTERVAL))
    problem: str = ""  # why no samples are taken

    def frames_of(self, stack: int) -> list[Frame]:
        """Returns the stack's frames, the outermost first."""
        found = []
        while stack != ROOT:
            stack, frame = self.nodes[stack]
            found.append(self.frames[frame])
        return found[::-1]

    def since(self, earlier: Stacks | None) -> Stacks:
        if earlier is None:
            return self
        return replace(
            self,
            sampled_ns=self.sampled_ns - earlier.sampled_ns,
            times_ns=_times_since(self.times_ns, earlier.times_ns),
            site_times_ns=Counter(self.site_times_ns) - Counter(earlier.site_times_ns),
            unsited_ns=max(self.unsited_ns - earlier.unsited_ns, 0),
        )

    def ending_after(self, time_ns: int) -> Stacks:
        """Drops the single samples up to then, and keeps the sums."""
        ends_ns = self.intervals["start_ns"] + self.intervals["duration_ns"]
        return replace(self, intervals=self.intervals.compress(ends_ns > time_ns))

    __eq__ = have_equal_fields


def _times_since(
    now: Mapping[SampleKey, int], earlier: Mapping[SampleKey, int]
) -> dict[SampleKey, int]:
    """Subtracts the earlier times. Time that has only moved from unknown to an op is not new."""
    grown = {key: more for key, ns in now.items() if (more := ns - earlier.get(key, 0)) > 0}
    explained: Counter[tuple[int, int]] = Counter()
    for key, ns in earlier.items():
        if key.activity in (UNKNOWN, MIXED) and (less := ns - now.get(key, 0)) > 0:
            explained[key[:2]] += less
    if not explained:
        return grown
    sums: Counter[tuple[int, int]] = Counter()
    for key, ns in grown.items():
        sums[key[:2]] += ns
    return {
        key: new
        for key, ns in grown.items()
        if (new := ns - ns * explained[key[:2]] // sums[key[:2]]) > 0
    }

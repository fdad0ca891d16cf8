"""The steps of a program: sums over all of them, and a few that are kept whole."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from opprof.model.gpu import Gpu
from opprof.model.keys import OpName
from opprof.model.timeline import Timeline
from opprof.model.totals import Totals

SLOWEST_KEPT = 10
# The kernel's counters are read at most every 40 ms, which says too little about a shorter step.
LONG_STEP_NS = 80_000_000

# What a step is. Where a program has several kinds, only the last in this order is counted.
StepKind = Literal["model", "batch", "backward", "training", "marked"]
STEP_KINDS: tuple[StepKind, ...] = ("model", "batch", "backward", "training", "marked")

StepPart = Literal["input", "forward", "backward", "optimizer", "communication", "other"]
STEP_PARTS: tuple[StepPart, ...] = (
    *("input", "forward", "backward"),
    *("optimizer", "communication", "other"),
)

# The time in each part that occurred, but for "other", which is the rest of a step.
PartTimes = Mapping[StepPart, int]


class OpSum(NamedTuple):
    calls: float = 0
    self_ns: float = 0

    def plus(self, other: OpSum, sign: int = 1) -> OpSum:
        return OpSum(self.calls + sign * other.calls, self.self_ns + sign * other.self_ns)


def summed_by_op(parts: Iterable[tuple[OpName, OpSum]]) -> dict[OpName, OpSum]:
    sums: dict[OpName, OpSum] = {}
    for op, part in parts:
        sums[op] = sums.get(op, OpSum()).plus(part)
    return sums


@dataclass(frozen=True, slots=True)
class KeptStep:
    """One step, with the events of its own thread and the GPU work that went on meanwhile."""

    number: int  # from 1, in the order in which steps ended
    thread: int  # an index into Process.threads
    start_ns: int
    duration_ns: int
    timeline: Timeline = field(default_factory=Timeline, repr=False)
    gpu: Gpu | None = field(default=None, repr=False)
    parts_ns: PartTimes | None = None  # None where the parts were not measured

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.duration_ns


@dataclass(frozen=True, slots=True)
class Steps:
    kind: StepKind
    totals: Totals
    start_ns: int
    end_ns: int
    ops: Mapping[OpName, OpSum] = field(default_factory=dict)  # the calls that ended in a step
    slowest: tuple[KeptStep, ...] = ()
    typical: KeptStep | None = None
    parts_ns: PartTimes | None = None  # summed over all steps; None where not measured
    thread: int | None = None  # that of the last step, as an index into Process.threads
    # In generation, `totals` is the sum of these two. `slowest` then has no prefill.
    prefill: Totals | None = None
    decode: Totals | None = None
    # The first iteration of a loop is known for one only when it ends, so `ops` lacks its calls.
    steps_without_ops: int = 0

    @property
    def are_marked(self) -> bool:
        return self.kind == "marked"

    def continues(self, earlier: Steps | None) -> bool:
        """Returns whether it includes those. Counting starts again with a new kind of step."""
        return earlier is not None and earlier.kind == self.kind and earlier.end_ns > self.start_ns

    def since(self, earlier: Steps | None) -> Steps | None:
        if earlier is None or not self.continues(earlier):
            return self
        if (totals := self.totals.since(earlier.totals)) is None:
            return None
        later = {op: sums.plus(earlier.ops.get(op, OpSum()), -1) for op, sums in self.ops.items()}
        # All steps before the first token were prefills.
        earlier_prefill = earlier.prefill if earlier.decode else earlier.totals
        return replace(
            self,
            totals=totals,
            start_ns=earlier.end_ns,
            ops={op: sums for op, sums in later.items() if sums.calls > 0},
            slowest=tuple(step for step in self.slowest if step.end_ns > earlier.end_ns),
            parts_ns=self.parts_ns and _parts_since(self.parts_ns, earlier.parts_ns or {}),
            prefill=self.prefill.since(earlier_prefill) if self.prefill else None,
            decode=self.decode.since(earlier.decode) if self.decode else None,
            steps_without_ops=max(self.steps_without_ops - earlier.steps_without_ops, 0),
        )


def _parts_since(now: PartTimes, earlier: PartTimes) -> PartTimes:
    return {part: later for part, ns in now.items() if (later := ns - earlier.get(part, 0)) > 0}

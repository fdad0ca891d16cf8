"""The steps of a program: sums over all of them, and a few that are kept whole."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from opprof.model.gpu import Gpu
from opprof.model.keys import OpName
from opprof.model.timeline import Timeline
from opprof.model.totals import Totals

SLOWEST_KEPT = 10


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
    timeline: Timeline = field(default_factory=Timeline)
    gpu: Gpu | None = None

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.duration_ns


@dataclass(frozen=True, slots=True)
class Steps:
    are_marked: bool  # by opprof.step(); otherwise they are calls of the model
    totals: Totals
    start_ns: int
    end_ns: int
    ops: Mapping[OpName, OpSum] = field(default_factory=dict)  # the calls that ended in a step
    slowest: tuple[KeptStep, ...] = ()
    typical: KeptStep | None = None

    def since(self, earlier: Steps | None) -> Steps | None:
        if earlier is None or earlier.are_marked != self.are_marked:
            return self
        if (totals := self.totals.since(earlier.totals)) is None:
            return None
        later = {op: sums.plus(earlier.ops.get(op, OpSum()), -1) for op, sums in self.ops.items()}
        return replace(
            self,
            totals=totals,
            start_ns=earlier.end_ns,
            ops={op: sums for op, sums in later.items() if sums.calls > 0},
            slowest=tuple(step for step in self.slowest if step.end_ns > earlier.end_ns),
        )

"""The steps of all processes together, and what made the slow ones slow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.gpu.attribution import Spans
from opprof.analysis.spans.nesting import NONE, Nesting, nesting_order
from opprof.analysis.steps.pauses import extra_page_faults, pauses_in, throttled_ns
from opprof.model.arrays import groups
from opprof.model.keys import OpName
from opprof.model.process import Process
from opprof.model.reprs import ShortDict
from opprof.model.steps import (
    SLOWEST_KEPT,
    STEP_KINDS,
    STEP_PARTS,
    KeptStep,
    OpSum,
    PartTimes,
    StepKind,
    StepPart,
    Steps,
    summed_by_op,
)
from opprof.model.timeline import Label
from opprof.model.totals import Totals

# The time in each of STEP_PARTS, with None for one that did not occur. They add up to the step.
Split = Mapping[StepPart, float | None]


class Excess(NamedTuple):
    """Where a step spent more time than the typical one."""

    op: OpName | None  # None for between ops
    ns: int
    after: OpName | None = None  # between ops: the one before the longest gap, unless that is first
    pause: Label | None = None  # between ops: the pause in which the time went, if it has a name
    # Estimates for the whole step, which are 0 unless they can account for much of the excess.
    throttled_ns: int = 0
    page_faults: int = 0
    has_other_threads: bool = False  # whether they run ops too, which a kept step does not hold


@dataclass(frozen=True, eq=False)
class StepStats:
    process: Process
    step: KeptStep

    @property
    def is_whole(self) -> bool:
        return not self.step.timeline.missing

    @property
    def has_other_threads(self) -> bool:
        """Whether other threads run ops too. Those count towards `between_ops_ns`."""
        return any(key.thread != self.step.thread for key in self.process.ops)

    @property
    def split_ns(self) -> Split:
        return _split([self.step.parts_ns], self.step.duration_ns, 1)

    @cached_property
    def ops(self) -> Mapping[OpName, OpSum]:
        labels, starts_ns, ends_ns, parents = self._calls
        self_ns = ends_ns - starts_ns
        inner = parents != NONE
        np.subtract.at(self_ns, parents[inner], (ends_ns - starts_ns)[inner])
        pauses = Spans(self.step.timeline, self.step.thread, "pause")
        paused = Nesting(starts_ns, ends_ns).innermost(pauses.starts_ns, pauses.ends_ns)
        in_op = paused != NONE
        np.subtract.at(self_ns, paused[in_op], (pauses.ends_ns - pauses.starts_ns)[in_op])
        sums = summed_by_op(
            (self._op(label), OpSum(len(calls), int(self_ns[calls].sum())))
            for (label,), calls in groups([labels])
        )
        return ShortDict(sums)

    @property
    def between_ops_ns(self) -> int | None:
        if not self.is_whole or self._has_overlapping_ops:
            return None
        in_ops_ns = round(sum(each.self_ns for each in self.ops.values()))
        return max(self.step.duration_ns - in_ops_ns, 0)

    @cached_property
    def pauses_ns(self) -> Counter[Label]:
        """The parts of `between_ops_ns` that have a name."""
        step = self.step
        return pauses_in(step.timeline, step.thread, step.start_ns, step.end_ns)

    def excess_over(self, typical: StepStats | None) -> Excess | None:
        """Returns the largest excess, or None if there is none or a step cannot be split by op."""
        if typical is None or self.between_ops_ns is None or typical.between_ops_ns is None:
            return None
        in_ops = (
            Excess(op, round(sums.self_ns - typical.ops.get(op, OpSum()).self_ns))
            for op, sums in self.ops.items()
        )
        paused = [
            Excess(None, ns - typical.pauses_ns[pause], pause=pause)
            for pause, ns in self.pauses_ns.items()
        ]
        between_ns = self.between_ops_ns - self.pauses_ns.total()
        usual_ns = typical.between_ops_ns - typical.pauses_ns.total()
        between = Excess(None, between_ns - usual_ns, self._op_before_longest_gap())
        largest = max([between, *paused, *in_ops], key=lambda each: each.ns)
        if largest.ns <= 0 or self.step.number == typical.step.number:
            return None
        return largest._replace(
            throttled_ns=throttled_ns(self.process, self.step, largest.ns),
            page_faults=extra_page_faults(self.process, self.step, largest.ns),
            has_other_threads=self.has_other_threads,
        )

    def part_excess_over(self, typical: StepStats | None) -> tuple[StepPart, float] | None:
        """Returns the part that took most time beyond the typical step's, with that time."""
        if typical is None or self.step.number == typical.step.number or not self.step.parts_ns:
            return None
        usual = typical.split_ns
        excess_ns = {part: (ns or 0) - (usual[part] or 0) for part, ns in self.split_ns.items()}
        part = max(excess_ns, key=excess_ns.__getitem__)
        return (part, excess_ns[part]) if excess_ns[part] > 0 else None

    @cached_property
    def _calls(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The label, start, end and parent of each op, the outer ones first."""
        timeline = self.step.timeline
        is_op = np.array([label.kind == "op" for label in timeline.labels], np.bool_)
        events = timeline.events.compress(is_op[timeline.events["label"]])
        starts_ns = np.maximum(events["start_ns"], self.step.start_ns)
        ends_ns = np.maximum(events["start_ns"] + events["duration_ns"], starts_ns)
        order = nesting_order(starts_ns, ends_ns)
        starts_ns, ends_ns = starts_ns[order], ends_ns[order]
        return events["label"][order], starts_ns, ends_ns, Nesting(starts_ns, ends_ns).parents

    @cached_property
    def _has_overlapping_ops(self) -> bool:
        """Whether outermost ops overlap, as in generators. Their sum then counts time twice."""
        _, starts_ns, ends_ns, parents = self._calls
        outermost = parents == NONE
        return bool((starts_ns[outermost][1:] < ends_ns[outermost][:-1]).any())

    def _op_before_longest_gap(self) -> OpName | None:
        labels, starts_ns, ends_ns, parents = self._calls
        outermost = parents == NONE
        gaps_ns = np.append(starts_ns[outermost], self.step.end_ns)
        gaps_ns -= np.append(self.step.start_ns, ends_ns[outermost])
        longest = int(gaps_ns.argmax())
        return self._op(labels[outermost][longest - 1]) if longest else None

    def _op(self, label: int) -> OpName:
        name, _, framework = self.step.timeline.labels[label]
        return OpName(name, framework)

    def __repr__(self) -> str:
        return f"<Step {self.step.number} of pid {self.process.pid}: {self.step.duration_ns} ns>"


@dataclass(frozen=True)
class StepSummary:
    kind: StepKind
    totals: Totals
    per_second: float
    per_step: Mapping[OpName, OpSum]  # on average
    slowest: tuple[StepStats, ...]
    typicals: Mapping[tuple[str, int], StepStats]  # by process and epoch
    split_ns: Split  # on average
    prefill: Totals | None = None  # in generation, these two add up to `totals`
    decode: Totals | None = None
    ranks: int = 0  # how many of the processes are ranks
    between_share: float | None = None  # of the time from first to last; None if they may overlap

    @property
    def per_second_of_job(self) -> float:
        """Ranks take their steps together, so a stopwatch round the loop counts one rank's."""
        return self.per_second / max(self.ranks, 1)

    @property
    def are_marked(self) -> bool:
        return self.kind == "marked"

    @property
    def count(self) -> int:
        return self.totals.whole.calls

    @property
    def p50_ns(self) -> int | None:
        return self.totals.percentile(50)

    @property
    def p99_ns(self) -> int | None:
        return self.totals.percentile(99)

    def typical_for(self, step: StepStats) -> StepStats | None:
        return self.typicals.get((step.process.id, step.process.epoch))

    def excess_of(self, step: StepStats) -> Excess | None:
        return step.excess_over(self.typical_for(step))

    def __repr__(self) -> str:
        return (
            f"<Steps: count={self.count}, kind={self.kind!r}, per_second={self.per_second:.4g}, "
            f"p50_ns={self.p50_ns}, p99_ns={self.p99_ns}>"
        )


def counted_steps(processes: Iterable[Process]) -> list[tuple[Process, Steps]]:
    """Of several kinds of step, only the last in STEP_KINDS counts."""
    found = [(process, process.steps) for process in processes if process.steps]
    kind = max((steps.kind for _, steps in found), key=STEP_KINDS.index, default=None)
    return [(process, steps) for process, steps in found if steps.kind == kind]


def rank_count(processes: Iterable[Process]) -> int:
    return len({each.rank for each in processes} - {None})


def step_summary(processes: Iterable[Process]) -> StepSummary | None:
    """Sums the steps of all processes."""
    if not (found := counted_steps(processes)):
        return None
    totals = Totals.combined([steps.totals for _, steps in found])
    count = totals.whole.calls
    first_ns = min(steps.start_ns + process.wall_offset_ns for process, steps in found)
    last_ns = max(steps.end_ns + process.wall_offset_ns for process, steps in found)
    sums = summed_by_op(item for _, steps in found for item in steps.ops.items())
    with_ops = max(count - sum(steps.steps_without_ops for _, steps in found), 1)
    kept = (StepStats(process, step) for process, steps in found for step in steps.slowest)
    return StepSummary(
        kind=found[0][1].kind,
        totals=totals,
        per_second=count * 1e9 / max(last_ns - first_ns, 1),
        per_step=ShortDict(
            (op, OpSum(each.calls / with_ops, each.self_ns / with_ops)) for op, each in sums.items()
        ),
        slowest=tuple(sorted(kept, key=lambda each: -each.step.duration_ns)[:SLOWEST_KEPT]),
        typicals={
            (process.id, process.epoch): StepStats(process, steps.typical)
            for process, steps in found
            if steps.typical
        },
        split_ns=_split([steps.parts_ns for _, steps in found], totals.whole.total_ns, count),
        prefill=_combined([steps.prefill for _, steps in found]),
        decode=_combined([steps.decode for _, steps in found]),
        ranks=rank_count(process for process, _ in found),
        between_share=_between_share(found),
    )


def without_startup(whole: StepSummary, steady: StepSummary | None) -> StepSummary:
    """Returns the steps of the steady state, or all if it has none."""
    if steady is None or steady.kind != whole.kind:
        return whole
    per_step = ShortDict(steady.per_step)
    # The steady state can begin in mid-step, and then lacks a few of that step's calls.
    for op, sums in steady.per_step.items():
        usual = whole.per_step.get(op, sums).calls
        if usual % 1 == 0 and 0 < (usual - sums.calls) * steady.count <= usual * 1.001:
            per_step[op] = OpSum(usual, sums.self_ns * usual / sums.calls)
    return replace(steady, per_step=per_step)


def _between_share(found: Sequence[tuple[Process, Steps]]) -> float | None:
    for process, steps in found:
        # Threads that loaded the model had ended before the first step.
        times = process.thread_times
        ended = {thread for thread, time in times.items() if time.end_ns <= steps.start_ns}
        has_threads = len({key.thread for key in process.ops} - ended) > 1
        if steps.are_marked or (steps.kind == "model" and has_threads):
            return None
    span_ns = sum(steps.end_ns - steps.start_ns for _, steps in found)
    in_steps_ns = sum(steps.totals.whole.total_ns for _, steps in found)
    return max(span_ns - in_steps_ns, 0) / max(span_ns, 1)


def _split(sums: Sequence[PartTimes | None], total_ns: int, count: int) -> Split:
    """Divides the sums by the number of steps. If any was not measured, no part is known."""
    measured = [each for each in sums if each is not None]
    if len(measured) < len(sums):
        return dict.fromkeys(STEP_PARTS)
    parts_ns = {part: sum(each.get(part, 0) for each in measured) for part in STEP_PARTS}
    split = {part: ns / count if ns else None for part, ns in parts_ns.items()}
    return split | {"other": max(total_ns - sum(parts_ns.values()), 0) / count}


def _combined(parts: Sequence[Totals | None]) -> Totals | None:
    known = [each for each in parts if each]
    return Totals.combined(known) if known else None

"""Reads the sums over a process's steps, and the steps that it has kept."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opprof.instrument import layout
from opprof.model.arrays import only_used
from opprof.model.gpu import Gpu
from opprof.model.histogram import Histogram
from opprof.model.steps import LONG_STEP_NS, STEP_KINDS, STEP_PARTS, KeptStep, PartTimes, Steps
from opprof.model.timeline import Label, Missing, Timeline
from opprof.model.totals import MAX_FIGURE, MAX_TIME_NS, Timing, Totals
from opprof.sampler.segment.events import Batch, as_timeline_events, end_ns
from opprof.sampler.segment.mapping import Segment, order_reads
from opprof.sampler.segment.totals import RowReader

_SEQLOCK_ATTEMPTS = 20
_GPU_DELAY_NS = 300_000_000  # by when a step's work has arrived
_KINDS = dict(enumerate(STEP_KINDS, start=layout.StepSource.MODEL))


class StepReader:
    def __init__(
        self,
        segment: Segment,
        rows: RowReader,
        labels: Callable[[], Sequence[Label]],
        gpu_work: Callable[[int, int], Gpu | None],
    ) -> None:
        self._segment = segment
        self._part = segment.part("steps")
        self._rows = rows
        self._labels = labels
        self._gpu_work = gpu_work
        self._kept: dict[int, tuple[int, KeptStep]] = {}  # by slot, with its sequence
        self._gpu: dict[tuple[int, int], Gpu | None] = {}  # by a step's start and duration
        self._epoch = segment.header("epoch")
        self._source = 0
        self._sums: Any = None

    def poll(self) -> None:
        """Copies the sums. Those of a writer that never rests may be off by a step."""
        if self._segment.header("epoch") != self._epoch:
            return
        for _ in range(_SEQLOCK_ATTEMPTS):
            sequence = int(self._part["sequence"])
            order_reads()
            self._source, self._sums = int(self._part["source"]), self._part["sums"].copy()
            order_reads()
            if sequence % 2 == 0 and sequence == self._part["sequence"]:
                break

    def time_in_long_steps_ns(self) -> int:
        durations_ns: list[int] = self._part["kept"]["duration_ns"][: layout.SLOWEST_STEPS].tolist()
        return sum(each for each in durations_ns if each >= LONG_STEP_NS)

    def collect_gpu_work(self, now_ns: int, *, is_final: bool) -> None:
        """Copies the GPU events of the kept steps, before newer events push them out."""
        kept = self._part["kept"][["start_ns", "duration_ns"]].tolist()
        self._gpu = {
            span: self._gpu[span] if span in self._gpu else self._gpu_work(span[0], sum(span))
            for span in kept
            if span[1] and (is_final or sum(span) + _GPU_DELAY_NS < now_ns)
        }

    def steps(self, *, with_events: bool) -> Steps | None:
        if (kind := _KINDS.get(self._source)) is None:
            return None
        sums = self._sums
        others, decode = _totals(sums["others"]), _totals(sums["decode"])
        if not (both := [each for each in (others, decode) if each]):
            return None
        *slowest, typical = (
            self._read(slot, with_events=with_events) for slot in range(layout.SLOWEST_STEPS + 1)
        )
        thread = int(sums["thread"])
        return Steps(
            kind,
            Totals.combined(both),
            min(int(sums["first_start_ns"]), MAX_TIME_NS),
            min(int(sums["last_end_ns"]), MAX_TIME_NS),
            self._rows.sums_in_steps(int(sums["first_step_index"]), int(sums["step_index"])),
            tuple(sorted(filter(None, slowest), key=lambda step: -step.duration_ns)),
            typical,
            parts_ns=_parts(sums["part_ns"]),
            thread=thread if thread < len(self._segment.threads()) else None,
            prefill=others if sums["is_generating"] else None,
            decode=decode if sums["is_generating"] else None,
            steps_without_ops=int(sums["steps_without_ops"]),
        )

    def _read(self, slot: int, *, with_events: bool) -> KeptStep | None:
        record = self._part["kept"][slot]
        for _ in range(_SEQLOCK_ATTEMPTS):
            sequence = int(record["sequence"])
            if slot in self._kept and self._kept[slot][0] == sequence:
                step: KeptStep | None = self._kept[slot][1]
                break
            order_reads()
            step = self._copy(slot, record.copy(), with_events=with_events)
            order_reads()
            if sequence % 2 == 0 and sequence == record["sequence"]:
                if step and with_events:
                    self._kept[slot] = sequence, step
                break
        else:
            return None
        if step is None:
            return None
        if not with_events:
            return replace(step, timeline=Timeline())
        return replace(step, gpu=self._gpu.get((step.start_ns, step.duration_ns)))

    def _copy(self, slot: int, record: np.void, *, with_events: bool) -> KeptStep | None:
        _, number, thread, start_ns, duration_ns, count, is_cut, _ = record.tolist()
        is_valid = thread < len(self._segment.threads()) and start_ns + duration_ns < MAX_TIME_NS
        if not number or not is_valid:
            return None
        step = KeptStep(number, thread, start_ns, duration_ns, parts_ns=_parts(record["part_ns"]))
        if not with_events:
            return step
        raw = self._part["events"][slot][:count].view(np.uint8).copy().view(np.dtype(layout.Event))
        labels = self._labels()
        events = as_timeline_events([Batch(thread, raw, follows_a_loss=False)], len(labels))
        lost_until_ns = end_ns(raw[0]) if len(raw) else step.end_ns
        missing = (Missing(start_ns, lost_until_ns, "lost", thread),) if is_cut else ()
        timeline = Timeline(only_used(labels, events, "label"), events, missing)
        return replace(step, timeline=timeline)


def _totals(times: np.void) -> Totals | None:
    whole = times["whole"].tolist()
    if not whole[0] or max(whole) >= MAX_FIGURE:
        return None
    counts = times["histogram"].clip(max=MAX_FIGURE).astype(np.int64)
    return Totals(Timing(*whole), histogram=Histogram.of(counts))


def _parts(parts_ns: Sequence[int]) -> PartTimes:
    times_ns = zip(STEP_PARTS, map(int, parts_ns), strict=False)
    return {part: ns for part, ns in times_ns if 0 < ns < MAX_FIGURE}

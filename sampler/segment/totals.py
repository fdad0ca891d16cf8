"""Keeps the latest totals of a segment, and builds the model's objects for rows that changed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from opprof.instrument import layout
from opprof.model.histogram import Histogram
from opprof.model.keys import OpKey, OpName, RangeKey
from opprof.model.steps import OpSum, summed_by_op
from opprof.model.totals import PHASES, Timing, Totals, combined_by_key
from opprof.sampler.segment.mapping import Segment
from opprof.sampler.segment.row_copies import OP_ROWS, RowCopies, histogram_of

PHASE_INDEXES = {phase: layout.Phase[phase.upper()] for phase in PHASES}


class RowReader:
    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._epoch = segment.header("epoch")
        self._copies = RowCopies(segment, OP_ROWS)
        self._built: dict[int, Totals] = {}
        self._changed: set[int] = set()  # since they were built
        self.keys: list[OpKey | RangeKey | None] = []  # None for a row that is corrupt

    def poll(self, *, writer_is_dead: bool = False) -> None:
        rows = self._segment.rows()
        self._changed.update(self._copies.update(rows, writer_is_dead=writer_is_dead))
        self._add_keys()

    def sums(self) -> NDArray[np.int64]:
        """Returns the calls, total and self time of each row so far."""
        rows = self._copies.summaries
        whole, self_ns = rows["whole"], rows["phases"]["total_ns"].sum(axis=1)
        sums = np.stack([whole["calls"], whole["total_ns"], self_ns], axis=1).view(np.int64)
        sums[rows["epoch"] != self._epoch] = 0
        return sums

    def live_calls(self) -> int:
        """Returns the calls so far, straight from the segment and with no need for a poll."""
        rows = self._segment.rows()
        return int(rows["whole"]["calls"][rows["epoch"] == self._epoch].sum())

    def totals(self) -> tuple[dict[OpKey, Totals], dict[RangeKey, Totals]]:
        self._rebuild_changed_rows()
        # Two byte strings can decode to the same text, so a key may come twice.
        rows = [(self.keys[row], totals) for row, totals in self._built.items()]
        ops = combined_by_key((key, each) for key, each in rows if isinstance(key, OpKey))
        ranges = combined_by_key((key, each) for key, each in rows if isinstance(key, RangeKey))
        return ops, ranges

    def sums_in_steps(self, first_step_index: int, present_step_index: int) -> dict[OpName, OpSum]:
        rows = self._copies.summaries
        counted = (rows["epoch"] == self._epoch) & (
            rows["in_steps"]["newest_step_index"] >= first_step_index
        )
        parts = []
        for row in np.flatnonzero(counted).tolist():
            *sums, newest_calls, newest_ns, step_index = rows["in_steps"][row].tolist()
            has_ended = step_index < present_step_index
            part = OpSum(*sums).plus(OpSum(newest_calls, newest_ns), has_ended)
            if isinstance(key := self.keys[row], OpKey) and part.calls:
                parts.append((key.op, part))
        return summed_by_op(parts)

    def _add_keys(self) -> None:
        names, thread_count = self._segment.names(), len(self._segment.threads())
        new_rows = self._copies.summaries[["thread", "name", "range"]][len(self.keys) :]
        for thread, name, label in new_rows.tolist():
            if thread >= thread_count or max(name, label) >= len(names):
                self.keys.append(None)
            elif names[name].is_range:
                self.keys.append(RangeKey(names[name].text, thread))
            else:
                op = OpName(names[name].text, names[name].framework)
                within = None if label == layout.NO_RANGE else names[label].text
                self.keys.append(OpKey(op, thread, within))

    def _rebuild_changed_rows(self) -> None:
        rows = self._copies.summaries
        in_use = np.flatnonzero((rows["epoch"] == self._epoch) & (rows["whole"]["calls"] > 0))
        changed = [row for row in in_use.tolist() if row in self._changed]
        self._changed.clear()
        wholes, phases = rows["whole"][changed].tolist(), rows["phases"][changed].tolist()
        histograms = (histogram_of(self._copies.buckets[row]) for row in changed)
        built = map(totals_of_row, wholes, phases, histograms, rows["flops"][changed].tolist())
        self._built.update(zip(changed, built, strict=True))


def totals_of_row(
    whole: Sequence[int],
    phases: Sequence[Sequence[int]],
    histogram: Histogram,
    flops: Sequence[int],
) -> Totals:
    seen = {phase: Timing(*phases[at]) for phase, at in PHASE_INDEXES.items() if phases[at][0]}
    upper, lower = flops
    return Totals(Timing(*whole), seen, histogram, flops=(upper << layout.LOWER_FLOPS_BITS) + lower)

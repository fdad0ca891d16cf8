"""Keeps the latest totals of a segment, and builds the model's objects for rows that changed."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from opprof.instrument import layout
from opprof.model.histogram import Histogram
from opprof.model.process import OpKey, OpName, RangeKey
from opprof.model.steps import OpSum, summed_by_op
from opprof.model.totals import PHASES, Timing, Totals
from opprof.sampler.segment import ROW_SUMMARY, Segment

_PHASE_INDEXES = {phase: layout.Phase[phase.upper()] for phase in PHASES}
_OF_STEPS = (layout.MODEL_STEPS, layout.MARKED_STEPS)


class RowReader:
    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._epoch = segment.header("epoch")
        self._summaries: NDArray[np.void] = np.zeros(0, ROW_SUMMARY)
        self._built: dict[int, tuple[int, Totals]] = {}  # with the sequence it was built at
        self.keys: list[OpKey | RangeKey | None] = []  # None for a row that makes no sense

    def poll(self, *, writer_is_dead: bool = False) -> None:
        summaries, settled = self._segment.row_summaries()
        if len(summaries) < len(self._summaries):
            return
        # A writer that was killed in mid-update leaves its row unsettled for good. It is then
        # right but for that one call, which never returned to the program.
        if not writer_is_dead:
            for row in np.flatnonzero(~settled):
                known = row < len(self._summaries)
                summaries["epoch"][row] = 0
                if known:
                    summaries[row] = self._summaries[row]
        self._summaries = summaries
        self._add_keys()

    def sums(self) -> NDArray[np.int64]:
        """Calls, total and self time of each row so far."""
        rows = self._summaries
        whole, self_ns = rows["whole"], rows["phases"]["total_ns"].sum(axis=1)
        sums = np.stack([whole["calls"], whole["total_ns"], self_ns], axis=1).view(np.int64)
        sums[rows["epoch"] != self._epoch] = 0
        return sums

    def totals(self) -> tuple[dict[OpKey, Totals], dict[RangeKey, Totals]]:
        self._rebuild_changed_rows()
        ops: dict[OpKey, Totals] = {}
        ranges: dict[RangeKey, Totals] = {}
        for row, (_, totals) in self._built.items():
            # Two byte strings can decode to the same text, so a key may come twice.
            key = self.keys[row]
            if isinstance(key, OpKey):
                ops[key] = Totals.combined([ops[key], totals]) if key in ops else totals
            elif key is not None:
                ranges[key] = Totals.combined([ranges[key], totals]) if key in ranges else totals
        return ops, ranges

    def step_totals(self, name: int) -> Totals | None:
        """As of the last call of `totals`."""
        rows = np.flatnonzero(self._summaries["name"] == name).tolist()
        parts = [self._built[row][1] for row in rows if row in self._built]
        return Totals.combined(parts) if parts else None

    def sums_in_steps(self, first_stretch: int, present_stretch: int) -> dict[OpName, OpSum]:
        rows = self._summaries
        counted = (rows["epoch"] == self._epoch) & (
            rows["in_steps"]["newest_stretch"] >= first_stretch
        )
        parts = []
        for row in np.flatnonzero(counted).tolist():
            *sums, newest_calls, newest_ns, stretch = rows["in_steps"][row].tolist()
            has_ended = stretch < present_stretch
            part = OpSum(*sums).plus(OpSum(newest_calls, newest_ns), has_ended)
            if isinstance(key := self.keys[row], OpKey) and part.calls:
                parts.append((key.op, part))
        return summed_by_op(parts)

    def _add_keys(self) -> None:
        names, thread_count = self._segment.names(), len(self._segment.threads())
        new_rows = self._summaries[["thread", "name", "range"]][len(self.keys) :]
        for thread, name, label in new_rows.tolist():
            if thread >= thread_count or max(name, label) >= len(names) or name in _OF_STEPS:
                self.keys.append(None)
            elif names[name].is_range:
                self.keys.append(RangeKey(names[name].text, thread))
            else:
                op = OpName(names[name].text, names[name].framework)
                within = None if label == layout.NO_RANGE else names[label].text
                self.keys.append(OpKey(op, thread, within))

    def _rebuild_changed_rows(self) -> None:
        rows = self._summaries
        sequences = rows["sequence"].tolist()
        in_use = np.flatnonzero((rows["epoch"] == self._epoch) & (rows["whole"]["calls"] > 0))
        changed = [
            row
            for row in in_use.tolist()
            if row not in self._built or self._built[row][0] != sequences[row]
        ]
        histograms = self._segment.histograms(np.array(changed, np.intp))
        wholes, phases = rows["whole"][changed].tolist(), rows["phases"][changed].tolist()
        for row, whole, by_index, counts in zip(changed, wholes, phases, histograms, strict=True):
            seen = {
                phase: Timing(*by_index[index])
                for phase, index in _PHASE_INDEXES.items()
                if by_index[index][0]
            }
            self._built[row] = sequences[row], Totals(Timing(*whole), seen, Histogram.of(counts))

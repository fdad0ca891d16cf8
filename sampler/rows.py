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
        if not writer_is_dead:
            put_back_unsettled(summaries, settled, self._summaries)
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
        # Two byte strings can decode to the same text, so a key may come twice.
        rows = [(self.keys[row], totals) for row, (_, totals) in self._built.items()]
        ops = combined_by_key((key, each) for key, each in rows if isinstance(key, OpKey))
        ranges = combined_by_key((key, each) for key, each in rows if isinstance(key, RangeKey))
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
            self._built[row] = sequences[row], totals_of_row(whole, by_index, counts)


def put_back_unsettled(
    summaries: NDArray[np.void], settled: NDArray[np.bool_], earlier: NDArray[np.void]
) -> None:
    """Rows in mid-update go back to their earlier reading, or count as unused.

    Not for a dead writer: a row that it left so is right but for one call, which never returned.
    """
    summaries["epoch"][~settled] = 0
    busy = np.flatnonzero(~settled[: len(earlier)])
    summaries[busy] = earlier[busy]


def totals_of_row(
    whole: Sequence[int], phases: Sequence[Sequence[int]], counts: NDArray[np.int64]
) -> Totals:
    seen = {phase: Timing(*phases[at]) for phase, at in _PHASE_INDEXES.items() if phases[at][0]}
    return Totals(Timing(*whole), seen, Histogram.of(counts))

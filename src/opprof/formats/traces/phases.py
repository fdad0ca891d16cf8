"""Divides the Self of a trace's ops among phases, so that each moment is in one phase of one op."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.spans.nesting import NONE, Nesting, nesting_order
from opprof.model.arrays import groups, joined
from opprof.model.timeline import EVENT, Label
from opprof.model.totals import PHASES, Phase, Timing


def innermost_parts(
    columns: Sequence[NDArray[np.void]], is_wanted: NDArray[np.bool_]
) -> NDArray[np.void]:
    """Returns the parts of the spans with wanted labels in which no other span lies.

    Of two spans with the same times, the one from the later column is the inner one.
    """
    spans = joined(columns, EVENT)
    spans = spans[nesting_order(spans["start_ns"], spans["start_ns"] + spans["duration_ns"])]
    starts_ns, ends_ns = spans["start_ns"], spans["start_ns"] + spans["duration_ns"]
    edges_ns = np.unique(np.concatenate([starts_ns, ends_ns]))
    owners = Nesting(starts_ns, ends_ns).innermost(edges_ns[:-1], edges_ns[1:])
    kept = np.flatnonzero((owners != NONE) & is_wanted[spans["label"][owners]])
    parts: NDArray[np.void] = spans[owners[kept]]
    parts["start_ns"], parts["duration_ns"] = edges_ns[kept], np.diff(edges_ns)[kept]
    # A phase that was too short for the clock has still been seen.
    instants = spans[(starts_ns == ends_ns) & is_wanted[spans["label"]]]
    return np.insert(parts, parts["start_ns"].searchsorted(instants["start_ns"]), instants)


class PhaseSums:
    """Each op's time in each phase. The rest of its Self is `other`."""

    def __init__(
        self,
        phases: NDArray[np.void],
        op_of_phase: NDArray[np.int32],
        labels: Sequence[Label],
        self_ns: NDArray[np.int64],
    ) -> None:
        self._other_ns = self_ns.copy() if len(phases) else self_ns
        self._sums: dict[Phase, tuple[NDArray[np.int32], NDArray[np.int64]]] = {}
        number_of: dict[str, int] = {name: number for number, name in enumerate(PHASES[:-1])}
        numbers = np.array([number_of.get(each.name, NONE) for each in labels])[phases["label"]]
        for (number,), members in groups([numbers]):
            if number != NONE:
                ops, places = np.unique(op_of_phase[members], return_inverse=True)
                sums_ns = np.zeros(len(ops), np.int64)
                np.add.at(sums_ns, places, phases["duration_ns"][members])
                sums_ns = np.minimum(sums_ns, self._other_ns[ops])
                self._other_ns[ops] -= sums_ns
                self._sums[PHASES[number]] = ops, sums_ns

    def of(self, ops: NDArray[np.intp]) -> dict[Phase, Timing]:
        timings = {}
        for phase, (with_phase, sums_ns) in self._sums.items():
            places = with_phase.searchsorted(ops)
            if (has_phase := places < with_phase.searchsorted(ops, "right")).any():
                timings[phase] = Timing.of(sums_ns[places[has_phase]])
        other_ns = self._other_ns[ops]
        if other_ns.any() or "compute" not in timings:
            timings["other"] = Timing.of(other_ns)
        return timings

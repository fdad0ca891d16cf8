"""Moves spans whose starts were rounded, so that they nest again. Their durations are exact.

Rounding keeps the order of the starts, but lets a span reach out of the one around it or into the
next. A phase would then lose time, and an inner op would get a row.
"""

from __future__ import annotations

from array import array

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.spans.nesting import NONE, depths
from opprof.model.arrays import groups, rows

_Times = NDArray[np.int64]


def settled_starts_ns(
    starts_ns: _Times,
    durations_ns: _Times,
    errors_ns: _Times,
    is_op: NDArray[np.bool_],
    is_phase: NDArray[np.bool_],
) -> _Times:
    """Takes one thread's spans by their starts, with the most by which each may be off another."""
    parents = _parents(starts_ns, starts_ns + durations_ns, errors_ns, is_op, is_phase)
    settled_ns = starts_ns.copy()
    for (depth,), level in groups([depths(parents)]):
        own_ns, around = durations_ns[level], parents[level]
        moved_ns = starts_ns[level]
        if depth:
            first_ns, last_ns = settled_ns[around], settled_ns[around] + durations_ns[around]
            moved_ns = np.maximum(moved_ns + first_ns - starts_ns[around], first_ns)
            # They are pushed apart forward, and then back from the end of the outer span.
            moved_ns = _one_after_another(np.minimum(moved_ns, last_ns - own_ns), own_ns, around)
            ends_ns = np.minimum(moved_ns + own_ns, last_ns)
            ends_ns = -_one_after_another(-ends_ns[::-1], own_ns[::-1], around[::-1])[::-1]
            settled_ns[level] = np.maximum(ends_ns - own_ns, first_ns)
        else:
            settled_ns[level] = _one_after_another(moved_ns, own_ns, around)
    return settled_ns


def _one_after_another(
    starts_ns: _Times, durations_ns: _Times, parents: NDArray[np.int32]
) -> _Times:
    """Delays each span until the one before it with the same parent has ended."""
    starts_ns = starts_ns.copy()
    are_siblings = parents[1:] == parents[:-1]
    for place in np.flatnonzero(are_siblings & (np.diff(starts_ns) < durations_ns[:-1])).tolist():
        while place < len(are_siblings) and are_siblings[place]:
            end_ns = starts_ns[place] + durations_ns[place]
            place += 1
            if starts_ns[place] >= end_ns:
                break
            starts_ns[place] = end_ns
    return starts_ns


def _parents(
    starts_ns: _Times,
    ends_ns: _Times,
    errors_ns: _Times,
    is_op: NDArray[np.bool_],
    is_phase: NDArray[np.bool_],
) -> NDArray[np.int32]:
    parents = array("i")
    open_spans: list[tuple[int, int, bool]] = []
    columns = (starts_ns, ends_ns, errors_ns, is_op, is_phase)
    for place, (start_ns, end_ns, error_ns, op, phase) in enumerate(rows(*columns)):
        while open_spans:
            _, outer_end_ns, is_outer_op = open_spans[-1]
            # A phase is nearly always in an op. Any other span may as well be the next one.
            is_inner = (phase and is_outer_op) or start_ns < outer_end_ns - error_ns
            if is_inner and end_ns <= outer_end_ns + error_ns:
                break
            open_spans.pop()
        parents.append(open_spans[-1][0] if open_spans else NONE)
        open_spans.append((place, end_ns, op))
    return np.array(parents, np.int32)

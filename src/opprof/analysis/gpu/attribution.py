"""Attributes GPU work to the op and range that launched it.

A GPU record names only the call that launched it, by a correlation id. That call has a thread and a
time, which lead to the innermost op with a row, and the innermost range, that wholly contain it.
`attribute` does a whole trace. A live recording uses `find_launches` and `origins_of` at each poll.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.spans.nesting import NONE, Nesting, nesting_order
from opprof.model.arrays import groups, indexes_in
from opprof.model.gpu import UNKNOWN, Collective, Gpu, Origin, Work, collective_bytes_of, totals_of
from opprof.model.keys import OpKey, OpName
from opprof.model.timeline import SpanKind, Timeline

LAUNCH = np.dtype(
    [
        ("start_ns", np.int64),
        ("duration_ns", np.int64),
        ("correlation", np.int64),
        ("thread", np.uint16),  # an index into Process.threads
    ]
)


def attribute(
    events: NDArray[np.void],
    works: tuple[Work, ...],
    correlations: NDArray[np.int64],
    launches: NDArray[np.void],
    timeline: Timeline,
    collectives: Sequence[tuple[Collective, NDArray[np.intp]]] = (),
) -> Gpu:
    """Fills in the `origin` and `launch_ns` of GPU events, and sums them up.

    Each event has one of `correlations`, or UNKNOWN. Many may share a launch, as the nodes of a
    graph do. Nothing need be in order. Each collective comes with the events that carry it out.
    """
    launch_of = find_launches(correlations, launches)
    events["launch_ns"], events["origin"] = UNKNOWN, 0
    seen = np.flatnonzero(launch_of != NONE)
    used = launches[launch_of[seen]]
    del launch_of
    events["launch_ns"][seen] = used["start_ns"]
    events["origin"][seen], origins = origins_of(used, timeline)
    numbers = {origin: index for index, origin in enumerate(origins)}
    for collective, kernels in collectives:
        for (index,), members in groups([events["origin"][kernels]]):
            origin = origins[index]._replace(collective=collective)
            events["origin"][kernels[members]] = numbers.setdefault(origin, len(numbers))
    origins = tuple(numbers)
    sizes = collective_bytes_of(events, origins)
    return Gpu(totals_of(events, works, origins), works, origins, events, collective_bytes=sizes)


def origins_of(
    launches: NDArray[np.void], timeline: Timeline
) -> tuple[NDArray[np.uint32], tuple[Origin, ...]]:
    """Returns each launch's origin index, and the origins, using the timeline's spans."""
    indexes, origins = np.zeros(len(launches), np.uint32), {Origin(): 0}
    for (thread,), members in groups([launches["thread"]]):
        starts_ns = launches["start_ns"][members]
        ends_ns = starts_ns + launches["duration_ns"][members]
        for labels, same_origin in groups(_enclosing_labels(timeline, thread, starts_ns, ends_ns)):
            origin = _origin(timeline, thread, *labels)
            indexes[members[same_origin]] = origins.setdefault(origin, len(origins))
    return indexes, tuple(origins)


class Spans:
    """The spans of one kind on one thread of a timeline, in nesting order."""

    def __init__(self, timeline: Timeline, thread: int, kind: SpanKind) -> None:
        events = timeline.events
        is_of_kind = np.array([label.kind == kind for label in timeline.labels], np.bool_)
        chosen = np.flatnonzero(events["thread"] == thread)
        chosen = chosen[is_of_kind[events["label"][chosen]]]
        # Of two spans with the same times, only the depth tells which is the inner one.
        chosen = chosen[np.argsort(events["depth"][chosen], kind="stable")]
        starts_ns = events["start_ns"][chosen]
        chosen = chosen[nesting_order(starts_ns, starts_ns + events["duration_ns"][chosen])]
        self.labels = events["label"][chosen].astype(np.int32)
        self.starts_ns = events["start_ns"][chosen]
        self.ends_ns = self.starts_ns + events["duration_ns"][chosen]
        self.nesting = Nesting(self.starts_ns, self.ends_ns)

    def labels_of(self, found: NDArray[np.int32]) -> NDArray[np.int32]:
        """Returns the labels of these spans, and NONE for NONE."""
        labels: NDArray[np.int32] = np.append(self.labels, np.int32(NONE))[found]
        return labels

    def labels_around(
        self, starts_ns: NDArray[np.int64], ends_ns: NDArray[np.int64]
    ) -> NDArray[np.int32]:
        return self.labels_of(self.nesting.innermost(starts_ns, ends_ns))


def ranges_of_ops(
    ranges: Spans, starts_ns: NDArray[np.int64], ends_ns: NDArray[np.int64]
) -> NDArray[np.int32]:
    """Returns the label of each op's range, which is the innermost one at the op's start."""
    return ranges.labels_around(starts_ns, np.minimum(starts_ns + 1, ends_ns))


def find_launches(correlations: NDArray[np.int64], launches: NDArray[np.void]) -> NDArray[np.intp]:
    """Returns the index of each correlation id's launch, or NONE."""
    # A runtime call can share its id with the driver call inside it. The outer call is used.
    order = launches["start_ns"].argsort(kind="stable")
    places = indexes_in(launches["correlation"][order], correlations)
    return np.where(correlations == UNKNOWN, NONE, np.append(order, NONE)[places])


def _enclosing_labels(
    timeline: Timeline, thread: int, starts_ns: NDArray[np.int64], ends_ns: NDArray[np.int64]
) -> list[NDArray[np.int32]]:
    """Returns the labels of each launch's op, of that op's range, and of its own range."""
    ops, ranges = Spans(timeline, thread, "op"), Spans(timeline, thread, "range")
    found = ops.nesting.innermost(starts_ns, ends_ns)
    op_ranges = np.full(len(found), NONE, np.int32)
    in_ops = found[found != NONE]
    op_ranges[found != NONE] = ranges_of_ops(ranges, ops.starts_ns[in_ops], ops.ends_ns[in_ops])
    return [ops.labels_of(found), op_ranges, ranges.labels_around(starts_ns, ends_ns)]


def _origin(timeline: Timeline, thread: int, op: int, op_range: int, own_range: int) -> Origin:
    def name(label: int) -> str | None:
        return None if label == NONE else timeline.labels[label].name

    if op == NONE:
        return Origin(thread, None, name(own_range))
    label = timeline.labels[op]
    key = OpKey(OpName(label.name, label.framework), thread, name(op_range))
    return Origin(thread, key, name(own_range))

"""Finds the op and range around each call into CUDA, and keeps that until its work arrives.

Calls, their work and the ops around them all arrive separately, late and in any order.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opprof.analysis.gpu.attribution import LAUNCH, find_launches, origins_of
from opprof.analysis.gpu.call_kinds import CallKind
from opprof.instrument import layout
from opprof.model.gpu import DEVICE_WAIT, GRAPH_REPLAY, Origin
from opprof.model.timeline import EVENT, Label, Timeline
from opprof.sampler.gpu.call_rows import CallRows
from opprof.sampler.segment.events import Batch, as_timeline_events, end_ns, label_of_name

_MAX_SPANS = 1_000_000
_MAX_LAUNCHES, _MAX_PAGES = 1_000_000, 2000
_MAX_ORIGINS = 50_000
_FOREVER_NS = 2**62
_ROWS_OF_CALLS = ((GRAPH_REPLAY, CallKind.GRAPH_LAUNCH), (DEVICE_WAIT, CallKind.SYNCHRONISATION))

PLACED_LAUNCH = np.dtype([*LAUNCH.descr, ("origin", np.uint32), ("kind", np.uint8)])


class _Page(NamedTuple):
    first: int  # the range of its correlation ids, by which it is sorted
    last: int
    launches: NDArray[np.void]


class Launches:
    def __init__(self) -> None:
        self.origins = {Origin(): 0}
        self.rows = CallRows(self.index_of)
        self.without_spans = 0  # launches at times whose op events are lost
        self._spans: deque[tuple[int, Batch]] = deque()  # each with the end of its last span
        self._span_count = 0
        self._known_from_ns: dict[int, int] = {}
        self._open_spans: NDArray[np.void] = np.zeros(0, EVENT)
        self._watermark_ns = 0
        self._waiting: list[NDArray[np.void]] = []
        self._pages: deque[_Page] = deque()
        self._launch_count = 0

    def add_spans(self, batches: Sequence[Batch]) -> None:
        for thread, events, follows_a_loss in batches:
            if follows_a_loss:
                self._known_from_ns[thread] = end_ns(events[0])
            spans = events[events["span"] <= layout.Span.RANGE]
            if len(ops := np.flatnonzero(spans["span"] == layout.Span.OP)):
                self.rows.notice_op(thread, end_ns(spans[ops[0]]))
            if len(spans):
                self._spans.append((end_ns(spans[-1]), Batch(thread, spans, False)))
                self._span_count += len(spans)
        while self._span_count > _MAX_SPANS or len(self._spans) > _MAX_PAGES * 10:
            until_ns, (thread, spans, _) = self._spans.popleft()
            self._span_count -= len(spans)
            self._known_from_ns[thread] = max(until_ns, self._known_from_ns.get(thread, 0))

    def set_watermark(self, watermark_ns: int, open_spans: NDArray[np.void]) -> None:
        """Sets the watermark and the spans then open. Add all spans that had ended first."""
        self._watermark_ns = watermark_ns
        self._open_spans = spans = np.zeros(len(open_spans), EVENT)
        spans["start_ns"], spans["thread"] = open_spans["start_ns"], open_spans["lane"]
        spans["label"] = label_of_name(open_spans["name"].astype(np.uint32))
        spans["depth"] = open_spans["bytes"]

    def add(self, launches: NDArray[np.void], kinds: ArrayLike = CallKind.OTHER) -> None:
        page = np.zeros(len(launches), PLACED_LAUNCH)
        page[list(LAUNCH.names or ())] = launches
        page["kind"] = kinds
        self._waiting.append(page)

    def place(self, labels: tuple[Label, ...], *, is_final: bool) -> None:
        """Assigns an origin to each launch that ended before the watermark."""
        if not self._waiting:
            return
        launches = np.concatenate(self._waiting)
        until_ns = _FOREVER_NS if is_final else self._watermark_ns
        is_due = launches["start_ns"] + launches["duration_ns"] <= until_ns
        self._waiting = [] if is_due.all() else [launches[~is_due][-_MAX_LAUNCHES:]]
        if is_due.any():
            self._keep(self._placed(launches[is_due], labels, until_ns))

    def find(self, correlations: NDArray[np.int64]) -> tuple[NDArray[np.bool_], NDArray[np.void]]:
        """Returns which correlation ids have a launch, and those launches."""
        is_found = np.zeros(len(correlations), np.bool_)
        found = np.zeros(len(correlations), PLACED_LAUNCH)
        order = correlations.argsort()
        # Work without a launch is looked up at every poll, so most pages must be skipped cheaply.
        firsts = correlations[order].searchsorted([page.first for page in self._pages], "left")
        ends = correlations[order].searchsorted([page.last for page in self._pages], "right")
        pages = list(self._pages)
        for index in np.flatnonzero(firsts < ends)[::-1].tolist():
            within = order[firsts[index] : ends[index]]
            if len(wanted := within[~is_found[within]]):
                launches = pages[index].launches
                places = find_launches(correlations[wanted], launches)
                hits = places >= 0
                found[wanted[hits]], is_found[wanted[hits]] = launches[places[hits]], True
        return is_found, found

    def count_blocking_copies(
        self, launches: NDArray[np.void], directions: NDArray[np.str_]
    ) -> None:
        """Counts copies outside every op as waits. Only a copy's own record has its direction."""
        kinds, is_to_host = launches["kind"], directions == "DtoH"
        blocks = (kinds == CallKind.COPY) & (is_to_host | (directions == "HtoD"))
        blocks |= (kinds == CallKind.ASYNC_COPY) & is_to_host
        if blocks.any():
            self.rows.count(DEVICE_WAIT, launches, blocks, tuple(self.origins))

    def index_of(self, origin: Origin) -> int:
        """Returns an origin's index, adding it if it is new. A full table gives the unknown one."""
        if origin not in self.origins and len(self.origins) >= _MAX_ORIGINS:
            return 0
        return self.origins.setdefault(origin, len(self.origins))

    def _placed(
        self, launches: NDArray[np.void], labels: tuple[Label, ...], until_ns: int
    ) -> NDArray[np.void]:
        # The work of an op whose event is lost must not be attributed to the op around it.
        is_known = np.ones(len(launches), np.bool_)
        for thread, known_from_ns in self._known_from_ns.items():
            is_known &= (launches["thread"] != thread) | (launches["start_ns"] >= known_from_ns)
        self.without_spans += int((~is_known).sum())
        timeline = self._spans_since(int(launches["start_ns"].min()), labels, until_ns)
        for chosen, spans in ((is_known, timeline), (~is_known, Timeline())):
            indexes, origins = origins_of(launches[chosen], spans)
            launches["origin"][chosen] = np.array([*map(self.index_of, origins)], np.uint32)[
                indexes
            ]
        launches["kind"][~is_known] = CallKind.OTHER  # a lost op may have counted that time already
        for op, kind in _ROWS_OF_CALLS:
            if (is_chosen := launches["kind"] == kind).any():
                self.rows.count(op, launches, is_chosen, tuple(self.origins))
        return launches[np.lexsort((launches["start_ns"], launches["correlation"]))]

    def _spans_since(self, time_ns: int, labels: tuple[Label, ...], until_ns: int) -> Timeline:
        recent = [batch for ends_ns, batch in self._spans if ends_ns >= time_ns]
        ended = as_timeline_events(recent, len(labels))
        spans = self._open_spans[self._open_spans["label"] < len(labels)]
        if until_ns > self._watermark_ns and len(spans):
            since = [batch for ends_ns, batch in self._spans if ends_ns >= self._watermark_ns]
            starts_ns = as_timeline_events(since, len(labels))["start_ns"]
            spans = spans[~np.isin(spans["start_ns"], starts_ns)]
        spans["duration_ns"] = np.maximum(until_ns - spans["start_ns"], 0)
        return Timeline(labels, np.concatenate([ended, spans]))

    def _keep(self, page: NDArray[np.void]) -> None:
        first, last = page["correlation"][[0, -1]].tolist()
        self._pages.append(_Page(first, last, page))
        self._launch_count += len(page)
        while len(self._pages) > _MAX_PAGES or (
            self._launch_count - len(self._pages[0].launches) > _MAX_LAUNCHES
        ):
            self._launch_count -= len(self._pages.popleft().launches)

"""What each node of a CUDA graph was captured from, and the rows of the graphs' launches."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.spans.nesting import NONE, Nesting, nesting_order
from opprof.model.arrays import groups, joined
from opprof.model.gpu import GRAPH_REPLAY, OTHER_RANGES, Collective, Origin
from opprof.model.keys import OpKey, OpName
from opprof.model.process import Process
from opprof.model.timeline import EVENT, MAX_EVENTS, Label, Timeline
from opprof.model.totals import Phase, Timing, Totals
from opprof.sampler.gpu.collectives import Collectives
from opprof.sampler.gpu.ring import Kind
from opprof.sampler.segment.events import label_of_name

_MOST_NODES = 500_000
_MOST_ROWS = 3000
_IN_GRAPH = 2**32 - 1  # a node's id has its graph's id above these bits

_Value = TypeVar("_Value")


class Captured(NamedTuple):
    thread: int
    op: OpName | None
    collective: Collective | None
    bytes: int

    def replayed_from(self, launch: Origin) -> Origin:
        """The op is the one that was captured, and the thread and range are the replay's."""
        origin = launch._replace(collective=self.collective)
        if self.op is None:
            return origin
        thread = self.thread if launch.thread is None else launch.thread
        return origin._replace(op=OpKey(self.op, thread, launch.range), is_captured=True)


class GraphNodes:
    """A replay runs a copy of the captured graph, whose nodes have ids of their own."""

    def __init__(self) -> None:
        self._created: dict[int, Captured] = {}
        self._copies: dict[int, Captured | None] = {}
        self._originals: dict[int, int] = {}  # of whole graphs, by the ids' upper halves

    def add(
        self,
        records: NDArray[np.void],
        threads: NDArray[np.uint16],
        labels: Sequence[Label],
        collectives: Collectives,
    ) -> None:
        columns = ["kind", "node", "graph", "correlation", "start_ns", "device"]
        names = label_of_name(records["name"].astype(np.uint32)).tolist()
        for row, thread, name in zip(
            records[columns].tolist(), threads.tolist(), names, strict=True
        ):
            kind, node, graph, in_graph, time_ns, is_kernel = row
            if kind == Kind.GRAPH_COPY:
                self._originals[node] = graph << 32
            elif kind == Kind.NODE_COPY:
                self._copies[node] = self._made_as(graph << 32 | in_graph)
            else:
                is_op = name < len(labels) and labels[name].kind == "op"
                op = OpName(labels[name].name, labels[name].framework) if is_op else None
                sent = collectives.claim(thread, time_ns) if is_kernel else (None, 0)
                self._created[node] = Captured(thread, op, *sent)
        _forget_oldest(self._created)
        _forget_oldest(self._copies)
        _forget_oldest(self._originals)

    def find(self, node: int) -> Captured | None:
        """For a node that has run. CUPTI tells of the copy node by node, or for the whole graph."""
        if node in self._copies:
            return self._copies[node]
        original = self._originals.get(node & ~_IN_GRAPH)
        return None if original is None else self._made_as(original | node & _IN_GRAPH)

    def _made_as(self, node: int) -> Captured | None:
        return self._copies[node] if node in self._copies else self._created.get(node)


def _forget_oldest(table: dict[int, _Value]) -> None:
    for key in list(islice(table, max(len(table) - _MOST_NODES, 0))):
        del table[key]


class Replays:
    """A graph's launch that lies within no op is an op itself, which the program does not count."""

    def __init__(self) -> None:
        self._rows: dict[OpKey, Totals] = {}
        self.events: deque[NDArray[np.void]] = deque()
        self._kept = 0

    def count(
        self, launches: NDArray[np.void], origins: Sequence[Origin], number: Callable[[Origin], int]
    ) -> None:
        """Takes PLACED_LAUNCHes, and gives the row to those that are such launches."""
        of_graphs = np.flatnonzero(launches["is_of_graph"])
        for (index,), members in groups([launches["origin"][of_graphs]]):
            origin, own = origins[index], of_graphs[members]
            if origin.op is not None or origin.thread is None:
                continue
            key = OpKey(GRAPH_REPLAY, origin.thread, origin.range)
            if key not in self._rows and len(self._rows) >= _MOST_ROWS:
                key = key._replace(range=OTHER_RANGES)
            launches["origin"][own] = number(origin._replace(op=key))
            self._add(key, _outermost(launches[own]))

    def added_to(self, process: Process) -> Process:
        return replace(process, ops={**process.ops, **self._rows}) if self._rows else process

    def _add(self, key: OpKey, calls: NDArray[np.void]) -> None:
        launching = Timing.of(calls["duration_ns"])
        phases: dict[Phase, Timing] = {
            "compute": launching,
            "other": Timing(launching.calls, 0, 0, 0),
        }
        totals = Totals.of(calls["duration_ns"], phases)
        self._rows[key] = (
            Totals.combined([self._rows[key], totals]) if key in self._rows else totals
        )
        events = np.zeros(len(calls), EVENT)
        for column in ("start_ns", "duration_ns", "thread"):
            events[column] = calls[column]
        self.events.append(events)
        self._kept += len(events)
        while self._kept - len(self.events[0]) >= MAX_EVENTS:
            self._kept -= len(self.events.popleft())


def with_replays(timeline: Timeline, chunks: Sequence[NDArray[np.void]]) -> Timeline:
    if not chunks:
        return timeline
    events = joined(chunks, EVENT)
    events["label"] = len(timeline.labels)
    labels = (*timeline.labels, Label(GRAPH_REPLAY.name, "op", GRAPH_REPLAY.framework))
    return Timeline(labels, joined([timeline.events, events], EVENT), timeline.missing)


def _outermost(calls: NDArray[np.void]) -> NDArray[np.void]:
    """A runtime call may have the driver's within it."""
    calls = calls[nesting_order(calls["start_ns"], calls["start_ns"] + calls["duration_ns"])]
    nesting = Nesting(calls["start_ns"], calls["start_ns"] + calls["duration_ns"])
    outermost: NDArray[np.void] = calls[nesting.parents == NONE]
    return outermost

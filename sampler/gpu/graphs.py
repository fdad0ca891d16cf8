"""Remembers the op and the collective in which each node of a CUDA graph was captured."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.model.gpu import Collective, Origin
from opprof.model.keys import OpKey, OpName
from opprof.model.timeline import Label
from opprof.sampler.gpu.collectives import Collectives
from opprof.sampler.gpu.ring import Kind
from opprof.sampler.segment.events import label_of_name

_MAX_NODES = 500_000
_NODE_MASK = 2**32 - 1  # a node's id has its graph's id above these bits


class Captured(NamedTuple):
    thread: int
    op: OpName | None
    collective: Collective | None
    bytes: int

    def replayed_from(self, launch: Origin) -> Origin:
        """Returns a replayed node's origin: the captured op, with the replay's thread and range."""
        origin = launch._replace(collective=self.collective)
        if self.op is None:
            return origin
        thread = self.thread if launch.thread is None else launch.thread
        return origin._replace(op=OpKey(self.op, thread, launch.range), is_captured=True)


class GraphNodes:
    """Maps node ids to their captures. A replay runs a copy of the graph, with new ids."""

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
                self._copies[node] = self._capture_of(graph << 32 | in_graph)
            else:
                is_op = name < len(labels) and labels[name].kind == "op"
                op = OpName(labels[name].name, labels[name].framework) if is_op else None
                sent = collectives.claim(thread, time_ns) if is_kernel else (None, 0)
                self._created[node] = Captured(thread, op, *sent)
        for table in (self._created, self._copies, self._originals):
            for oldest in list(islice(table, max(len(table) - _MAX_NODES, 0))):
                del table[oldest]

    def find(self, node: int) -> Captured | None:
        """Returns the capture of a node that has run, whether it or its whole graph was copied."""
        if node in self._copies:
            return self._copies[node]
        original = self._originals.get(node & ~_NODE_MASK)
        return None if original is None else self._capture_of(original | node & _NODE_MASK)

    def _capture_of(self, node: int) -> Captured | None:
        return self._copies[node] if node in self._copies else self._created.get(node)

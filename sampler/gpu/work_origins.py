"""Adds to the origin of work what its launch does not show: the captured op and the collective."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from opprof.model.arrays import groups
from opprof.model.gpu import UNKNOWN
from opprof.model.timeline import Label
from opprof.sampler.gpu.calls import GpuCalls
from opprof.sampler.gpu.collectives import Collectives
from opprof.sampler.gpu.graphs import GraphNodes
from opprof.sampler.gpu.launches import Launches
from opprof.sampler.gpu.ring import NO_LAUNCH, Kind


class WorkOrigins:
    def __init__(self, launches: Launches, calls: GpuCalls) -> None:
        self._launches, self._calls = launches, calls
        self._collectives, self._nodes = Collectives(), GraphNodes()
        self.unattributed_graph_work = 0  # records with neither a trusted launch nor a captured op

    def add_records(self, records: NDArray[np.void], labels: Sequence[Label]) -> None:
        """Reads the records of collectives and graph nodes, which come before their work."""
        kinds = records["kind"]
        if len(own := records.compress(kinds == Kind.COLLECTIVE)):
            self._collectives.add(own, self._calls.launches(own)["thread"])
        if len(own := records.compress((kinds >= Kind.GRAPH_NODE) & (kinds <= Kind.GRAPH_COPY))):
            threads, created = np.zeros(len(own), np.uint16), own["kind"] == Kind.GRAPH_NODE
            threads[created] = self._calls.launches(own[created])["thread"]
            self._nodes.add(own, threads, labels, self._collectives)

    def count_unattributed(self, work: NDArray[np.void], indexes: NDArray[np.uint32]) -> None:
        is_affected = (work["graph"] != 0) & (work["correlation"] == NO_LAUNCH)
        if is_affected.any():
            has_no_op = np.array([origin.op is None for origin in self._launches.origins])
            self.unattributed_graph_work += int(has_no_op[indexes[is_affected]].sum())

    def refine(
        self, work: NDArray[np.void], launches: NDArray[np.void], is_nccl: NDArray[np.bool_]
    ) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
        """Returns each record's origin index, and its collective's bytes or UNKNOWN."""
        indexes, sizes = launches["origin"].copy(), np.full(len(work), UNKNOWN)
        is_replayed = work["node"] != 0
        replayed = np.flatnonzero(is_replayed)
        launched = np.flatnonzero(is_nccl & ~is_replayed & (launches["start_ns"] != UNKNOWN))
        if not (len(replayed) or len(launched)):
            return indexes, sizes
        origins, index_of = tuple(self._launches.origins), self._launches.index_of

        nodes, places = np.unique(work["node"][replayed], return_inverse=True)
        found = [self._nodes.find(node) for node in nodes.tolist()]
        distinct = {captured: index for index, captured in enumerate(dict.fromkeys(found))}
        of_work = np.array([distinct[captured] for captured in found], np.intp)[places]
        table = list(distinct)
        for (which, index), members in groups([of_work, indexes[replayed]]):
            if captured := table[which]:
                indexes[replayed[members]] = index_of(captured.replayed_from(origins[index]))
                sizes[replayed[members]] = captured.bytes if captured.collective else UNKNOWN

        calls = launches[launched][["thread", "start_ns", "duration_ns", "origin"]].tolist()
        for place, (thread, start_ns, duration_ns, index) in zip(launched, calls, strict=True):
            # Use the middle of the call, since converting CUPTI's clock has a small error.
            collective, size = self._collectives.claim(thread, start_ns + duration_ns // 2)
            if collective:
                indexes[place] = index_of(origins[index]._replace(collective=collective))
                sizes[place] = size
        return indexes, sizes

"""Finds the calls in a trace that wait for a device, launch a graph or launch a kernel."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.gpu.call_kinds import CallKind, call_kind
from opprof.formats.traces.gpu_events import GpuEvents
from opprof.model.timeline import Label

_NOT_A_CALL = -1
_NEVER_NS = np.iinfo(np.int64).min


class Calls:
    """Each method takes one thread's SPANs, and returns those that are such calls."""

    def __init__(self, labels: Sequence[Label], gpu: GpuEvents) -> None:
        kinds = [call_kind(each.name) if each.kind == "call" else _NOT_A_CALL for each in labels]
        self._kinds = np.array(kinds, np.int8)
        self._to_host = gpu.launches_of(lambda work: work.direction == "DtoH")
        self._on_one_side = gpu.launches_of(lambda work: work.direction in ("DtoD", "HtoH"))
        self._of_kernels = gpu.launches_of(lambda work: work.kind == "kernel")
        # Correlation ids rise with time, so these tell when the work launched before a call ends.
        self._work_ids, ends_ns = gpu.ends_by_correlation()
        self._done_ns = np.maximum.accumulate(np.append(_NEVER_NS, ends_ns))

    def waits(self, spans: NDArray[np.void]) -> NDArray[np.void]:
        copies = self._of_kind(spans, CallKind.COPY)
        # An asynchronous copy to ordinary host memory is where `tensor.item()` really waits.
        async_copies = self._of_kind(spans, CallKind.ASYNC_COPY)
        return np.concatenate(
            [
                self._of_kind(spans, CallKind.SYNCHRONISATION),
                copies[~_are_among(copies["id"], self._on_one_side)],
                async_copies[_are_among(async_copies["id"], self._to_host)],
                self._while_device_has_work(self._of_kind(spans, CallKind.FREE)),
            ]
        )

    def graph_launches(self, spans: NDArray[np.void]) -> NDArray[np.void]:
        return self._of_kind(spans, CallKind.GRAPH_LAUNCH)

    def kernel_launches(self, spans: NDArray[np.void]) -> NDArray[np.void]:
        calls = self._of_kind(spans, CallKind.OTHER)
        return calls.compress(_are_among(calls["id"], self._of_kernels))

    def _of_kind(self, spans: NDArray[np.void], kind: CallKind) -> NDArray[np.void]:
        return spans.compress(self._kinds[spans["label"]] == kind)

    def _while_device_has_work(self, frees: NDArray[np.void]) -> NDArray[np.void]:
        """Cuts each free off where the work launched before it ends.

        The rest is work on the CPU, such as the seconds that CUDA and its libraries take to start.
        """
        done_ns = self._done_ns[self._work_ids.searchsorted(frees["id"])]
        waiting_ns = np.maximum(done_ns, frees["start_ns"]) - frees["start_ns"]
        frees["duration_ns"] = np.minimum(frees["duration_ns"], waiting_ns)
        return frees.compress(waiting_ns > 0)


def _are_among(ids: NDArray[np.int64], sorted_ids: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Does what np.isin does, which would sort again for each thread."""
    return sorted_ids.searchsorted(ids) < sorted_ids.searchsorted(ids, "right")

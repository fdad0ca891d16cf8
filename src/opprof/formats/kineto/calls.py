"""Which of a trace's calls wait for a device, and which launch a graph or a kernel."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from opprof.formats.kineto.gpu_events import GpuEvents
from opprof.model.gpu import is_graph_launch
from opprof.model.timeline import Label

# Of CUDA, HIP, MTIA and Level Zero, and then of Intel's Unified Runtime and its forerunner.
_ALWAYS = re.compile(
    r"[Ss]ynchronize|^(cuda|cuMem|hip)Free(Host)?$|^hipHostFree$|^hipMemcpyWithStream$"
    r"|^(cu|hip)Memcpy(HtoD$|DtoH)|^(ur|pi)(Events?Wait|QueueFinish)$"
)
_BLOCKING_COPY = re.compile(r"(cuda|cu|hip)Memcpy(2D|3D)?")
# One to ordinary host memory is where `tensor.item()` really waits.
_ASYNCHRONOUS_COPY = re.compile(r"(cuda|cu|hip)Memcpy(2D|3D)?Async")


class Calls:
    """Each method says which of some SPANs are such calls."""

    def __init__(self, labels: Sequence[Label], gpu: GpuEvents) -> None:
        # "cudaMemcpy_ptds" and "cuMemFree_v2" are variants of the call before the underscore.
        names = [each.name.partition("_")[0] if each.kind == "call" else "" for each in labels]

        def named(matches: Callable[[str], object]) -> NDArray[np.bool_]:
            return np.array([bool(matches(name)) for name in names], np.bool_)

        self._always_waits = named(_ALWAYS.search)
        self._blocking_copy = named(_BLOCKING_COPY.fullmatch)
        self._asynchronous_copy = named(_ASYNCHRONOUS_COPY.fullmatch)
        self._graph_launch = named(is_graph_launch)
        self._other_call = (
            np.array([each.kind == "call" for each in labels], np.bool_) & ~self._graph_launch
        )
        self._to_host = gpu.launches_of(lambda work: work.direction == "DtoH")
        self._on_one_side = gpu.launches_of(lambda work: work.direction in ("DtoD", "HtoH"))
        self._of_kernels = gpu.launches_of(lambda work: work.kind == "kernel")

    def wait(self, spans: NDArray[np.void]) -> NDArray[np.bool_]:
        labels, ids = spans["label"], spans["id"]
        waits: NDArray[np.bool_] = self._always_waits[labels]
        copies = np.flatnonzero(self._blocking_copy[labels])
        waits[copies] = ~_are_among(ids[copies], self._on_one_side)
        copies = np.flatnonzero(self._asynchronous_copy[labels])
        waits[copies] = _are_among(ids[copies], self._to_host)
        return waits

    def launch_a_graph(self, spans: NDArray[np.void]) -> NDArray[np.bool_]:
        launches: NDArray[np.bool_] = self._graph_launch[spans["label"]]
        return launches

    def launch_a_kernel(self, spans: NDArray[np.void]) -> NDArray[np.bool_]:
        launches: NDArray[np.bool_] = self._other_call[spans["label"]]
        launches[launches] = _are_among(spans["id"][launches], self._of_kernels)
        return launches


def _are_among(ids: NDArray[np.int64], in_order: NDArray[np.int64]) -> NDArray[np.bool_]:
    """np.isin would sort again for each thread."""
    return in_order.searchsorted(ids) < in_order.searchsorted(ids, "right")

"""Which of a trace's calls block their thread until a device is done."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from opprof.model.gpu import UNKNOWN
from opprof.model.timeline import Label

# Of CUDA, HIP, MTIA and Level Zero, and then of Intel's Unified Runtime and its forerunner.
_ALWAYS = re.compile(
    r"[Ss]ynchronize|^(cuda|hip)Free$|^cuMemFree$|^hipMemcpyWithStream$"
    r"|^(cu|hip)Memcpy(HtoD$|DtoH)|^(ur|pi)(Events?Wait|QueueFinish)$"
)
_BLOCKING_COPY = re.compile(r"(cuda|cu|hip)Memcpy(2D|3D)?")
# One to ordinary host memory is where `tensor.item()` really waits.
_ASYNCHRONOUS_COPY = re.compile(r"(cuda|cu|hip)Memcpy(2D|3D)?Async")


class Waits:
    def __init__(self, labels: Sequence[Label], copies: Mapping[str, NDArray[np.int64]]) -> None:
        """`copies` has the correlation ids of the copies in each direction."""
        # "cudaMemcpy_ptds" and "cuMemFree_v2" are variants of the call before the underscore.
        names = [each.name.partition("_")[0] if each.kind == "call" else "" for each in labels]
        self._always, self._blocking_copy, self._asynchronous_copy = (
            np.array([bool(matches(name)) for name in names], np.bool_)
            for matches in (_ALWAYS.search, _BLOCKING_COPY.fullmatch, _ASYNCHRONOUS_COPY.fullmatch)
        )
        none = np.zeros(0, np.int64)
        self._to_host = copies.get("DtoH", none)
        self._on_one_side = np.concatenate([copies.get(way, none) for way in ("DtoD", "HtoH")])

    def among(self, spans: NDArray[np.void]) -> NDArray[np.bool_]:
        """Whether each SPAN is such a call."""
        labels, ids = spans["label"], spans["id"]
        waits: NDArray[np.bool_] = self._always[labels]
        copies = np.flatnonzero(self._blocking_copy[labels])
        waits[copies] = (ids[copies] == UNKNOWN) | ~np.isin(ids[copies], self._on_one_side)
        copies = np.flatnonzero(self._asynchronous_copy[labels])
        waits[copies] = (ids[copies] != UNKNOWN) & np.isin(ids[copies], self._to_host)
        return waits

"""Classifies calls into a device's runtime or driver by their names."""

from __future__ import annotations

import re
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.spans.nesting import NONE, Nesting


class CallKind(IntEnum):
    OTHER = 0
    GRAPH_LAUNCH = 1
    SYNCHRONISATION = 2
    COPY = 3
    ASYNC_COPY = 4
    FREE = 5


# The names are those of CUDA, HIP, MTIA, Level Zero, and Intel's Unified Runtime and PI.
_PATTERNS = {
    CallKind.GRAPH_LAUNCH: r"(cuda|cu|hip)GraphLaunch.*",
    CallKind.SYNCHRONISATION: (
        r".*[Ss]ynchronize.*|hipMemcpyWithStream|(ur|pi)(Events?Wait|QueueFinish)"
    ),
    CallKind.COPY: r"(cuda|cu|hip)Memcpy(2D|3D|HtoD|DtoH)?",
    CallKind.ASYNC_COPY: r"(cuda|cu|hip)Memcpy(2D|3D|DtoH)?Async",
    CallKind.FREE: r"(cuda|cuMem|hip)Free(Host)?|hipHostFree",
}


def call_kind(name: str) -> CallKind:
    base = name.partition("_")[0]  # "cudaMemcpy_ptds" and "cuMemFree_v2" are variants
    matches = (kind for kind, pattern in _PATTERNS.items() if re.fullmatch(pattern, base))
    return next(matches, CallKind.OTHER)


def outermost_calls(calls: NDArray[np.void]) -> NDArray[np.void]:
    """Drops the driver calls within runtime calls. Takes one thread's calls, in nesting order."""
    nesting = Nesting(calls["start_ns"], calls["start_ns"] + calls["duration_ns"])
    return calls.compress(nesting.parents == NONE)

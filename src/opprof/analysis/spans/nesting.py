"""Which span of one thread lies within which, from their times alone."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

NONE = -1


def nesting_order(starts_ns: NDArray[np.int64], ends_ns: NDArray[np.int64]) -> NDArray[np.intp]:
    """Puts each span after all that contain it. Equal spans keep their order."""
    return np.lexsort((-ends_ns, starts_ns))


class Nesting:
    """Spans that are in `nesting_order`. They may overlap without one containing the other."""

    def __init__(self, starts_ns: NDArray[np.int64], ends_ns: NDArray[np.int64]) -> None:
        self._starts_ns, self._ends_ns = starts_ns, ends_ns
        # Each starts as the span before, and jumps along the guesses of others as they improve.
        self.parents = np.arange(-1, len(starts_ns) - 1, dtype=np.int32)
        self._climb(self.parents, ends_ns)

    def innermost(
        self, starts_ns: NDArray[np.int64], ends_ns: NDArray[np.int64]
    ) -> NDArray[np.int32]:
        """For each stretch, the last span that wholly contains it, or NONE."""
        found = self._starts_ns.searchsorted(starts_ns, "right").astype(np.int32) - 1
        self._climb(found, ends_ns)
        return found

    def _climb(self, found: NDArray[np.int32], ends_ns: NDArray[np.int64]) -> None:
        climbing = np.flatnonzero(found != NONE).astype(np.int32)
        while len(climbing):
            climbing = climbing[self._ends_ns[found[climbing]] < ends_ns[climbing]]
            found[climbing] = self.parents[found[climbing]]
            climbing = climbing[found[climbing] != NONE]


def depths(parents: NDArray[np.int32]) -> NDArray[np.int32]:
    """How many spans lie around each."""
    depth: NDArray[np.int32] = (parents != NONE).astype(np.int32)
    above = parents.copy()
    while (inner := above != NONE).any():
        outer = above[inner]
        depth[inner] += depth[outer]
        above[inner] = above[outer]
    return depth

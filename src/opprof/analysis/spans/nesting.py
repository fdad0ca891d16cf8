"""Finds which spans of one thread contain which, from their times alone."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

NONE = -1


def nesting_order(starts_ns: NDArray[np.int64], ends_ns: NDArray[np.int64]) -> NDArray[np.intp]:
    """Returns a stable order that puts each span after all that contain it."""
    return np.lexsort((-ends_ns, starts_ns))


class Nesting:
    """The parents of spans that are in `nesting_order`. Spans may also overlap only in part."""

    def __init__(self, starts_ns: NDArray[np.int64], ends_ns: NDArray[np.int64]) -> None:
        self._starts_ns = starts_ns
        self._ends_ns = ends_ns
        # Pointer jumping: guess the preceding span, and follow its guess until one contains this.
        self.parents = np.arange(-1, len(starts_ns) - 1, dtype=np.int32)
        self._climb(self.parents, ends_ns)

    def innermost(
        self, starts_ns: NDArray[np.int64], ends_ns: NDArray[np.int64]
    ) -> NDArray[np.int32]:
        """Returns for each interval the last span that wholly contains it, or NONE."""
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
    """Returns each span's number of ancestors."""
    depth: NDArray[np.int32] = (parents != NONE).astype(np.int32)
    above = parents.copy()
    while (inner := above != NONE).any():
        outer = above[inner]
        depth[inner] += depth[outer]
        above[inner] = above[outer]
    return depth

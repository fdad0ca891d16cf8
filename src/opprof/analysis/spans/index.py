"""Indexes over spans of time. A query costs a binary search, however many spans there are."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.spans.nesting import NONE

Times = NDArray[np.int64]

_BLOCK_SPANS = 1024
MAX_LONGEST_SPANS = 12


def sorted_order(numbers: NDArray[np.integer]) -> NDArray[np.intp]:
    """Returns the stable sort order of unsigned numbers. NumPy sorts small ones in linear time."""
    are_small = numbers.max(initial=0) < 1 << 16
    return (numbers.astype(np.uint16) if are_small else numbers).argsort(kind="stable")


class Track:
    """Spans in the order of their starts. They may overlap, and then cover that time once."""

    def __init__(self, starts_ns: Times, ends_ns: Times) -> None:
        self.starts_ns = starts_ns
        self.ends_ns = ends_ns
        if (starts_ns[1:] >= ends_ns[:-1]).all():
            self._max_end_ns = ends_ns
            added_ns = ends_ns - starts_ns
        else:
            self._max_end_ns = np.maximum.accumulate(ends_ns)
            before_ns = np.concatenate([starts_ns[:1], self._max_end_ns[:-1]])
            added_ns = self._max_end_ns - np.maximum(starts_ns, before_ns)
        self._covered_ns = added_ns.cumsum()

    @classmethod
    def of(cls, spans: Iterable[tuple[int, int]]) -> Track:
        starts_ns, ends_ns = np.array(sorted(spans), np.int64).reshape(-1, 2).T.copy()
        return cls(starts_ns, ends_ns)

    def __len__(self) -> int:
        return len(self.starts_ns)

    def span(self, index: int) -> tuple[int, int]:
        return int(self.starts_ns[index]), int(self.ends_ns[index])

    def covered(self, edges_ns: Times) -> Times:
        """Returns how much of the time between each edge and the next lies in any span."""
        if not len(self):
            return np.zeros_like(edges_ns[1:])
        last = self.starts_ns.searchsorted(edges_ns, "right") - 1
        until_ns = self._covered_ns[last] - np.maximum(self._max_end_ns[last] - edges_ns, 0)
        return np.diff(np.where(last < 0, 0, until_ns))

    def covered_between(self, start_ns: int, end_ns: int) -> int:
        return int(self.covered(np.array([start_ns, max(start_ns, end_ns)]))[0])

    def at(self, times_ns: Times) -> NDArray[np.intp]:
        """Returns for each time the index of a span that is open then, or NONE."""
        if not len(self):
            return np.full(len(times_ns), NONE)
        last = self.starts_ns.searchsorted(times_ns, "right") - 1
        outlasting = self._max_end_ns.searchsorted(times_ns, "right")
        found = np.where(self.ends_ns[last] > times_ns, last, outlasting)
        return np.where(outlasting > last, NONE, found)

    def touching(self, edges_ns: Times) -> NDArray[np.intp]:
        """Returns any span between each edge and the next, even an empty one, or else NONE."""
        middle = self.at((edges_ns[:-1] + edges_ns[1:]) // 2)
        first = self.starts_ns.searchsorted(edges_ns)
        # An empty span at the very end would otherwise belong to no cell.
        first[-1] = self.starts_ns.searchsorted(edges_ns[-1], "right")
        other = np.where(first[1:] > first[:-1], first[:-1], self.at(edges_ns[:-1]))
        return np.where(middle == NONE, other, middle)

    def within(self, start_ns: int, end_ns: int) -> range:
        """Returns the indexes from the first span that overlaps the interval to the last."""
        first = int(self._max_end_ns.searchsorted(start_ns, "right"))
        return range(first, int(self.starts_ns.searchsorted(end_ns)))

    def crossing_edges(self, found: range, start_ns: int, end_ns: int) -> NDArray[np.intp]:
        """Returns those of the spans `within` an interval that do not lie wholly inside it."""
        early = np.arange(found.start, min(int(self.starts_ns.searchsorted(start_ns)), found.stop))
        late = np.arange(self._max_end_ns.searchsorted(end_ns, "right"), found.stop)
        return np.union1d(early, late[self.ends_ns[late] > end_ns])

    def holes(self) -> Track:
        """Returns the gaps between the spans."""
        before = np.flatnonzero(self.starts_ns[1:] > self._max_end_ns[:-1])
        return Track(self._max_end_ns[before], self.starts_ns[before + 1])


class LongestSpans:
    """Finds the longest of a track's spans in any interval. The spans must not overlap."""

    def __init__(self, track: Track) -> None:
        self._track = track
        whole = len(track) // _BLOCK_SPANS * _BLOCK_SPANS
        lengths = (track.ends_ns - track.starts_ns)[:whole].reshape(-1, _BLOCK_SPANS)
        best = lengths.argpartition(-MAX_LONGEST_SPANS)[:, -MAX_LONGEST_SPANS:]
        self._best_of_blocks = best + np.arange(0, whole, _BLOCK_SPANS)[:, None]

    def between(self, start_ns: int, end_ns: int) -> list[int]:
        """Returns at most MAX_LONGEST_SPANS spans, ordered by their time within the interval."""
        track = self._track
        found = track.within(start_ns, end_ns)
        # The first and last span may be cut short, so their blocks are looked at in full.
        first, last = found.start // _BLOCK_SPANS + 1, (found.stop - 1) // _BLOCK_SPANS
        candidates = (
            np.arange(found.start, found.stop)
            if first >= last
            else np.concatenate(
                [
                    np.arange(found.start, first * _BLOCK_SPANS),
                    self._best_of_blocks[first:last].ravel(),
                    np.arange(last * _BLOCK_SPANS, found.stop),
                ]
            )
        )
        starts_ns = np.maximum(track.starts_ns[candidates], start_ns)
        shortness = starts_ns - np.minimum(track.ends_ns[candidates], end_ns)
        if len(candidates) > MAX_LONGEST_SPANS:
            best = shortness.argpartition(MAX_LONGEST_SPANS)[:MAX_LONGEST_SPANS]
            candidates, shortness = candidates[best], shortness[best]
        longest: list[int] = candidates[np.lexsort((candidates, shortness))].tolist()
        return longest


class CategorySums:
    """Sums a track's spans by category over any interval."""

    def __init__(self, track: Track, categories: NDArray[np.integer]) -> None:
        self._track = track
        order = sorted_order(categories)
        in_order = categories[order]
        is_first = np.ones(len(order), np.bool_)
        is_first[1:] = in_order[1:] != in_order[:-1]
        self.categories = in_order[is_first]
        self._category_indexes = np.empty_like(order)
        self._category_indexes[order] = is_first.cumsum() - 1
        self._keys = self._category_indexes[order] * len(track) + order
        self._sums_ns = np.append(0, (track.ends_ns - track.starts_ns)[order].cumsum())

    def between(self, start_ns: int, end_ns: int) -> tuple[Times, Times]:
        """Returns each category's number of spans, and their time within the interval."""
        track = self._track
        found = track.within(start_ns, end_ns)
        bases = np.arange(len(self.categories)) * len(track)
        first = self._keys.searchsorted(bases + found.start)
        last = self._keys.searchsorted(bases + max(found.stop, found.start))
        counts, times_ns = last - first, self._sums_ns[last] - self._sums_ns[first]
        cut = track.crossing_edges(found, start_ns, end_ns)
        starts_ns, ends_ns = track.starts_ns[cut], track.ends_ns[cut]
        inside_ns = np.minimum(ends_ns, end_ns) - np.maximum(starts_ns, start_ns)
        np.subtract.at(
            times_ns, self._category_indexes[cut], ends_ns - starts_ns - inside_ns.clip(0)
        )
        np.subtract.at(counts, self._category_indexes[cut], inside_ns <= 0)
        return counts, times_ns

    def spread(self, category_index: int, edges_ns: Times) -> tuple[Times, Times]:
        """Returns one category's number of starts and its time, from each edge to the next."""
        track = self._track
        begun = track.starts_ns.searchsorted(edges_ns)
        counts = self._keys.searchsorted(category_index * len(track) + begun)
        is_own = (begun > 0) & (self._category_indexes[begun - 1] == category_index)
        unfinished_ns = np.where(is_own, np.maximum(track.ends_ns[begun - 1] - edges_ns, 0), 0)
        return np.diff(counts), np.diff(self._sums_ns[counts] - unfinished_ns)

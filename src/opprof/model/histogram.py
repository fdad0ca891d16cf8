"""Latencies in log-scale buckets."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from opprof.model.arrays import have_equal_fields

# Part of the snapshot format. 16 buckets to each doubling put a bucket's middle within 3.2% of
# any value in it.
SUB_BUCKET_BITS = 4
BUCKET_COUNT = 624


def bucket_start(bucket: int) -> int:
    shift = max((bucket >> SUB_BUCKET_BITS) - 1, 0)
    return (bucket - (shift << SUB_BUCKET_BITS)) << shift


def bucket_middle(bucket: int) -> int:
    return (bucket_start(bucket) + bucket_start(bucket + 1)) // 2


_BUCKET_STARTS = np.array([bucket_start(bucket) for bucket in range(BUCKET_COUNT)])


@dataclass(frozen=True, slots=True, eq=False)
class Histogram:
    """The counts from the first bucket that is in use to the last."""

    first_bucket: int = 0
    counts: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of(cls, counts: NDArray[np.int64], first_bucket: int = 0) -> Histogram:
        [used] = counts.nonzero()
        if not len(used):
            return cls()
        return cls(first_bucket + int(used[0]), counts[used[0] : used[-1] + 1].copy())

    @classmethod
    def of_latencies(cls, latencies_ns: NDArray[np.int64]) -> Histogram:
        buckets = _BUCKET_STARTS.searchsorted(latencies_ns, "right") - 1
        return cls.of(np.bincount(buckets))

    @classmethod
    def combined(cls, histograms: Iterable[Histogram]) -> Histogram:
        counts = np.zeros(BUCKET_COUNT, np.int64)
        for histogram in histograms:
            counts[histogram._buckets] += histogram.counts
        return cls.of(counts)

    def without(self, earlier: Histogram) -> Histogram:
        counts = np.zeros(BUCKET_COUNT, np.int64)
        counts[self._buckets] = self.counts
        counts[earlier._buckets] -= earlier.counts
        return Histogram.of(np.maximum(counts[self._buckets], 0), self.first_bucket)

    @property
    def extremes_ns(self) -> tuple[int, int] | tuple[None, None]:
        """The lowest and the highest latency."""
        if not len(self.counts):
            return None, None
        return bucket_middle(self.first_bucket), bucket_middle(self._buckets.stop - 1)

    def percentile(self, percent: float) -> int | None:
        """Returns the latency that this share of the calls did not exceed, or None if empty."""
        if not len(self.counts):
            return None
        running = self.counts.cumsum()
        rank = max(math.ceil(int(running[-1]) * percent / 100), 1)
        return bucket_middle(self.first_bucket + int(running.searchsorted(rank)))

    @property
    def middles_ns(self) -> NDArray[np.float64]:
        """The latency that each of `counts` stands for."""
        return np.array([*map(bucket_middle, range(BUCKET_COUNT)[self._buckets])], np.float64)

    @property
    def _buckets(self) -> slice:
        return slice(self.first_bucket, self.first_bucket + len(self.counts))

    __eq__ = have_equal_fields

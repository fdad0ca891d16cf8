"""Sums over the calls of an op. None always means "not measured"."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from operator import attrgetter
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from opprof.model.histogram import Histogram

Phase = Literal["infershape", "compute", "alloc", "wait", "other"]
PHASES: tuple[Phase, ...] = ("infershape", "compute", "alloc", "wait", "other")

# No real count or time comes near this: it is 36 years. Sums of a few stay within 64 bits.
MAX_FIGURE = 2**60
MAX_TIME_NS = 2**62  # on any clock, so that the sum or difference of two fits in 64 bits

_Key = TypeVar("_Key")
_TOTAL_NS: Callable[[Timing], int] = attrgetter("total_ns")


@dataclass(frozen=True, slots=True)
class Timing:
    """Calls and their time. For a phase, one call is all its time within one call of the op."""

    calls: int
    total_ns: int
    min_ns: int | None = None
    max_ns: int | None = None

    @property
    def ave_ns(self) -> float:
        return self.total_ns / self.calls

    @classmethod
    def of(cls, calls_ns: NDArray[np.int64]) -> Timing:
        return cls(len(calls_ns), int(calls_ns.sum()), int(calls_ns.min()), int(calls_ns.max()))

    @classmethod
    def combined(cls, timings: Sequence[Timing]) -> Timing:
        minima = [timing.min_ns for timing in timings if timing.min_ns is not None]
        maxima = [timing.max_ns for timing in timings if timing.max_ns is not None]
        return cls(
            sum(timing.calls for timing in timings),
            sum(timing.total_ns for timing in timings),
            min(minima) if len(minima) == len(timings) else None,
            max(maxima) if len(maxima) == len(timings) else None,
        )

    def since(self, earlier: Timing | None) -> Timing:
        """Subtracts an earlier reading. Min and max cannot be subtracted, and become unknown."""
        if earlier is None:
            return self
        return Timing(self.calls - earlier.calls, self.total_ns - earlier.total_ns)


@dataclass(frozen=True, slots=True)
class Totals:
    whole: Timing
    phases: Mapping[Phase, Timing] = field(default_factory=dict)
    histogram: Histogram = field(default_factory=Histogram)
    approximate: bool = False  # whether the whole's min and max come from the histogram
    flops: int = 0  # of matrix products, convolutions and attention; 0 if none were counted

    @property
    def self_ns(self) -> int:
        return sum(map(_TOTAL_NS, self.phases.values()))

    def percentile(self, percent: float) -> int | None:
        return self._within_extremes(self.histogram.percentile(percent))

    @classmethod
    def of(
        cls, calls_ns: NDArray[np.int64], phases: Mapping[Phase, Timing] | None = None
    ) -> Totals:
        return cls(Timing.of(calls_ns), phases or {}, Histogram.of_latencies(calls_ns))

    @classmethod
    def combined(cls, parts: Sequence[Totals]) -> Totals:
        if len(parts) == 1:
            return parts[0]
        return (type(parts[0]) if parts else cls)._sum(parts)

    @classmethod
    def _sum(cls, parts: Sequence[Totals]) -> Totals:
        """A subclass may add up its own kind in a faster way."""
        phases = {
            phase: Timing.combined(timings)
            for phase in PHASES
            if (timings := [part.phases[phase] for part in parts if phase in part.phases])
        }
        return Totals(
            Timing.combined([part.whole for part in parts]),
            phases,
            Histogram.combined(part.histogram for part in parts),
            any(part.approximate for part in parts),
            sum(part.flops for part in parts),
        )

    def since(self, earlier: Totals | None) -> Totals | None:
        """Returns the calls that came after `earlier`, or None if there were none."""
        if earlier is None:
            return self
        whole = self.whole.since(earlier.whole)
        if whole.calls <= 0:
            return None
        phases = {
            phase: later
            for phase, timing in self.phases.items()
            if (later := timing.since(earlier.phases.get(phase))).calls > 0
        }
        histogram = self.histogram.without(earlier.histogram)
        extremes = map(self._within_extremes, histogram.extremes_ns)
        flops = max(self.flops - earlier.flops, 0)
        return Totals(
            Timing(whole.calls, whole.total_ns, *extremes), phases, histogram, True, flops
        )

    def _within_extremes(self, ns: int | None) -> int | None:
        if ns is None or self.whole.min_ns is None or self.whole.max_ns is None:
            return ns
        return min(max(ns, self.whole.min_ns), self.whole.max_ns)


@dataclass(frozen=True, slots=True)
class RangeStats(Timing):
    p50_ns: int | None = None
    p99_ns: int | None = None

    @classmethod
    def of_totals(cls, totals: Totals) -> RangeStats:
        return cls(
            **asdict(totals.whole), p50_ns=totals.percentile(50), p99_ns=totals.percentile(99)
        )


def combined_by_key(rows: Iterable[tuple[_Key, Totals]]) -> dict[_Key, Totals]:
    rows = list(rows)
    if len(by_key := dict(rows)) == len(rows):
        return by_key
    parts: dict[_Key, list[Totals]] = {}
    for key, totals in rows:
        parts.setdefault(key, []).append(totals)
    return {key: Totals.combined(each) for key, each in parts.items()}


def totals_since(now: Mapping[_Key, Totals], earlier: Mapping[_Key, Totals]) -> dict[_Key, Totals]:
    return {key: later for key, totals in now.items() if (later := totals.since(earlier.get(key)))}

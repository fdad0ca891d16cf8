"""Totals that stay encoded but for their calls and times, for a job of hundreds of ranks.

Decoded, a row's phases and histogram take five times the memory, and only their sums are shown.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.model.histogram import BUCKET_COUNT, Histogram
from opprof.model.totals import MAX_FIGURE, PHASES, Phase, Timing, Totals

_Encoded = tuple[bytes, int, int]  # the message, its first bucket and its number of buckets

_MAX_FLOPS = float(MAX_FIGURE**2)
_set = object.__setattr__  # the class is frozen


class _StoredTotals(Totals):
    __slots__ = ("_earlier", "_encoded", "self_ns")
    _encoded: _Encoded
    _earlier: _Encoded | None  # a reading that has been subtracted from this one

    def __new__(cls, *values: Any, **fields: Any) -> Totals:  # type: ignore[misc]  # noqa: ANN401
        """Lets `dataclasses.replace` make a changed copy, which is of the plain kind."""
        return Totals(*values, **fields)

    @property
    def phases(self) -> Mapping[Phase, Timing]:
        return self._sum([self]).phases

    @property
    def histogram(self) -> Histogram:
        return self._sum([self]).histogram

    def since(self, earlier: Totals | None) -> Totals | None:
        if not isinstance(earlier, _StoredTotals) or self._earlier or earlier._earlier:
            return self._sum([self]).since(earlier) if earlier else self
        whole = self.whole.since(earlier.whole)
        if whole.calls <= 0:
            return None
        later = _new(whole, self.self_ns - earlier.self_ns, max(self.flops - earlier.flops, 0))
        _set(later, "approximate", True)
        _set(later, "_encoded", self._encoded)
        _set(later, "_earlier", earlier._encoded)
        return later

    @classmethod
    def _sum(cls, parts: Sequence[Totals]) -> Totals:
        stored = [each for each in parts if isinstance(each, _StoredTotals)]
        if len(stored) < len(parts):
            return Totals._sum(parts)
        now = _decoded_sum([each._encoded for each in stored])
        earlier = [each._earlier for each in stored if each._earlier]
        return (now.since(_decoded_sum(earlier)) or now) if earlier else now


def read_stored_totals(totals: pb.Totals) -> Totals:
    whole, flops = totals.whole, totals.flops
    first, count, calls = totals.first_bucket, len(totals.bucket_counts), whole.calls
    if not (calls and first + count <= BUCKET_COUNT and 0 <= flops < _MAX_FLOPS):
        raise ValueError("a row is out of range")
    # These are written out, as this runs for 50,000 rows at each refresh.
    self_ns = totals.infershape.total_ns + totals.compute.total_ns + totals.alloc.total_ns
    self_ns += totals.wait.total_ns + totals.other.total_ns
    min_ns, max_ns = (whole.min_ns, whole.max_ns) if whole.HasField("max_ns") else (None, None)
    stored = _new(Timing(calls, whole.total_ns, min_ns, max_ns), self_ns, int(flops))
    _set(stored, "approximate", totals.approximate)
    _set(stored, "_encoded", (totals.SerializeToString(), first, count))
    _set(stored, "_earlier", None)
    return stored


def _new(whole: Timing, self_ns: int, flops: int) -> _StoredTotals:
    totals = object.__new__(_StoredTotals)
    _set(totals, "whole", whole)
    _set(totals, "self_ns", self_ns)
    _set(totals, "flops", flops)
    return totals


def _decoded_sum(rows: Sequence[_Encoded]) -> Totals:
    contents, firsts, lengths = zip(*rows, strict=True)
    columns = pb.TotalsColumns.FromString(b"".join(contents))
    counts = np.array(columns.bucket_counts, np.int64).clip(0)
    shifts = np.array(firsts) + lengths - np.cumsum(lengths)
    buckets = np.arange(len(counts)) + np.repeat(shifts, lengths)
    timings = {phase: getattr(columns, phase) for phase in PHASES}
    return Totals(
        _timing_sum(columns.whole),
        {phase: _timing_sum(each) for phase, each in timings.items() if each.calls},
        Histogram.of(np.bincount(buckets, counts).astype(np.int64)),
        any(columns.approximate),
        sum(map(int, columns.flops)),
    )


def _timing_sum(timings: pb.TotalsColumns.Timings) -> Timing:
    count = len(timings.calls)
    return Timing(
        sum(timings.calls),
        sum(timings.total_ns),
        min(timings.min_ns) if len(timings.min_ns) == count else None,
        max(timings.max_ns) if len(timings.max_ns) == count else None,
    )

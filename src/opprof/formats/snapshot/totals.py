"""Converts totals and their keys to and from the snapshot's messages."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from google.protobuf.message import Message

from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.model.histogram import BUCKET_COUNT, Histogram
from opprof.model.keys import OpKey, OpName
from opprof.model.totals import MAX_FIGURE, PHASES, Timing, Totals

RowReader = Callable[[pb.Totals], Totals]


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def optional(message: Message, field: str) -> Any:  # noqa: ANN401
    return getattr(message, field) if message.HasField(field) else None


def read_fields(message: Message, names: Iterable[str]) -> dict[str, Any]:
    """Returns the fields by name, with None for an optional field that is absent."""
    known = message.DESCRIPTOR.fields_by_name  # each optional one is in a oneof of its own
    return {
        name: optional(message, name) if known[name].containing_oneof else getattr(message, name)
        for name in names
    }


def write_op_row(key: OpKey, totals: Totals | None = None) -> pb.OpRow:
    written = write_totals(totals) if totals else None
    return pb.OpRow(**key.op._asdict(), thread=key.thread, range=key.range, totals=written)


def read_op_key(row: pb.OpRow) -> OpKey:
    return _op_key(row.name, row.framework, row.thread, optional(row, "range"))


@lru_cache(maxsize=1 << 12)  # the ranks of a job have the same keys, and can share them
def _op_key(name: str, framework: str, thread: int, within: str | None) -> OpKey:
    return OpKey(OpName(name, framework), thread, within)


def _write_timing(timing: Timing) -> pb.Timing:
    return pb.Timing(
        calls=timing.calls, total_ns=timing.total_ns, min_ns=timing.min_ns, max_ns=timing.max_ns
    )


def _read_timing(timing: pb.Timing) -> Timing:
    require(timing.calls, "a row has no calls")
    largest = max(timing.calls, timing.total_ns, timing.min_ns, timing.max_ns)
    require(largest < MAX_FIGURE, "a row is out of range")
    return Timing(
        timing.calls,
        timing.total_ns,
        optional(timing, "min_ns"),
        optional(timing, "max_ns"),
    )


def write_totals(totals: Totals) -> pb.Totals:
    return pb.Totals(
        whole=_write_timing(totals.whole),
        first_bucket=totals.histogram.first_bucket,
        bucket_counts=totals.histogram.counts.tolist(),
        approximate=totals.approximate,
        flops=totals.flops,
        **{str(phase): _write_timing(timing) for phase, timing in totals.phases.items()},
    )


def read_totals(totals: pb.Totals) -> Totals:
    counts = np.array(totals.bucket_counts, np.int64)
    fits = totals.first_bucket + len(counts) <= BUCKET_COUNT
    require(fits and (counts >= 0).all(), "a histogram is out of range")
    require(0 <= totals.flops < MAX_FIGURE**2, "a row is out of range")
    return Totals(
        _read_timing(totals.whole),
        {phase: _read_timing(getattr(totals, phase)) for phase in PHASES if totals.HasField(phase)},
        Histogram.of(counts, totals.first_bucket),
        totals.approximate,
        int(totals.flops),
    )

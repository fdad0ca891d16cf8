"""Converts the timeline, GPU work and counters to and from the snapshot's packed columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar, get_args

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.formats.snapshot.totals import (
    RowReader,
    optional,
    read_fields,
    read_op_key,
    read_totals,
    require,
    write_op_row,
    write_totals,
)
from opprof.model.counters import CounterSeries
from opprof.model.gpu import (
    GPU_EVENT,
    GPU_KINDS,
    Allocations,
    Collective,
    Gpu,
    GpuKey,
    Origin,
    Stream,
    Work,
)
from opprof.model.timeline import EVENT, Label, Missing, SpanKind, Timeline
from opprof.model.totals import MAX_TIME_NS

_Item = TypeVar("_Item")

# In the order of their enums.
_SPAN_KINDS: tuple[SpanKind, ...] = get_args(SpanKind)
_REASONS: tuple[Literal["lost", "expired"], ...] = ("lost", "expired")

# The message's field for each column. A field with "deltas" in its name holds differences.
_TIMES = {"start_ns": "start_deltas_ns", "duration_ns": "durations_ns"}
_TIMELINE_FIELDS = _TIMES | {"label": "label_indexes", "thread": "threads", "depth": "depths"}
_GPU_FIELDS = _TIMES | {
    "launch_ns": "launch_deltas_ns",
    "work": "work_indexes",
    "origin": "origin_indexes",
    "bytes": "sizes",
    **{name: f"{name}s" for name in ("device", "stream", "source", "destination", "grid", "block")},
}


def write_timeline(timeline: Timeline) -> pb.Timeline:
    message = pb.Timeline(
        labels=[
            pb.Label(name=label.name, kind=label.kind.upper(), framework=label.framework)
            for label in timeline.labels
        ],
        missing=[
            pb.Missing(start_ns=start_ns, end_ns=end_ns, reason=reason.upper(), thread=thread)
            for start_ns, end_ns, reason, thread in timeline.missing
        ],
    )
    write_columns(message, timeline.events, _TIMELINE_FIELDS)
    return message


def read_timeline(timeline: pb.Timeline, thread_count: int) -> Timeline:
    events = read_columns(timeline, EVENT, _TIMELINE_FIELDS)
    require((events["label"] < len(timeline.labels)).all(), "an event has no name")
    require((events["thread"] < thread_count).all(), "an event's thread is not listed")
    labels = tuple(
        Label(label.name, item_at(_SPAN_KINDS, label.kind), label.framework)
        for label in timeline.labels
    )
    missing = tuple(
        Missing(
            each.start_ns, each.end_ns, item_at(_REASONS, each.reason), _thread(each, thread_count)
        )
        for each in timeline.missing
    )
    return Timeline(labels, events, missing)


def write_gpu(gpu: Gpu) -> pb.Gpu:
    # The events index the two tables as they are. The totals may need further entries.
    works = [*gpu.works, *sorted({key.work for key in gpu.totals} - set(gpu.works))]
    origins = [
        *gpu.origins,
        *{*gpu.allocations, *(key.origin for key in gpu.totals)} - set(gpu.origins),
    ]
    work_index = {work: index for index, work in enumerate(works)}
    origin_index = {origin: index for index, origin in enumerate(origins)}
    message = pb.Gpu(
        works=[pb.Work(name=name, kind=kind.upper(), direction=way) for name, kind, way in works],
        origins=[
            pb.Origin(
                thread=thread,
                op=write_op_row(op) if op else None,
                range=within,
                collective=pb.Collective(**collective._asdict()) if collective else None,
                is_captured=is_captured,
            )
            for thread, op, within, collective, is_captured in origins
        ],
        rows=[
            pb.GpuRow(
                work=work_index[key.work],
                origin=origin_index[key.origin],
                device=key.stream.device,
                stream=key.stream.id,
                totals=write_totals(totals),
            )
            for key, totals in gpu.totals.items()
        ],
        allocations=[
            pb.Allocations(origin=origin_index[origin], **sums._asdict())
            for origin, sums in gpu.allocations.items()
        ],
        collective_bytes=[
            pb.CollectiveBytes(collective=pb.Collective(**collective._asdict()), bytes=size)
            for collective, size in gpu.collective_bytes.items()
        ],
    )
    write_columns(message.events, gpu.events, _GPU_FIELDS)
    return message


def read_gpu(gpu: pb.Gpu, thread_count: int, read_row: RowReader = read_totals) -> Gpu:
    works = tuple(
        Work(each.name, item_at(GPU_KINDS, each.kind), each.direction) for each in gpu.works
    )
    origins = tuple(
        Origin(
            thread=_thread(each, thread_count),
            op=read_op_key(each.op) if each.HasField("op") else None,
            range=optional(each, "range"),
            collective=_collective(each.collective) if each.HasField("collective") else None,
            is_captured=each.is_captured,
        )
        for each in gpu.origins
    )
    op_threads = (origin.op.thread for origin in origins if origin.op)
    require(max(op_threads, default=-1) < thread_count, "a row's thread is not listed")
    totals = {
        GpuKey(
            item_at(works, row.work), item_at(origins, row.origin), Stream(row.device, row.stream)
        ): read_row(row.totals)
        for row in gpu.rows
    }
    require(len(totals) == len(gpu.rows), "a row is repeated")
    events = read_columns(gpu.events, GPU_EVENT, _GPU_FIELDS)
    require((events["work"] < len(works)).all(), "a GPU event has no name")
    require((events["origin"] < len(origins)).all(), "a GPU event has no origin")
    allocations = {
        item_at(origins, row.origin): Allocations(**read_fields(row, Allocations._fields))
        for row in gpu.allocations
    }
    sizes = {_collective(row.collective): row.bytes for row in gpu.collective_bytes}
    return Gpu(totals, works, origins, events, allocations=allocations, collective_bytes=sizes)


def _collective(message: pb.Collective) -> Collective:
    return Collective(message.name, message.ranks or None)


def write_counter(counter: CounterSeries) -> pb.Counter:
    return pb.Counter(
        name=counter.name,
        unit=counter.unit,
        device=counter.device,
        source=counter.source,
        time_deltas_ns=np.diff(counter.times_ns, prepend=0).tolist(),
        values=counter.values.tolist(),
    )


def read_counter(counter: pb.Counter) -> CounterSeries:
    deltas_ns = np.array(counter.time_deltas_ns, np.int64)
    values = np.array(counter.values, np.float64)
    require(len(deltas_ns) == len(values), "a counter's columns differ")
    require((deltas_ns[1:] >= 0).all() and np.isfinite(values).all(), "a counter is out of range")
    labels = read_fields(counter, ("name", "unit", "device", "source"))
    return CounterSeries(times_ns=deltas_ns.cumsum(), values=values, **labels)


def item_at(items: Sequence[_Item], index: int) -> _Item:
    require(0 <= index < len(items), "it refers to something that it does not list")
    return items[index]


def _thread(message: Message, thread_count: int) -> int | None:
    thread = optional(message, "thread")
    return None if thread is None else item_at(range(thread_count), thread)


def write_columns(message: Message, events: NDArray[np.void], fields: Mapping[str, str]) -> None:
    for name, field in fields.items():
        column: NDArray[Any] = events[name].ravel()
        getattr(message, field).extend(
            (np.diff(column, prepend=0) if "deltas" in field else column).tolist()
        )


def read_columns(
    message: Message, dtype: np.dtype[np.void], fields: Mapping[str, str]
) -> NDArray[np.void]:
    events = np.empty(len(getattr(message, fields["start_ns"])), dtype)
    if not any(getattr(message, field) for field in fields.values()):
        return events
    for name, field in fields.items():
        column = np.array(getattr(message, field), np.int64)
        require(column.size == events[name].size, "its timeline's columns differ")
        column = (column.cumsum() if "deltas" in field else column).reshape(events[name].shape)
        events[name] = column
        fits = (events[name] == column) & (column > -MAX_TIME_NS) & (column < MAX_TIME_NS)
        require(fits.all(), "an event is out of range")
    require((events["duration_ns"] >= 0).all(), "an event ends before it starts")
    return events

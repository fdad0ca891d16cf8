"""Converts a process's memory to and from its message."""

from __future__ import annotations

from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.formats.snapshot.totals import optional, require
from opprof.model.memory import Level, Memory, Period, TensorBytes, TensorKey, Tensors


def write_memory(memory: Memory) -> pb.Memory:
    return pb.Memory(
        rss_bytes=memory.rss_bytes,
        peak_rss_bytes=memory.peak_rss_bytes,
        held=[pb.Memory.Level(**each._asdict()) for each in memory.held],
        available_bytes=memory.available_bytes,
        is_limited_by_cgroup=memory.limit == "cgroup",
        tensors=_write_tensors(memory.tensors) if memory.tensors else None,
    )


def read_memory(message: pb.Memory) -> Memory:
    return Memory(
        rss_bytes=optional(message, "rss_bytes"),
        peak_rss_bytes=optional(message, "peak_rss_bytes"),
        held=tuple(
            Level(*(getattr(each, name) for name in Level._fields)) for each in message.held
        ),
        available_bytes=optional(message, "available_bytes"),
        limit="cgroup" if message.is_limited_by_cgroup else "machine",
        tensors=_read_tensors(message.tensors) if message.HasField("tensors") else None,
    )


def _write_tensors(tensors: Tensors) -> pb.Tensors:
    return pb.Tensors(
        start_ns=tensors.start_ns,
        end_ns=tensors.end_ns,
        is_partial=tensors.is_partial,
        is_leak_check=tensors.is_leak_check,
        periods=[pb.Tensors.Period(**each._asdict()) for each in tensors.periods],
        groups=[
            pb.Tensors.Group(
                **key._asdict(),
                **sizes._asdict(),
                floors=tensors.floors.get(key, ()),
                source=tensors.source_lines.get(key.line or ""),
            )
            for key, sizes in tensors.groups.items()
        ],
    )


def _read_tensors(message: pb.Tensors) -> Tensors:
    groups = {
        TensorKey(*(optional(group, name) for name in TensorKey._fields)): group
        for group in message.groups
    }
    floors = {key: tuple(group.floors) for key, group in groups.items() if group.floors}
    are_whole = all(len(each) == len(message.periods) - 1 for each in floors.values())
    require(are_whole, "the floors of its tensors do not match their periods")
    return Tensors(
        start_ns=message.start_ns,
        end_ns=message.end_ns,
        is_partial=message.is_partial,
        is_leak_check=message.is_leak_check,
        groups={
            key: TensorBytes(group.live_bytes, group.bytes_at_peak) for key, group in groups.items()
        },
        periods=tuple(Period(each.start_ns, each.step_index) for each in message.periods),
        floors=floors,
        source_lines={each.line: each.source for each in message.groups if each.HasField("source")},
    )

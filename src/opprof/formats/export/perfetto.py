"""Perfetto's protobuf trace."""

from __future__ import annotations

from collections.abc import Iterator

from opprof.analysis.profile import Profile
from opprof.formats.export import perfetto_pb2 as pb
from opprof.formats.export import tracks
from opprof.formats.export.slices import Slice
from opprof.formats.output_file import Kind

_FIRST_PACKET = pb.TracePacket(
    trusted_packet_sequence_id=1, sequence_flags=pb.TracePacket.SEQ_INCREMENTAL_STATE_CLEARED
)
KIND = Kind(
    "a Perfetto trace that opprof exported", pb.Trace(packet=[_FIRST_PACKET]).SerializeToString()
)

_PACKETS_PER_CHUNK = 10_000

_Track = tracks.SliceTrack | tracks.CounterTrack


def as_perfetto(profile: Profile) -> Iterator[bytes]:
    """Yields the trace in chunks. Trace messages that follow each other are read as one."""
    writer = _Writer()
    trace = pb.Trace(packet=[_FIRST_PACKET])
    for entry in tracks.entries(profile):
        writer.fill(trace.packet.add(trusted_packet_sequence_id=1), entry)
        if len(trace.packet) == _PACKETS_PER_CHUNK:
            yield trace.SerializeToString()
            trace = pb.Trace()
    yield trace.SerializeToString()


class _Writer:
    def __init__(self) -> None:
        self._uuids: dict[int | _Track, int] = {}  # a process is under its pid
        self._name_ids: dict[str, int] = {}

    def fill(self, packet: pb.TracePacket, entry: tracks.Entry) -> None:
        if not isinstance(entry, tracks.Begin | tracks.End | tracks.Sample):
            self._describe(packet.track_descriptor, entry)
            return
        packet.timestamp = entry.time_ns
        event = packet.track_event
        event.track_uuid = self._uuids[entry.track]
        if isinstance(entry, tracks.Begin):
            self._begin(packet, entry.slice)
        elif isinstance(entry, tracks.End):
            event.type = pb.TrackEvent.TYPE_SLICE_END
        else:
            event.type = pb.TrackEvent.TYPE_COUNTER
            event.double_counter_value = entry.value

    def _describe(
        self, descriptor: pb.TrackDescriptor, track: tracks.ProcessTrack | _Track
    ) -> None:
        descriptor.uuid = len(self._uuids) + 1
        if isinstance(track, tracks.ProcessTrack):
            self._uuids[track.pid] = descriptor.uuid
            descriptor.process.pid, descriptor.process.process_name = track.pid, track.name
            return
        self._uuids[track] = descriptor.uuid
        if isinstance(track, tracks.SliceTrack) and track.is_thread:
            thread = descriptor.thread
            thread.pid, thread.tid, thread.thread_name = track.pid, track.tid, track.name
            return
        descriptor.name = track.name
        descriptor.parent_uuid = self._uuids[track.pid]
        if isinstance(track, tracks.CounterTrack):
            descriptor.counter.unit_name = track.unit

    def _begin(self, packet: pb.TracePacket, each: Slice) -> None:
        # Each name is written once, as a kernel's can be thousands of characters long.
        if each.name not in self._name_ids:
            self._name_ids[each.name] = len(self._name_ids) + 1
            packet.interned_data.event_names.add(iid=len(self._name_ids), name=each.name)
        packet.sequence_flags = pb.TracePacket.SEQ_NEEDS_INCREMENTAL_STATE
        event = packet.track_event
        event.type = pb.TrackEvent.TYPE_SLICE_BEGIN
        event.name_iid = self._name_ids[each.name]
        event.categories.append(each.category)
        event.flow_ids.extend(each.arrows_out)
        event.terminating_flow_ids.extend(each.arrows_in)
        for name, value in each.arguments.items():
            if isinstance(value, str):
                event.debug_annotations.add(name=name, string_value=value)
            else:
                event.debug_annotations.add(name=name, int_value=value)

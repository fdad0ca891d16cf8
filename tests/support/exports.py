"""Reads Perfetto, Chrome and pprof exports back into plain values."""

import gzip
import json
from collections import Counter, defaultdict
from decimal import Decimal
from typing import NamedTuple

from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as perfetto

from opprof.formats.export import pprof_pb2
from opprof.formats.export.chrome import as_chrome
from opprof.formats.export.perfetto import as_perfetto
from opprof.formats.export.pprof import as_pprof


class Slice(NamedTuple):
    pid: int
    track: str
    category: str
    name: str
    start_ns: int
    duration_ns: int


class Read(NamedTuple):
    processes: dict
    slices: list
    details: dict  # by slice
    arrows: list  # pairs of slices
    samples: list


def read_perfetto(profile):
    trace = perfetto.Trace.FromString(b"".join(as_perfetto(profile)))
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size
    read, tracks, names = Read({}, [], {}, [], []), {}, {}
    stacks, sources, targets = defaultdict(list), {}, {}
    # As the trace processor does. An end then closes whichever slice began last.
    for packet in sorted(trace.packet, key=lambda packet: packet.timestamp):
        track, event = packet.track_descriptor, packet.track_event
        if track.HasField("process"):
            read.processes[track.process.pid] = track.process.process_name
            tracks[track.uuid] = track.process.pid, None
        elif track.HasField("thread"):
            tracks[track.uuid] = track.thread.pid, track.thread.thread_name
        elif track.uuid:
            tracks[track.uuid] = tracks[track.parent_uuid][0], track.name
        elif event.type == event.TYPE_COUNTER:
            read.samples.append(
                (tracks[event.track_uuid][1], packet.timestamp, event.double_counter_value)
            )
        elif event.type == event.TYPE_SLICE_BEGIN:
            stacks[event.track_uuid].append(packet)
        elif event.type == event.TYPE_SLICE_END:
            names = names or {
                name.iid: name.name
                for each in trace.packet
                for name in each.interned_data.event_names
            }
            first = stacks[event.track_uuid].pop()
            begin, times = first.track_event, (first.timestamp, packet.timestamp - first.timestamp)
            found = Slice(
                *tracks[event.track_uuid], *begin.categories, names[begin.name_iid], *times
            )
            read.slices.append(found)
            read.details[found] = {
                each.name: getattr(each, each.WhichOneof("value"))
                for each in begin.debug_annotations
            }
            sources.update(dict.fromkeys(begin.flow_ids, found))
            targets.update(dict.fromkeys(begin.terminating_flow_ids, found))
    assert not any(stacks.values()) and set(sources) == set(targets)
    return read._replace(arrows=[(sources[each], targets[each]) for each in sources])


def read_chrome(profile):
    events = json.loads(b"".join(as_chrome(profile)), parse_float=Decimal)["traceEvents"]
    read, tracks, ends = Read({}, [], {}, [], []), {}, {"s": {}, "f": {}}
    for event in events:
        kind, name, args = event["ph"], event["name"], event.get("args", {})
        if (kind, name) == ("M", "process_name"):
            read.processes[event["pid"]] = args["name"]
        elif kind == "M":
            tracks[event["tid"]] = event["pid"], args["name"]
        elif kind == "C":
            read.samples.append((name, event["ts"] * 1000, *args.values()))
        elif kind == "X":
            times = event["ts"] * 1000, event["dur"] * 1000
            read.slices.append(Slice(*tracks[event["tid"]], event["cat"], name, *times))
            read.details[read.slices[-1]] = args
        else:
            assert (*tracks[event["tid"]], event["ts"] * 1000) == (
                *read.slices[-1][:2],
                read.slices[-1].start_ns,
            )
            ends[kind][event["id"]] = read.slices[-1]
    assert set(ends["s"]) == set(ends["f"])
    return read._replace(arrows=[(ends["s"][each], ends["f"][each]) for each in ends["s"]])


def op_figures(profile):
    """What an export that holds every event must give back."""
    return {
        (row.op, row.group): (
            row.totals.whole,
            {phase: each.total_ns for phase, each in row.totals.phases.items() if each.total_ns},
        )
        for row in profile.rows("range")
    }


def read_pprof(profile):
    """The values that are not 0, by stack, the outermost frame first."""
    message = pprof_pb2.Profile.FromString(gzip.decompress(b"".join(as_pprof(profile))))
    strings = message.string_table
    functions = {each.id: strings[each.name] for each in message.function}
    frames = {each.id: functions[each.line[0].function_id] for each in message.location}
    stacks = defaultdict(Counter)
    for sample in message.sample:
        stack = tuple(frames[each] for each in reversed(sample.location_id))
        for sample_type, value in zip(message.sample_type, sample.value, strict=True):
            stacks[stack] += {strings[sample_type.type]: value}
    return stacks

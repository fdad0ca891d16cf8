"""What is known about the selected event, in words."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from opprof.analysis.gpu.collectives import bus_bytes_per_second
from opprof.analysis.spans.nesting import NONE
from opprof.formats import text
from opprof.formats.report.collectives import bandwidth
from opprof.formats.text.kernel_names import short_name
from opprof.model.gpu import HOST, UNKNOWN
from opprof.tui.timeline.event_lanes import EventLane, StreamLane, ThreadLane, thread_name
from opprof.tui.timeline.gpu_text import styled_cause
from opprof.tui.timeline.lanes import CounterLane, DeviceLane
from opprof.tui.timeline.ruler import moment
from opprof.tui.timeline.selection import Selection
from opprof.tui.timeline.stack_lanes import StackLane

Fact = tuple[str, str]

_MAX_GAP_CAUSES = 3
_SIDES = {"H": "host", "D": "device", "P": "device", "A": "array"}


class Description(NamedTuple):
    name: str
    kind: str
    facts: list[Fact]
    full_name: str = ""


def describe(selection: Selection, run_start_ns: int) -> Description:
    lane, index = selection.lane, selection.index
    start_ns, end_ns = selection.span
    duration_ns, offset_ns = end_ns - start_ns, start_ns - run_start_ns
    took = ("Took", text.duration(duration_ns) if duration_ns else "less than a tick of the clock")
    finest_ns = 1 if offset_ns % 1000 else 1000  # old traces have whole microseconds
    at = ("At", moment(offset_ns, min(max(duration_ns // 10, finest_ns), 10**6)))
    if isinstance(lane, CounterLane):
        kind = " from ".join(filter(None, ["counter", text.printable(lane.counter.source)]))
        value = ("Value", lane.show(float(lane.counter.values[index])))
        return Description(lane.title, kind, [value, at, ("Highest", lane.show(lane.highest))])
    if isinstance(lane, DeviceLane):
        facts = [("For", took[1]), at, *_gap_facts(lane, index)]
        return Description(f"{lane.group} idle", "gap", facts)
    if isinstance(lane, StackLane):
        top, *callers = (text.printable(each.label()) for each in reversed(lane.frames(index)))
        facts = [("For", f"≈{took[1]}"), at, *[("From", each) for each in callers[:1]]]
        return Description(top, f"sampled on {lane.group}", facts, " ← ".join(callers[1:]))
    assert isinstance(lane, EventLane)
    name = lane.name(lane.name_number(index))
    if isinstance(lane, StreamLane):
        work = lane.activity.gpu.works[lane.name_number(index)]
        full_name = text.printable(work.name)
        facts = [took, *_work_facts(lane, lane.activity.gpu.events[lane.rows[index]]), at]
        kind = f"{work.kind} on {lane.group} {lane.title}"
        return Description(name, kind, facts, full_name if full_name != name else "")
    assert isinstance(lane, ThreadLane)
    facts = [took, at, *_launch_facts(selection)]
    return Description(name, f"{lane.kind} on {lane.group}", facts)


def _work_facts(lane: StreamLane, event: np.void) -> Iterator[Fact]:
    gpu = lane.activity.gpu
    work, origin = gpu.works[event["work"]], gpu.origins[event["origin"]]
    size, duration_ns = int(event["bytes"]), int(event["duration_ns"])
    if work.kind == "memcpy":
        yield "From", _memory_location(int(event["source"]), work.direction[:1])
        yield "To", _memory_location(int(event["destination"]), work.direction[-1:])
    if origin.collective and origin.collective.ranks:
        name, ranks = origin.collective.name, text.plural(origin.collective.ranks, "rank")
        yield "Collective", f"{text.printable(name)} of {text.size(size)} among {ranks}"
        yield "Bus bandwidth", bandwidth(bus_bytes_per_second(origin.collective, size, duration_ns))
    elif work.kind == "kernel":
        for title in ("Grid", "Block"):
            sizes = event[title.lower()].tolist()
            yield title, text.MISSING if UNKNOWN in sizes else "×".join(map(str, sizes))
    else:
        yield "Size", text.MISSING if size == UNKNOWN else text.size(size)
        is_known = size != UNKNOWN and duration_ns > 0
        yield "Bandwidth", f"{text.size(size * 1e9 / duration_ns)}/s" if is_known else text.MISSING
    yield "Op", text.printable(origin.op_name.name) if origin.op_name else text.MISSING
    if origin.is_captured:
        yield "Launched by", "the replay of a graph"
    delay_ns = int(event["start_ns"] - event["launch_ns"])
    if event["launch_ns"] == UNKNOWN:
        yield "Launch delay", f"{text.MISSING} (its launch was not seen)"
    elif delay_ns < 0:
        yield "Launch delay", f"{text.MISSING} (the GPU's clock runs behind the CPU's)"
    else:
        yield "Launch delay", text.duration(delay_ns)
    if origin.range is not None:
        yield "Range", text.printable(origin.range)
    if origin.thread is not None:
        yield "By", thread_name(lane.process, origin.thread)


def _memory_location(device: int, side: str) -> str:
    if device == UNKNOWN:
        return _SIDES.get(side, text.MISSING)
    return "host" if device == HOST else f"GPU {device}"


def _gap_facts(lane: DeviceLane, index: int) -> Iterator[Fact]:
    activity = lane.activity
    start_ns, end_ns = lane.track.span(index)
    for cause in activity.causes.between(start_ns, end_ns, _MAX_GAP_CAUSES):
        yield text.percent(cause.idle_ns / (end_ns - start_ns), 0), styled_cause(cause).plain
    if (next_work := activity.gap_enders[index]) != NONE:
        yield "Ended by", short_name(activity.gpu.works[activity.gpu.events["work"][next_work]])


def _launch_facts(selection: Selection) -> Iterator[Fact]:
    if (gpu := selection.lane.process.gpu) and len(rows := selection.launched):
        first = short_name(gpu.works[gpu.events["work"][rows[0]]])
        yield "GPU time", text.duration(int(gpu.events["duration_ns"][rows].sum()))
        yield "Launched", first + (f" and {len(rows) - 1:,} more" if len(rows) > 1 else "")

"""Converts stack samples to and from the snapshot's messages."""

from __future__ import annotations

from typing import get_args

from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.formats.snapshot.events import item_at, read_columns, write_columns
from opprof.formats.snapshot.totals import read_fields, require
from opprof.model.keys import OpName
from opprof.model.stacks import (
    ROOT,
    STACK_INTERVAL,
    Activity,
    ActivityKind,
    Frame,
    Node,
    SampledThread,
    SampleKey,
    SiteKey,
    Stacks,
)
from opprof.model.totals import MAX_TIME_NS, PHASES

_KINDS: tuple[ActivityKind, ...] = get_args(ActivityKind)  # in the order of their enum
_FIELDS = {
    "start_ns": "start_deltas_ns",
    "duration_ns": "durations_ns",
    "stack": "interval_stacks",
    "thread": "interval_threads",
}
_PLAIN_FIELDS = ("rate_hz", "sampled_ns", "unsited_ns", "problem")
_MAX_DEPTH = 1000


def write_stacks(stacks: Stacks) -> pb.Stacks:
    activities: dict[Activity, int] = {}

    def number(activity: Activity) -> int:
        return activities.setdefault(activity, len(activities))

    message = pb.Stacks(
        **{name: getattr(stacks, name) for name in _PLAIN_FIELDS},
        frames=[pb.Stacks.Frame(**frame._asdict()) for frame in stacks.frames],
        stack_parents=[node.parent for node in stacks.nodes],
        stack_frames=[node.frame for node in stacks.nodes],
        threads=[pb.Stacks.Thread(**thread._asdict()) for thread in stacks.threads],
        blocks=[pb.Stacks.Block(site=at, last_line=line) for at, line in stacks.block_ends.items()],
    )
    for (thread, stack, activity, is_idle), ns in stacks.times_ns.items():
        message.sums.add(
            thread=thread, stack=stack, activity=number(activity), is_idle=is_idle, time_ns=ns
        )
    for (site, op, phase), ns in stacks.site_times_ns.items():
        message.site_times.add(site=site, activity=number(Activity("op", op, phase)), time_ns=ns)
    for kind, within, phase in activities:
        name, framework = within or (None, "")
        message.activities.add(kind=kind.upper(), op=name, framework=framework, phase=phase)
    write_columns(message, stacks.intervals, _FIELDS)
    return message


def read_stacks(stacks: pb.Stacks) -> Stacks:
    require(stacks.rate_hz > 0, "its stacks have no rate")
    nodes = _read_nodes(stacks)
    activities = list(map(_read_activity, stacks.activities))
    times_ns = {}
    for row in stacks.sums:
        require(ROOT <= row.stack < len(nodes), "a sample's stack is not listed")
        require(row.thread < len(stacks.threads), "a sample's thread is not listed")
        require(0 < row.time_ns < MAX_TIME_NS, "a sample's time is out of range")
        key = SampleKey(row.thread, row.stack, item_at(activities, row.activity), row.is_idle)
        times_ns[key] = row.time_ns
    site_times_ns = {}
    for at in stacks.site_times:
        _, op, phase = item_at(activities, at.activity)
        require(op is not None, "a line's op has no name")
        assert op is not None
        site_times_ns[SiteKey(at.site, op, phase)] = at.time_ns
    rows = len(stacks.sums) + len(stacks.site_times)
    require(len(times_ns) + len(site_times_ns) == rows, "a row is repeated")
    intervals = read_columns(stacks, STACK_INTERVAL, _FIELDS)
    require((intervals["stack"] < len(nodes)).all(), "a sample's stack is not listed")
    require((intervals["thread"] < len(stacks.threads)).all(), "a sample's thread is not listed")
    return Stacks(
        **read_fields(stacks, _PLAIN_FIELDS),
        frames=tuple(
            Frame(each.function, each.path, each.line, each.package) for each in stacks.frames
        ),
        nodes=nodes,
        threads=tuple(
            SampledThread(**read_fields(each, SampledThread._fields)) for each in stacks.threads
        ),
        times_ns=times_ns,
        site_times_ns=site_times_ns,
        block_ends={block.site: block.last_line for block in stacks.blocks},
        intervals=intervals,
    )


def _read_nodes(stacks: pb.Stacks) -> tuple[Node, ...]:
    require(len(stacks.stack_parents) == len(stacks.stack_frames), "its stacks' columns differ")
    nodes = tuple(map(Node, stacks.stack_parents, stacks.stack_frames))
    depths = {ROOT: 0}
    for number, (parent, frame) in enumerate(nodes):
        require(parent in depths and frame < len(stacks.frames), "a stack's frame is not listed")
        depths[number] = depths[parent] + 1
    require(max(depths.values()) <= _MAX_DEPTH, "a stack is too deep")
    return nodes


def _read_activity(activity: pb.Stacks.Activity) -> Activity:
    phase = next((each for each in PHASES if each == activity.phase), None)
    require(phase is not None or not activity.HasField("phase"), "a phase is of an unknown kind")
    op = OpName(activity.op, activity.framework) if activity.HasField("op") else None
    return Activity(item_at(_KINDS, activity.kind), op, phase)

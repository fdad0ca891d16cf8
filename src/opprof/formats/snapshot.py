"""A Profile to and from the Snapshot message."""

from __future__ import annotations

from typing import get_args

import numpy as np

from opprof.formats import snapshot_pb2 as pb
from opprof.model.histogram import BUCKET_COUNT, Histogram
from opprof.model.process import OpKey, OpName, OpSlices, Process, RangeKey, Slices
from opprof.model.profile import Profile
from opprof.model.timeline import EVENT, Label, SpanKind, Timeline
from opprof.model.totals import PHASES, Timing, Totals
from opprof.version import VERSION

MAGIC = "opprof"
END_MARKER = "end"
FORMAT_VERSION = 1

_KINDS: tuple[SpanKind, ...] = get_args(SpanKind)  # in the order of Label.Kind


def to_message(profile: Profile) -> pb.Snapshot:
    return pb.Snapshot(
        magic=MAGIC,
        format_version=FORMAT_VERSION,
        opprof_version=VERSION,
        nested=profile.nested,
        processes=map(_write_process, profile.processes),
        warnings=profile.run_warnings,
        exit_code=profile.exit_code,
        end_marker=END_MARKER,
    )


def from_message(snapshot: pb.Snapshot) -> Profile:
    """Raises ValueError if the message contradicts itself."""
    processes = tuple(map(_read_process, snapshot.processes))
    exit_code = snapshot.exit_code if snapshot.HasField("exit_code") else None
    return Profile(processes, snapshot.nested, tuple(snapshot.warnings), exit_code)


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _write_process(process: Process) -> pb.Process:
    return pb.Process(
        id=process.id,
        epoch=process.epoch,
        pid=process.pid,
        host=process.host,
        command=process.command,
        rank=process.rank,
        exit_code=process.exit_code,
        frameworks=[pb.Framework(name=name, version=v) for name, v in process.frameworks.items()],
        wall_offset_ns=process.wall_offset_ns,
        start_ns=process.start_ns,
        end_ns=process.end_ns,
        threads=[pb.Thread(tid=tid) for tid in process.threads],
        ops=[
            pb.OpRow(**op._asdict(), thread=thread, range=within, totals=_write_totals(totals))
            for (op, thread, within), totals in process.ops.items()
        ],
        ranges=[
            pb.RangeRow(name=name, thread=thread, totals=_write_totals(totals))
            for (name, thread), totals in process.ranges.items()
        ],
        slices=pb.Slices(
            ends_ns=process.slices.ends_ns,
            ops=[
                pb.OpSlices(**op._asdict(), **columns._asdict())
                for op, columns in process.slices.ops.items()
            ],
        ),
        timeline=_write_timeline(process.timeline),
        lost_events=process.lost_events,
        warnings=process.warnings,
    )


def _read_process(process: pb.Process) -> Process:
    ops = {
        OpKey(
            OpName(row.name, row.framework),
            row.thread,
            row.range if row.HasField("range") else None,
        ): _read_totals(row.totals)
        for row in process.ops
    }
    ranges = {RangeKey(row.name, row.thread): _read_totals(row.totals) for row in process.ranges}
    _require(len(ops) + len(ranges) == len(process.ops) + len(process.ranges), "a row is repeated")
    threads = {key.thread for key in ops} | {key.thread for key in ranges}
    _require(max(threads, default=-1) < len(process.threads), "a row's thread is not listed")
    return Process(
        id=process.id,
        epoch=process.epoch,
        pid=process.pid,
        host=process.host,
        command=tuple(process.command),
        rank=process.rank if process.HasField("rank") else None,
        exit_code=process.exit_code if process.HasField("exit_code") else None,
        frameworks={framework.name: framework.version for framework in process.frameworks},
        wall_offset_ns=process.wall_offset_ns,
        start_ns=process.start_ns,
        end_ns=process.end_ns,
        threads=tuple(thread.tid if thread.HasField("tid") else None for thread in process.threads),
        ops=ops,
        ranges=ranges,
        slices=_read_slices(process.slices),
        timeline=_read_timeline(process.timeline, len(process.threads)),
        lost_events=process.lost_events,
        warnings=tuple(process.warnings),
    )


def _write_timing(timing: Timing) -> pb.Timing:
    return pb.Timing(
        calls=timing.calls, total_ns=timing.total_ns, min_ns=timing.min_ns, max_ns=timing.max_ns
    )


def _read_timing(timing: pb.Timing) -> Timing:
    _require(timing.calls, "a row has no calls")
    return Timing(
        timing.calls,
        timing.total_ns,
        timing.min_ns if timing.HasField("min_ns") else None,
        timing.max_ns if timing.HasField("max_ns") else None,
    )


def _write_totals(totals: Totals) -> pb.Totals:
    return pb.Totals(
        whole=_write_timing(totals.whole),
        first_bucket=totals.histogram.first_bucket,
        bucket_counts=totals.histogram.counts.tolist(),
        approximate=totals.approximate,
        **{str(phase): _write_timing(timing) for phase, timing in totals.phases.items()},
    )


def _read_totals(totals: pb.Totals) -> Totals:
    counts = np.array(totals.bucket_counts, np.int64)
    fits = totals.first_bucket + len(counts) <= BUCKET_COUNT
    _require(fits and (counts >= 0).all(), "a histogram is out of range")
    return Totals(
        _read_timing(totals.whole),
        {phase: _read_timing(getattr(totals, phase)) for phase in PHASES if totals.HasField(phase)},
        Histogram.of(counts, totals.first_bucket),
        totals.approximate,
    )


def _read_slices(slices: pb.Slices) -> Slices:
    ops = {
        OpName(op.name, op.framework): OpSlices(
            tuple(op.calls), tuple(op.total_ns), tuple(op.self_ns)
        )
        for op in slices.ops
    }
    lengths = {len(column) for columns in ops.values() for column in columns}
    _require(lengths <= {len(slices.ends_ns)}, "its slices differ in length")
    return Slices(tuple(slices.ends_ns), ops)


def _write_timeline(timeline: Timeline) -> pb.Timeline:
    events = timeline.events
    return pb.Timeline(
        labels=[
            pb.Label(name=label.name, kind=label.kind.upper(), framework=label.framework)
            for label in timeline.labels
        ],
        start_deltas_ns=np.diff(events["start_ns"], prepend=0).tolist(),
        durations_ns=events["duration_ns"].tolist(),
        label_indexes=events["label"].tolist(),
        threads=events["thread"].tolist(),
        depths=events["depth"].tolist(),
    )


def _read_timeline(timeline: pb.Timeline, thread_count: int) -> Timeline:
    columns = {
        "start_ns": np.array(timeline.start_deltas_ns, np.int64).cumsum(),
        "duration_ns": np.array(timeline.durations_ns, np.int64),
        "label": np.array(timeline.label_indexes, np.int64),
        "thread": np.array(timeline.threads, np.int64),
        "depth": np.array(timeline.depths, np.int64),
    }
    _require(len({len(each) for each in columns.values()}) == 1, "its timeline's columns differ")
    _require((columns["label"] < len(timeline.labels)).all(), "an event has no name")
    _require((columns["thread"] < thread_count).all(), "an event's thread is not listed")
    _require(all(0 <= each.kind < len(_KINDS) for each in timeline.labels), "a label has no kind")
    events = np.empty(len(timeline.depths), EVENT)
    for name, column in columns.items():
        events[name] = column
    labels = (Label(label.name, _KINDS[label.kind], label.framework) for label in timeline.labels)
    return Timeline(tuple(labels), events)

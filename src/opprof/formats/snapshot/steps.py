"""Converts steps and the threads' times to and from the snapshot's messages."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.formats.snapshot.events import read_gpu, read_timeline, write_gpu, write_timeline
from opprof.formats.snapshot.totals import read_fields, read_totals, require, write_totals
from opprof.model.keys import OpName
from opprof.model.steps import KeptStep, OpSum, Steps
from opprof.model.thread_time import ThreadTime
from opprof.model.totals import MAX_TIME_NS


def write_steps(steps: Steps) -> pb.Steps:
    return pb.Steps(
        are_marked=steps.are_marked,
        totals=write_totals(steps.totals),
        start_ns=steps.start_ns,
        end_ns=steps.end_ns,
        ops=[
            pb.Steps.Op(**op._asdict(), calls=round(calls), self_ns=round(self_ns))
            for op, (calls, self_ns) in steps.ops.items()
        ],
        slowest=map(_write_kept, steps.slowest),
        typical=_write_kept(steps.typical) if steps.typical else None,
    )


def read_steps(steps: pb.Steps, thread_count: int) -> Steps:
    return Steps(
        **read_fields(steps, ("are_marked", "start_ns", "end_ns")),
        totals=read_totals(steps.totals),
        ops={OpName(op.name, op.framework): OpSum(op.calls, op.self_ns) for op in steps.ops},
        slowest=tuple(_read_kept(step, thread_count) for step in steps.slowest),
        typical=_read_kept(steps.typical, thread_count) if steps.HasField("typical") else None,
    )


def _write_kept(step: KeptStep) -> pb.Steps.Kept:
    return pb.Steps.Kept(
        number=step.number,
        thread=step.thread,
        start_ns=step.start_ns,
        duration_ns=step.duration_ns,
        timeline=write_timeline(step.timeline),
        gpu=write_gpu(step.gpu) if step.gpu else None,
    )


def _read_kept(step: pb.Steps.Kept, thread_count: int) -> KeptStep:
    require(step.thread < thread_count, "a step's thread is not listed")
    end_ns = step.start_ns + step.duration_ns
    require(0 <= step.start_ns <= end_ns < MAX_TIME_NS, "a step's time is impossible")
    return KeptStep(
        **read_fields(step, ("number", "thread", "start_ns", "duration_ns")),
        timeline=read_timeline(step.timeline, thread_count),
        gpu=read_gpu(step.gpu, thread_count) if step.HasField("gpu") else None,
    )


def write_thread_times(times: Mapping[int, ThreadTime]) -> list[pb.ThreadTime]:
    return [pb.ThreadTime(thread=thread, **time._asdict()) for thread, time in times.items()]


def read_thread_times(times: Iterable[pb.ThreadTime]) -> dict[int, ThreadTime]:
    found = {each.thread: ThreadTime(**read_fields(each, ThreadTime._fields)) for each in times}
    durations = (ns or 0 for time in found.values() for ns in time[2:])
    require(min(durations, default=0) >= 0, "a thread's time is negative")
    return found

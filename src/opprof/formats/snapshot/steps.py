"""Converts steps, loaders and the threads' times to and from the snapshot's messages."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.formats.snapshot.events import read_gpu, read_timeline, write_gpu, write_timeline
from opprof.formats.snapshot.totals import read_fields, read_totals, require, write_totals
from opprof.model.keys import OpName
from opprof.model.loaders import Loader, Loaders, LoaderWait
from opprof.model.steps import STEP_KINDS, STEP_PARTS, KeptStep, OpSum, PartTimes, StepKind, Steps
from opprof.model.thread_time import PAUSE_KINDS, PauseCause, ThreadTime
from opprof.model.totals import MAX_TIME_NS

_THREAD_FIGURES = tuple(name for name in ThreadTime._fields if name != "pauses_ns")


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
        kind="" if steps.kind in ("model", "marked") else steps.kind,
        parts=_write_parts(steps.parts_ns),
        thread=steps.thread,
        prefill=write_totals(steps.prefill) if steps.prefill else None,
        decode=write_totals(steps.decode) if steps.decode else None,
        steps_without_ops=steps.steps_without_ops,
    )


def read_steps(steps: pb.Steps, thread_count: int) -> Steps:
    require(not steps.thread or steps.thread < thread_count, "the steps' thread is not listed")
    kind: StepKind = next((each for each in STEP_KINDS if each == steps.kind), "model")
    return Steps(
        **read_fields(steps, ("start_ns", "end_ns", "thread", "steps_without_ops")),
        kind="marked" if steps.are_marked else kind,
        totals=read_totals(steps.totals),
        ops={OpName(op.name, op.framework): OpSum(op.calls, op.self_ns) for op in steps.ops},
        slowest=tuple(_read_kept(step, thread_count) for step in steps.slowest),
        typical=_read_kept(steps.typical, thread_count) if steps.HasField("typical") else None,
        parts_ns=_read_parts(steps),
        prefill=read_totals(steps.prefill) if steps.HasField("prefill") else None,
        decode=read_totals(steps.decode) if steps.HasField("decode") else None,
    )


def _write_parts(parts_ns: PartTimes | None) -> pb.Steps.Parts | None:
    if parts_ns is None:
        return None
    return pb.Steps.Parts(**{str(part): ns for part, ns in parts_ns.items()})


def _read_parts(steps: pb.Steps | pb.Steps.Kept) -> PartTimes | None:
    if not steps.HasField("parts"):
        return None
    return {part: ns for part in STEP_PARTS if (ns := getattr(steps.parts, part, 0))}


def _write_kept(step: KeptStep) -> pb.Steps.Kept:
    return pb.Steps.Kept(
        number=step.number,
        thread=step.thread,
        start_ns=step.start_ns,
        duration_ns=step.duration_ns,
        timeline=write_timeline(step.timeline),
        gpu=write_gpu(step.gpu) if step.gpu else None,
        parts=_write_parts(step.parts_ns),
    )


def _read_kept(step: pb.Steps.Kept, thread_count: int) -> KeptStep:
    require(step.thread < thread_count, "a step's thread is not listed")
    end_ns = step.start_ns + step.duration_ns
    require(-MAX_TIME_NS < step.start_ns <= end_ns < MAX_TIME_NS, "a step's time is impossible")
    return KeptStep(
        **read_fields(step, ("number", "thread", "start_ns", "duration_ns")),
        timeline=read_timeline(step.timeline, thread_count),
        gpu=read_gpu(step.gpu, thread_count) if step.HasField("gpu") else None,
        parts_ns=_read_parts(step),
    )


def write_loaders(loaders: Loaders) -> list[pb.Loader]:
    return [pb.Loader(**loader._asdict(), **wait._asdict()) for loader, wait in loaders.items()]


def read_loaders(loaders: Iterable[pb.Loader], thread_count: int) -> Loaders:
    found = {
        Loader(**read_fields(each, Loader._fields)): LoaderWait(
            **read_fields(each, LoaderWait._fields)
        )
        for each in loaders
    }
    require(all(each.thread < thread_count for each in found), "a loader's thread is not listed")
    return found


def write_thread_times(times: Mapping[int, ThreadTime]) -> list[pb.ThreadTime]:
    return [
        pb.ThreadTime(
            thread=thread,
            **{name: getattr(time, name) for name in _THREAD_FIGURES},
            pauses=[
                pb.ThreadTime.Pause(**cause._asdict(), total_ns=ns)
                for cause, ns in time.pauses_ns.items()
            ],
        )
        for thread, time in times.items()
    ]


def read_thread_times(times: Iterable[pb.ThreadTime]) -> dict[int, ThreadTime]:
    return {each.thread: _read_thread_time(each) for each in times}


def _read_thread_time(time: pb.ThreadTime) -> ThreadTime:
    figures = read_fields(time, _THREAD_FIGURES)
    pauses_ns = {
        PauseCause(**read_fields(each, PauseCause._fields)): each.total_ns
        for each in time.pauses
        if each.kind in PAUSE_KINDS
    }
    amounts = [*(figures[name] or 0 for name in _THREAD_FIGURES[2:]), *pauses_ns.values()]
    require(min(amounts) >= 0, "a thread's time is negative")
    return ThreadTime(**figures, pauses_ns=pauses_ns)

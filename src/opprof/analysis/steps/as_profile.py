"""Turns a kept step into a profile of its own, so that every view can show it."""

from __future__ import annotations

from dataclasses import replace

from opprof.analysis.profile import Profile
from opprof.analysis.replay import Replay
from opprof.analysis.steps.summary import StepStats
from opprof.model.arrays import joined
from opprof.model.process import Process
from opprof.model.steps import KeptStep
from opprof.model.timeline import EVENT, Timeline


def step_profile(kept: StepStats, typical: StepStats | None, *, nested: bool) -> Profile:
    """Makes the step's profile. The typical step is an extra thread that starts with it."""
    whole, step = kept.process, kept.step
    alone = replace(
        whole.without_measurements(),
        start_ns=step.start_ns,
        end_ns=step.end_ns,
        timeline=step.timeline,
        gpu=step.gpu,
        # These are about the whole run.
        warnings=(),
        exit_code=None,
        complete=None,
    )
    replay = Replay(Profile((alone,), nested))
    replay.advance_to(replay.end_ns)
    (counted,) = replay.totals().processes
    process = replace(alone, ops=counted.ops, ranges=counted.ranges)
    if typical is not None and typical.step.number != step.number:
        process = _with_lane_for(typical.step, process)
    return Profile((process,), nested)


def _with_lane_for(typical: KeptStep, process: Process) -> Process:
    own = process.timeline
    lane = len(process.threads)
    shift_ns = process.start_ns - typical.start_ns
    events = typical.timeline.events.copy()
    events["start_ns"] += shift_ns
    events["label"] += len(own.labels)
    events["thread"] = lane
    missing = (
        each._replace(start_ns=each.start_ns + shift_ns, end_ns=each.end_ns + shift_ns, thread=lane)
        for each in typical.timeline.missing
    )
    return replace(
        process,
        threads=(*process.threads, None),
        thread_names={**process.thread_names, lane: "typical"},
        timeline=Timeline(
            own.labels + typical.timeline.labels,
            joined((own.events, events), EVENT),
            (*own.missing, *missing),
        ),
    )

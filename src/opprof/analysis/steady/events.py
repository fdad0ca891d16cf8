"""Finds and cuts the steady state by single events, where no checkpoint marks it.

That is so in a trace, a profile() block, a snapshot of opprof 0.1 and a very short loop.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from opprof.analysis.event_sums import Player
from opprof.analysis.steady.bounds import MAX_WORK_AFTER_STEPS, Work, goes_by_steps
from opprof.analysis.steady.lines import breakdowns_of_part
from opprof.analysis.steps.pauses import pauses_in
from opprof.analysis.steps.summary import StepStats
from opprof.model.keys import OpName
from opprof.model.loaders import Loaders, LoaderWait
from opprof.model.process import Process
from opprof.model.steps import Steps
from opprof.model.thread_time import PauseCause, ThreadTime
from opprof.model.totals import Totals

# Events lack some measurements, so they are used only where much is to be left out.
_MIN_SHARE_LEFT_OUT = 0.25
_MIN_NS_LEFT_OUT = 20_000_000
_MIN_EVENTS = 10
_EDGE_SHARE = 0.05  # of the work, at each end, that may belong to start-up or to the tail
_SLOW_FACTOR = 3
_MAX_SHARE_ASLEEP = 0.1


def steady_by_events(process: Process, *, with_tail: bool = False) -> Process | None:
    """Returns None if there is little to leave out, or if the events do not tell."""
    if len(process.timeline.events) < _MIN_EVENTS:
        return None
    work = Work(process)
    times = process.thread_times.values() or [process]
    first_ns, last_ns = min(each.start_ns for each in times), max(each.end_ns for each in times)
    steps = _without_a_slow_first_step(process) if goes_by_steps(process, work) else None
    if steps:
        is_all = 1 - work.in_steps <= MAX_WORK_AFTER_STEPS
        start_ns, end_ns = steps.start_ns, steps.end_ns if is_all else last_ns
    elif loop := _loop(process, work, first_ns, last_ns):
        start_ns, end_ns = loop
    else:
        return None
    left_out_ns = (last_ns - first_ns) - (end_ns - start_ns)
    if left_out_ns < max((last_ns - first_ns) * _MIN_SHARE_LEFT_OUT, _MIN_NS_LEFT_OUT):
        return None
    end_ns = last_ns if with_tail else end_ns
    # If the earlier events of the loop were not kept, the later ones stand for it.
    if (seen_from_ns := max(start_ns, all_events_from_ns(process))) >= end_ns:
        return None
    part = between(process, seen_from_ns, end_ns)
    startup_ns = process.startup_ns + max(start_ns - process.start_ns, 0)
    loaders = _loader_in(steps, process, (end_ns - seen_from_ns) / (end_ns - start_ns))
    return replace(part, startup_ns=startup_ns, steps=steps, loaders=loaders) if part.ops else None


def all_events_from_ns(process: Process) -> int:
    """Returns the time after which the timeline lacks no event."""
    return max([process.start_ns, *(each.end_ns for each in process.timeline.missing)])


def between(process: Process, start_ns: int, end_ns: int) -> Process:
    """Sums the events that ended in this time. What events do not hold is absent."""
    player = Player(process)
    before, after = player.totals_at(start_ns), player.totals_at(end_ns)
    part = process.until(after).since(before)
    return replace(
        part,
        breakdowns=breakdowns_of_part(process, part, player.totals_at(process.end_ns)),
        thread_times={
            thread: _time_between(time, start_ns, end_ns)._replace(
                pauses_ns=_pauses_between(process, thread, start_ns, end_ns)
            )
            for thread, time in process.thread_times.items()
            if time.start_ns < end_ns and time.end_ns > start_ns
        },
    )


def _loader_in(steps: Steps | None, process: Process, share: float) -> Loaders:
    """Events do not hold a loader's figures. If there is only one, the steps' input is its wait."""
    if steps is None or len(process.loaders) != 1:
        return {}
    [(loader, whole)] = process.loaders.items()
    if not (wait_ns := (steps.parts_ns or {}).get("input", 0)):
        return {}
    # What was left out is the first step's wait, which began an epoch.
    turnover_ns = max(whole.turnover_ns - (whole.wait_ns - wait_ns), 0)
    wait = whole._replace(wait_ns=wait_ns, turnover_ns=turnover_ns)
    return {loader: LoaderWait(*(round(each * share) for each in wait))}


def _time_between(time: ThreadTime, start_ns: int, end_ns: int) -> ThreadTime:
    """Keeps the scheduler's figures only if it does not matter when the thread slept."""
    part = ThreadTime(max(time.start_ns, start_ns), min(time.end_ns, end_ns))
    maybe_asleep_ns = time.end_ns - time.start_ns - time.on_cpu_ns - (time.runnable_ns or 0)
    if maybe_asleep_ns > (part.end_ns - part.start_ns) * _MAX_SHARE_ASLEEP:
        return part
    return part.with_scheduling_of(time)


def _pauses_between(
    process: Process, thread: int, start_ns: int, end_ns: int
) -> dict[PauseCause, int]:
    """Events have no line, so each name's time is divided among its lines as in the whole run."""
    whole_ns = process.thread_times[thread].pauses_ns
    pauses_ns = {cause: 0 for cause in whole_ns if not cause.name}
    for label, ns in pauses_in(process.timeline, thread, start_ns, end_ns).items():
        causes = [cause for cause in whole_ns if cause.name == label.name]
        named_ns = sum(whole_ns[cause] for cause in causes)
        for cause in causes:
            pauses_ns[cause] = round(whole_ns[cause] * min(ns / named_ns, 1))
        for plain in (each for each in whole_ns if each[:2] == (label.framework, "")):
            pauses_ns[plain] += max(ns - named_ns, 0)
    return pauses_ns


def _without_a_slow_first_step(process: Process) -> Steps | None:
    steps = process.steps
    assert steps is not None
    slow_ns = (steps.totals.percentile(50) or 0) * _SLOW_FACTOR
    for step in steps.slowest:
        if step.start_ns == steps.start_ns and step.duration_ns > slow_ns:
            first = Steps(
                kind=steps.kind,
                totals=Totals.of(np.array([step.duration_ns])),
                start_ns=step.start_ns,
                end_ns=step.end_ns,
                ops={} if steps.steps_without_ops else StepStats(process, step).ops,
                parts_ns=step.parts_ns,
                steps_without_ops=min(steps.steps_without_ops, 1),
            )
            return steps.since(first)
    return steps


def _loop(process: Process, work: Work, first_ns: int, last_ns: int) -> tuple[int, int] | None:
    """Returns the time in which the work goes on at its usual pace."""
    timeline = process.timeline
    # A trace whose ranges hold everything, as torch.profiler's steps do, shows only its loop.
    if timeline.missing or any(key.name.startswith("ProfilerStep") for key in process.ranges):
        return None
    by_label = [
        work.weights.get(OpName(name, framework), 0) if kind == "op" else 0
        for name, kind, framework in timeline.labels
    ]
    weights = np.array(by_label, np.float64)[timeline.events["label"]]
    ends_ns, weights = timeline.ends_ns[weights > 0], weights[weights > 0]
    order = ends_ns.argsort()
    ends_ns, done = ends_ns[order], weights[order].cumsum()
    if len(done) < _MIN_EVENTS:
        return None
    early, late = done.searchsorted(np.array([_EDGE_SHARE, 1 - _EDGE_SHARE]) * done[-1])
    if late - early < _MIN_EVENTS // 2:
        return None
    # A pause is part of the loop if the loop's middle has one that is about as long.
    pause_ns = _SLOW_FACTOR * np.diff(ends_ns[early : late + 1]).max()
    edges_ns = np.concatenate([[first_ns], ends_ns, [last_ns]])
    pauses = np.flatnonzero(np.diff(edges_ns) > pause_ns)  # pause N ends with event N
    before, after = pauses[pauses <= early], pauses[pauses > late]
    start_ns = int(ends_ns[before[-1]]) if len(before) else first_ns
    return start_ns, int(edges_ns[after[0]]) if len(after) else last_ns

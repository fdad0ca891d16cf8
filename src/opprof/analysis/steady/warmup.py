"""Leaves the first seconds out of a saved profile, for `report --warmup`."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from opprof.analysis.profile import Profile
from opprof.analysis.steady.events import all_events_from_ns, between
from opprof.errors import OpprofError
from opprof.model.breakdowns import Breakdowns
from opprof.model.process import Checkpoints, Process
from opprof.model.warnings import Warn

# A checkpoint is taken at the first poll after its time.
_LATE_NS = 100_000_000


class _Cut(NamedTuple):
    rest: Process
    at_ns: int  # after the first op
    is_by_events: bool = False


def without_warmup(profile: Profile, seconds: float, *, needs_breakdowns: bool = False) -> Profile:
    """Leaves out this much time after each process's first op. A warning says what was inexact."""
    warmup_ns = round(min(seconds, profile.duration_ns / 1e9 + 1) * 1e9)
    if not warmup_ns or not profile.has_data:
        return profile
    cuts = [_cut(each, warmup_ns, needs_breakdowns) for each in profile.processes]
    rest = replace(profile, processes=tuple(cut.rest for cut in cuts))
    if not rest.has_data:
        raise OpprofError(
            f"--warmup {seconds:g} leaves nothing of a recording of "
            f"{profile.duration_ns / 1e9:.3g} s. Use a shorter one."
        )
    warnings = list(profile.run_warnings)
    farthest_ns = max((cut.at_ns for cut in cuts), key=lambda ns: abs(ns - warmup_ns))
    if abs(farthest_ns - warmup_ns) > _LATE_NS:
        warnings.append(Warn.WARMUP_MOVED.of(asked=seconds, used=farthest_ns / 1e9))
    pairs = zip(cuts, profile.processes, strict=True)
    if any(cut.is_by_events and (whole.steps or whole.breakdowns.kinds) for cut, whole in pairs):
        warnings.append(Warn.WARMUP_BY_EVENTS.of())
    return replace(rest, run_warnings=tuple(warnings))


def _cut(process: Process, warmup_ns: int, needs_breakdowns: bool) -> _Cut:
    """Cuts at the time if that can be done, and otherwise at the next time that allows it."""
    time_ns = process.start_ns + warmup_ns
    if time_ns >= process.end_ns or not (process.ops or process.ranges or process.gpu):
        return _Cut(process.since(process), warmup_ns)
    checkpoints = process.checkpoints
    kept = filter(None, (checkpoints.steady_start, *checkpoints.at_round_times))
    readings = sorted(kept, key=lambda each: each.end_ns)
    later = next((each for each in readings if each.end_ns >= time_ns), None)
    events_ns = max(all_events_from_ns(process), time_ns)
    has_events = len(process.timeline.events) > 0 and events_ns < process.end_ns
    if later and (needs_breakdowns or not has_events or later.end_ns - events_ns <= _LATE_NS):
        return _at_checkpoint(process, later)
    if has_events and not (needs_breakdowns and readings):
        cut = _by_events(process, events_ns, later)
        breakdowns = _exact_rows(cut.rest.breakdowns) if needs_breakdowns else Breakdowns()
        return cut._replace(rest=replace(cut.rest, breakdowns=breakdowns))
    if readings:
        return _at_checkpoint(process, readings[-1])
    raise OpprofError(
        "--warmup needs a timeline or checkpoints to cut by, and this file has neither. "
        "Record again with `opprof record --warmup`."
    )


def _exact_rows(breakdowns: Breakdowns) -> Breakdowns:
    """Drops the weights of ops that have lost their rows. Alone, they give false estimates."""
    ops = {key.op for key in breakdowns.totals}
    weights = {key: each for key, each in breakdowns.weights.items() if key.op in ops}
    return replace(breakdowns, weights=weights)


def _at_checkpoint(process: Process, reading: Process) -> _Cut:
    at_ns = reading.end_ns - process.start_ns
    rest, end = process.since(reading), process.checkpoints.steady_end
    end = end.since(reading) if end and end.end_ns > reading.end_ns else None
    checkpoints = Checkpoints(rest.checkpoints.steady_start, end)
    return _Cut(
        replace(rest, startup_ns=process.startup_ns + at_ns, checkpoints=checkpoints), at_ns
    )


def _by_events(process: Process, time_ns: int, later: Process | None) -> _Cut:
    """Events hold no steps and nothing of the scheduler. Those come from after the checkpoint."""
    at_ns = time_ns - process.start_ns
    rest = between(process, time_ns, process.end_ns)
    if later:
        known = process.since(later)
        times = dict(rest.thread_times)
        for thread, time in times.items():
            if not time.watched_ns:
                times[thread] = time.with_scheduling_of(known.thread_times[thread])
        rest = replace(rest, steps=known.steps, thread_times=times, main_thread=known.main_thread)
    return _Cut(replace(rest, startup_ns=process.startup_ns + at_ns), at_ns, is_by_events=True)

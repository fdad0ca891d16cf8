"""Finds the steps of a trace, and its waits for data loaders."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.spans.index import Track
from opprof.analysis.spans.nesting import NONE
from opprof.formats.traces.step_parts import LOADER, UPDATE, NamedEvents, part_times, track_of
from opprof.formats.traces.threads import Labels, ThreadSpans
from opprof.model.arrays import groups, joined, only_used
from opprof.model.keys import OpName, RangeKey
from opprof.model.loaders import Loader, Loaders, LoaderWait, summed_waits
from opprof.model.steps import (
    SLOWEST_KEPT,
    KeptStep,
    OpSum,
    PartTimes,
    StepKind,
    StepPart,
    Steps,
    summed_by_op,
)
from opprof.model.timeline import EVENT, Missing, Timeline
from opprof.model.totals import Totals

_PROFILER_STEP = re.compile(r"ProfilerStep#")
_MAX_KEPT_EVENTS = 1 << 16  # of each kept step, as in a recording


def loaders_of(ranges: Mapping[RangeKey, Totals]) -> Loaders:
    return summed_waits(
        (
            Loader(thread, workers=0 if "_SingleProcess" in name else None),
            LoaderWait(totals.whole.calls, totals.whole.total_ns),
        )
        for (name, thread), totals in ranges.items()
        if LOADER.match(name)
    )


def steps_of(threads: Sequence[ThreadSpans], labels: Labels) -> Steps | None:
    """Returns torch.profiler's steps, or else the times from one update to the next."""
    named = NamedEvents(labels)
    kind: StepKind = "marked"
    found = [_in_turn(named.among(each.range_events, _PROFILER_STEP)) for each in threads]
    if not any(map(len, found)):
        kind, found = "training", [_iterations(named, each) for each in threads]
    if not any(map(len, found)):
        return None
    index = int(np.argmax([len(each) for each in found]))
    thread, steps = threads[index], found[index]
    durations_ns = steps.ends_ns - steps.starts_ns
    times_ns = part_times(named, thread, threads, steps)

    def parts(chosen: int | slice) -> PartTimes | None:
        # Without a backward pass, a trace does not tell the model's time from the rest.
        if not (times_ns["backward"].any() or times_ns["input"].any()):
            return None
        sums_ns: dict[StepPart, int] = {
            part: int(ns[chosen].sum()) for part, ns in times_ns.items()
        }
        return {part: ns for part, ns in sums_ns.items() if ns > 0}

    def kept(number: int) -> KeptStep:
        start_ns, end_ns = steps.span(number)
        timeline = _timeline(thread, index, labels, start_ns, end_ns)
        return KeptStep(
            number + 1, index, start_ns, end_ns - start_ns, timeline, None, parts(number)
        )

    slowest_first = (-durations_ns).argsort(kind="stable").tolist()
    return Steps(
        kind,
        Totals.of(durations_ns),
        int(steps.starts_ns[0]),
        int(steps.ends_ns[-1]),
        summed_by_op(item for each in threads for item in _ops_in(steps, each, labels)),
        tuple(map(kept, slowest_first[:SLOWEST_KEPT])),
        kept(slowest_first[len(steps) // 2]),
        parts_ns=parts(slice(None)),
        thread=index,
    )


def _in_turn(events: NDArray[np.void]) -> Track:
    """Leaves out the spans that are empty, or that begin before an earlier one has ended."""
    spans = track_of(events)
    earlier_ends_ns = np.append(spans.starts_ns[:1], np.maximum.accumulate(spans.ends_ns)[:-1])
    is_kept = (spans.starts_ns >= earlier_ends_ns) & (spans.ends_ns > spans.starts_ns)
    return Track(spans.starts_ns[is_kept], spans.ends_ns[is_kept])


def _iterations(named: NamedEvents, thread: ThreadSpans) -> Track:
    ends_ns = _in_turn(named.among(thread.range_events, UPDATE)).ends_ns
    fetches_ns = named.among(thread.range_events, LOADER)["start_ns"]
    if len(ends_ns) and len(fetches_ns) > 1:
        # Of several optimizers, the last before the next batch ends the iteration.
        batches = fetches_ns.searchsorted(ends_ns)
        ends_ns = ends_ns[np.append(batches[1:] != batches[:-1], True)]
        if fetches_ns[0] < ends_ns[0]:
            ends_ns = np.append(fetches_ns[0], ends_ns)
    return Track(ends_ns[:-1], ends_ns[1:])


def _ops_in(steps: Track, thread: ThreadSpans, labels: Labels) -> Iterator[tuple[OpName, OpSum]]:
    events = thread.op_events
    is_inside = steps.at(events["start_ns"] + np.maximum(events["duration_ns"] - 1, 0)) != NONE
    self_ns = thread.self_ns[is_inside]
    for (label,), members in groups([events["label"][is_inside]]):
        name, _, framework = labels.all[label]
        yield OpName(name, framework), OpSum(len(members), int(self_ns[members].sum()))


def _timeline(
    thread: ThreadSpans, index: int, labels: Labels, start_ns: int, end_ns: int
) -> Timeline:
    def within(events: NDArray[np.void]) -> NDArray[np.void]:
        first, end = events["start_ns"].searchsorted([start_ns, end_ns])
        return events[first:end]

    columns = [
        within(each) for each in (thread.range_events, thread.op_events, thread.phase_events)
    ]
    missing: tuple[Missing, ...] = ()
    if sum(map(len, columns)) > _MAX_KEPT_EVENTS:
        columns, missing = [], (Missing(start_ns, end_ns, "expired", index),)
    events = joined(columns, EVENT)
    return Timeline(only_used(labels.all, events, "label"), events, missing)

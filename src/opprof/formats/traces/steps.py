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
_PADDLE_STEP = re.compile(r"ProfileStep$")
_RUN = re.compile(r"(InferenceSession\.run|StandaloneExecutor::run)$")
_MAX_KEPT_EVENTS = 1 << 16  # of each kept step, as in a recording


def loaders_of(ranges: Mapping[RangeKey, Totals]) -> Loaders:
    return summed_waits(
        (
            Loader(thread, workers=0 if "SingleProcess" in name else None),
            LoaderWait(totals.whole.calls, totals.whole.total_ns),
        )
        for (name, thread), totals in ranges.items()
        if LOADER.match(name)
    )


def steps_of(threads: Sequence[ThreadSpans], labels: Labels) -> Steps | None:
    """Returns the profiler's steps, or else training iterations, or else the runs of a graph."""
    named = NamedEvents(labels)
    kind, found = next(
        ((kind, found) for kind, found in _candidates(named, threads) if any(map(len, found))),
        (None, []),
    )
    if kind is None:
        return None
    # Any thread may run a graph. Steps of the other kinds are those of one loop.
    chosen = range(len(found)) if kind == "model" else [int(np.argmax(list(map(len, found))))]
    owners = np.concatenate([np.full(len(found[each]), each) for each in chosen])
    starts_ns = np.concatenate([found[each].starts_ns for each in chosen])
    ends_ns = np.concatenate([found[each].ends_ns for each in chosen])
    order = starts_ns.argsort(kind="stable")
    steps, owners = Track(starts_ns[order], ends_ns[order]), owners[order]
    last = int(owners[-1])
    durations_ns = steps.ends_ns - steps.starts_ns
    times_ns = {} if kind == "model" else part_times(named, threads[last], threads, steps)

    def parts(chosen: int | slice) -> PartTimes | None:
        # Without a backward pass, a trace does not tell the model's time from the rest.
        if not (times_ns and (times_ns["backward"].any() or times_ns["input"].any())):
            return None
        sums_ns: dict[StepPart, int] = {
            part: int(ns[chosen].sum()) for part, ns in times_ns.items()
        }
        return {part: ns for part, ns in sums_ns.items() if ns > 0}

    def kept(number: int) -> KeptStep:
        start_ns, end_ns = steps.span(number)
        index = int(owners[number])
        timeline = _timeline(threads[index], index, labels, start_ns, end_ns)
        return KeptStep(
            number + 1, index, start_ns, end_ns - start_ns, timeline, None, parts(number)
        )

    slowest_first = (-durations_ns).argsort(kind="stable").tolist()
    return Steps(
        kind,
        Totals.of(durations_ns),
        int(steps.starts_ns[0]),
        int(steps.ends_ns.max()),
        summed_by_op(item for each in threads for item in _ops_in(steps, each, labels)),
        tuple(map(kept, slowest_first[:SLOWEST_KEPT])),
        kept(slowest_first[len(steps) // 2]),
        parts_ns=parts(slice(None)),
        thread=last,
    )


def _candidates(
    named: NamedEvents, threads: Sequence[ThreadSpans]
) -> Iterator[tuple[StepKind, list[Track]]]:
    """Yields each thread's steps of each kind, the best kind first."""

    def ranges(pattern: re.Pattern[str]) -> list[Track]:
        return [_in_turn(named.among(each.range_events, pattern)) for each in threads]

    yield "marked", ranges(_PROFILER_STEP)
    # Paddle's profiler has one step if the program never calls step(), which is then no step.
    of_paddle = ranges(_PADDLE_STEP)
    if any(len(each) > 1 for each in of_paddle):
        yield "marked", [_without_empty_last(each, threads) for each in of_paddle]
    yield "training", [_iterations(named, each) for each in threads]
    yield "model", ranges(_RUN)


def _without_empty_last(steps: Track, threads: Sequence[ThreadSpans]) -> Track:
    """Leaves out the time from the last call of step() until the profiler stopped."""
    if not len(steps):
        return steps
    starts_ns = (each.op_events["start_ns"] for each in threads)
    if any(len(each) and each[-1] >= steps.starts_ns[-1] for each in starts_ns):
        return steps
    return Track(steps.starts_ns[:-1], steps.ends_ns[:-1])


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

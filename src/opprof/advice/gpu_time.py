"""The judged process's busiest GPU, and the calls during which it fell idle."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.advice.measures import judged_process, wall_ns
from opprof.advice.proposal import Place
from opprof.analysis.gpu.activity import DeviceActivity, device_activities
from opprof.analysis.gpu.attribution import Spans
from opprof.analysis.gpu.call_kinds import CallKind, call_kind
from opprof.analysis.profile import Profile
from opprof.analysis.spans.index import Times, Track
from opprof.analysis.spans.nesting import NONE
from opprof.model.gpu import CALL_ROWS
from opprof.model.keys import OpName

# These go to the driver and may wait for the device. Their stream-ordered forms do neither.
_ALLOCATION = re.compile(r"((cuda|hip)(Malloc|Free)|cuMem(Alloc|Free))(_.*)?")
_MIN_SHARE_OF_A_THIRD = 0.05
_BLOCKING = (CallKind.SYNCHRONISATION, CallKind.COPY, CallKind.ASYNC_COPY)


class Calls(NamedTuple):
    """Calls into the GPU's runtime, in the order of their starts."""

    track: Track
    events: NDArray[np.void]


class GpuTime:
    """Single events cover only a part of a long run. `scale` extends their sums to all of it."""

    def __init__(self, activity: DeviceActivity, observed_ns: int, whole_ns: int) -> None:
        self.activity = activity
        self.observed_ns = observed_ns
        self.scale = whole_ns / observed_ns
        self.gaps = activity.gaps
        self.gap_lengths_ns = self.gaps.ends_ns - self.gaps.starts_ns
        self.timeline = activity.process.timeline

    @cached_property
    def allocations(self) -> Calls:
        return self._calls(lambda name: bool(_ALLOCATION.fullmatch(name)))

    @cached_property
    def waits(self) -> Calls:
        return self._calls(lambda name: call_kind(name) in _BLOCKING)

    @cached_property
    def free_lengths_ns(self) -> Times:
        """Each gap's length, without the time that calls to allocate or free took of it."""
        edges_ns = np.stack([self.gaps.starts_ns, self.gaps.ends_ns], axis=1).ravel()
        return self.gap_lengths_ns - self.allocations.track.covered(edges_ns)[::2]

    @cached_property
    def wait_before_gap(self) -> NDArray[np.intp]:
        """For each gap, the wait during which the GPU ran out of work, or NONE."""
        return self.waits.track.at(self.gaps.starts_ns)

    def main_op(self, calls: NDArray[np.void], weights_ns: Times) -> OpName | None:
        """Returns the op around the calls that weigh most, or None if they are outside any."""
        sums_ns: Counter[int] = Counter()
        for thread in np.unique(calls["thread"]).tolist():
            is_own = calls["thread"] == thread
            starts_ns = calls["start_ns"][is_own]
            labels = Spans(self.timeline, thread, "op").labels_around(starts_ns, starts_ns + 1)
            for label in np.unique(labels).tolist():
                sums_ns[label] += int(weights_ns[is_own][labels == label].sum())
        if not sums_ns or (label := sums_ns.most_common(1)[0][0]) == NONE:
            return None
        name, _, framework = self.timeline.labels[label]
        return None if (op := OpName(name, framework)) in CALL_ROWS else op

    def recur(self, starts_ns: Times, durations_ns: Times) -> bool:
        """Whether each third of the observed time has a fair part of these, unlike set-up."""
        last_ns = int(self.activity.busy.ends_ns.max())
        span_ns = (last_ns - self.observed_ns, last_ns)
        thirds_ns, _ = np.histogram(starts_ns, 3, span_ns, weights=durations_ns)
        return bool(thirds_ns.min() > _MIN_SHARE_OF_A_THIRD * thirds_ns.sum())

    def _calls(self, is_wanted: Callable[[str], bool]) -> Calls:
        labels = self.timeline.labels
        wanted = np.array([each.kind == "call" and is_wanted(each.name) for each in labels], bool)
        events = self.timeline.events.compress(wanted[self.timeline.events["label"]])
        events = events.take(events["start_ns"].argsort(kind="stable"))
        return Calls(Track(events["start_ns"], events["start_ns"] + events["duration_ns"]), events)


def gpu_time(profile: Profile) -> GpuTime | None:
    """Returns None unless a GPU's single events were observed in the steady state."""
    process = judged_process(profile)
    observed = [
        (usage, activity)
        for activity in device_activities(process, is_growing=process.complete is False)
        if (usage := activity.usage(process.start_ns, process.end_ns))
    ]
    if not observed:
        return None
    usage, activity = max(observed, key=lambda each: each[0].busy_share)
    return GpuTime(activity, usage.observed_ns, wall_ns(profile))


def while_gpu_is_idle(profile: Profile, costs_ns: Mapping[Place, float]) -> Mapping[Place, float]:
    """Cuts costs on the CPU down to the time for which they can have kept the GPU waiting."""
    process = judged_process(profile)
    if process.gpu is None or all(place.is_on_gpu for place in costs_ns):
        return costs_ns
    if (gpu := gpu_time(profile)) is None:
        return {}
    idle_ns: Counter[str | None] = Counter()  # by op, with None for between ops
    for cause in gpu.activity.causes.between(process.start_ns, process.end_ns, len(gpu.gaps) * 3):
        if cause.state == "cpu":
            idle_ns[cause.op] += round(cause.idle_ns * gpu.scale)
    all_idle_ns = idle_ns.total()
    counted_ns = {}
    for place, ns in costs_ns.items():
        if place.what in ("thread", "input"):  # ops run within these too
            counted_ns[place] = min(ns, all_idle_ns)
        else:
            op = place.what.name if isinstance(place.what, OpName) else None
            counted_ns[place] = min(ns, idle_ns[op])
            idle_ns[op] -= round(counted_ns[place])
    return counted_ns

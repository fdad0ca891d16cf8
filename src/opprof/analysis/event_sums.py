"""Sums the single events of a process up to a moment, as if it had been read then."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.gpu.attribution import Spans, ranges_of_ops
from opprof.analysis.spans.index import Times, Track
from opprof.analysis.spans.nesting import NONE
from opprof.model.arrays import groups
from opprof.model.gpu import Gpu, GpuKey, Stream
from opprof.model.keys import OpKey, OpName, RangeKey
from opprof.model.process import Process
from opprof.model.timeline import Timeline
from opprof.model.totals import PHASES, Timing, Totals

_Key = TypeVar("_Key", bound=Hashable)
_NOT_SEEN = -1


class _RunningSums(Generic[_Key]):
    """Adds calls to their rows in the order in which they ended."""

    def __init__(
        self,
        starts_ns: Times,
        ends_ns: Times,
        columns: list[NDArray[np.integer]],
        key_of: Callable[..., _Key],
        phases_ns: Times | None = None,
    ) -> None:
        order = ends_ns.argsort(kind="stable")
        self._ends_ns = ends_ns[order]
        self._durations_ns = (ends_ns - starts_ns)[order]
        self._columns = [column[order] for column in columns]
        self._key_of = key_of
        self._phases_ns = None if phases_ns is None else phases_ns[order]
        self._added = 0
        self._rows: dict[_Key, Totals] = {}

    def __len__(self) -> int:
        return len(self._ends_ns)

    def until(self, time_ns: int) -> dict[_Key, Totals]:
        first = self._added
        self._added = int(self._ends_ns.searchsorted(time_ns, "right"))
        for values, members in groups([column[first : self._added] for column in self._columns]):
            key = self._key_of(*values)
            new = self._totals(members + first)
            self._rows[key] = Totals.combined([self._rows[key], new]) if key in self._rows else new
        return dict(self._rows)

    def _totals(self, calls: NDArray[np.intp]) -> Totals:
        columns = () if self._phases_ns is None else self._phases_ns[calls].T
        phases = {
            phase: Timing.of(seen_ns)
            for phase, column in zip(PHASES, columns, strict=False)
            if len(seen_ns := column[column != _NOT_SEEN])
        }
        return Totals.of(self._durations_ns[calls], phases)


class Player:
    """Replays one process, from where its timeline begins."""

    def __init__(self, process: Process) -> None:
        timeline, gpu = process.timeline, process.gpu
        threads = np.unique(timeline.events["thread"]).tolist()
        ranges = {thread: Spans(timeline, thread, "range") for thread in threads}
        self.ops = [_op_sums(timeline, thread, ranges[thread]) for thread in threads]
        self._ranges = [_range_sums(timeline, thread, ranges[thread]) for thread in threads]
        self._gpu = None if gpu is None else _gpu_sums(gpu)
        expired_ns = (each.end_ns for each in timeline.missing if each.reason == "expired")
        lost = tuple(each for each in timeline.missing if each.reason != "expired")
        # The other measurements cover the whole run, and cannot be told apart by time.
        self.process = replace(
            process.without_measurements(),
            start_ns=max([process.start_ns, *expired_ns]),
            lost_events=process.lost_events,
            counters=process.counters,
            timeline=Timeline(timeline.labels, _by_start(timeline.events), lost),
            gpu=replace(gpu, events=_by_start(gpu.events)) if gpu else None,
        )

    def totals_at(self, time_ns: int) -> Process:
        whole = self.process
        return replace(
            whole,
            end_ns=min(time_ns, whole.end_ns),
            exit_code=whole.exit_code if time_ns >= whole.end_ns else None,
            ops={key: row for sums in self.ops for key, row in sums.until(time_ns).items()},
            ranges={key: row for sums in self._ranges for key, row in sums.until(time_ns).items()},
            gpu=None if self._gpu is None else Gpu(self._gpu.until(time_ns)),
            timeline=Timeline(),
            counters=(),
        )

    def with_events(self, totals: Process) -> Process:
        whole, now_ns = self.process, totals.end_ns
        missing = tuple(each for each in whole.timeline.missing if each.start_ns <= now_ns)
        gpu = whole.gpu
        if gpu and totals.gpu:
            gpu = replace(gpu, totals=totals.gpu.totals, events=_begun_by(gpu.events, now_ns))
        counts = (each.times_ns.searchsorted(now_ns, "right") for each in whole.counters)
        return replace(
            totals,
            timeline=Timeline(
                whole.timeline.labels, _begun_by(whole.timeline.events, now_ns), missing
            ),
            gpu=gpu,
            counters=tuple(
                replace(each, times_ns=each.times_ns[:count], values=each.values[:count])
                for each, count in zip(whole.counters, counts, strict=True)
            ),
        )


def _op_sums(timeline: Timeline, thread: int, ranges: Spans) -> _RunningSums[OpKey]:
    labels = timeline.labels
    ops = Spans(timeline, thread, "op")

    def key_of(label: int, within: int) -> OpKey:
        op = OpName(labels[label].name, labels[label].framework)
        return OpKey(op, thread, None if within == NONE else labels[within].name)

    # An op that overlaps a gap in the timeline may lack children or phases, so it is left out.
    missing = Track.of(each[:2] for each in timeline.missing if each.thread in (None, thread))
    whole = missing.covered(np.stack([ops.starts_ns, ops.ends_ns], axis=1).ravel())[::2] == 0
    within = ranges_of_ops(ranges, ops.starts_ns, ops.ends_ns)
    return _RunningSums(
        starts_ns=ops.starts_ns[whole],
        ends_ns=ops.ends_ns[whole],
        columns=[ops.labels[whole], within[whole]],
        key_of=key_of,
        phases_ns=_phases_ns(timeline, thread, ops)[whole],
    )


def _phases_ns(timeline: Timeline, thread: int, ops: Spans) -> Times:
    """Returns each op's time in each of PHASES."""
    durations_ns = ops.ends_ns - ops.starts_ns
    # The extra row takes whatever belongs to the op NONE.
    result = np.full((len(durations_ns) + 1, len(PHASES)), _NOT_SEEN)
    other_ns = np.append(durations_ns, 0)
    np.subtract.at(other_ns, ops.nesting.parents, durations_ns)
    pauses = Spans(timeline, thread, "pause")
    paused = ops.nesting.innermost(pauses.starts_ns, pauses.ends_ns)
    np.subtract.at(other_ns, paused, pauses.ends_ns - pauses.starts_ns)
    spans = Spans(timeline, thread, "phase")
    owners = ops.nesting.innermost(spans.starts_ns, spans.ends_ns)
    for (label,), members in groups([spans.labels]):
        if (name := timeline.labels[label].name) in PHASES:
            column = result[:, PHASES.index(name)]
            lengths_ns = spans.ends_ns - spans.starts_ns
            column[owners[members]] = 0
            np.add.at(column, owners[members], lengths_ns[members])
            np.subtract.at(other_ns, owners[members], lengths_ns[members])
    result[:, PHASES.index("other")] = other_ns.clip(0)
    return result[:-1]


def _range_sums(timeline: Timeline, thread: int, ranges: Spans) -> _RunningSums[RangeKey]:
    def key_of(label: int) -> RangeKey:
        return RangeKey(timeline.labels[label].name, thread)

    return _RunningSums(ranges.starts_ns, ranges.ends_ns, [ranges.labels], key_of)


def _gpu_sums(gpu: Gpu) -> _RunningSums[GpuKey]:
    def key_of(work: int, origin: int, device: int, stream: int) -> GpuKey:
        return GpuKey(gpu.works[work], gpu.origins[origin], Stream(device, stream))

    columns = [gpu.events[name] for name in ("work", "origin", "device", "stream")]
    return _RunningSums(gpu.events["start_ns"], gpu.ends_ns, columns, key_of)


def _by_start(events: NDArray[np.void]) -> NDArray[np.void]:
    return events.take(events["start_ns"].argsort(kind="stable"))


def _begun_by(events: NDArray[np.void], time_ns: int) -> NDArray[np.void]:
    return events[: events["start_ns"].searchsorted(time_ns, "right")]

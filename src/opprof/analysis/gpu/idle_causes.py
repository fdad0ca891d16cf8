"""What the CPU was doing while a GPU stood idle.

Each moment of a gap goes to the thread that launched the work which ended the gap. While that
thread is in no op or call, it goes to any other launching thread that is.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.gpu.attribution import Spans
from opprof.analysis.spans.index import CategorySums, Times, Track
from opprof.analysis.spans.nesting import NONE
from opprof.model.gpu import UNKNOWN, Gpu, Work
from opprof.model.timeline import SpanKind, Timeline

# "queued": the next work had been launched, so the GPU waited for an event or for the driver.
State = Literal["cpu", "queued", "lost"]
_STATES: tuple[State, ...] = ("cpu", "queued", "lost")
_KINDS: tuple[SpanKind, ...] = ("op", "call", "range")
_OP, _CALL, _RANGE = range(3)
_Value = TypeVar("_Value")
_STEP_NUMBER = re.compile(r"#\d+$")


class Cause(NamedTuple):
    """One cause of idle time, identified by its op, else its call, else its range.

    The other fields are set only if they apply to most of that time.
    """

    idle_ns: int
    state: State = "cpu"
    op: str | None = None
    call: str | None = None
    range: str | None = None
    queued: Work | None = None


class IdleCauses:
    def __init__(self, timeline: Timeline, gpu: Gpu, gaps: Track, enders: NDArray[np.intp]) -> None:
        pieces, places, states = _GapPieces(timeline, gpu, gaps, enders).result()
        shape = (len(_STATES), *[max(len(timeline.labels), len(gpu.works)) + 1] * 3)
        self._tally = CategorySums(pieces, np.ravel_multi_index((states, *(places + 1)), shape))
        names = [None, *(label.name for label in timeline.labels)]

        def part(state: int, op: int, call: int, within: int) -> Cause:
            range_name = _without_step_number(names[within])
            if _STATES[state] == "queued":
                return Cause(0, "queued", range=range_name, queued=gpu.works[call - 1])
            return Cause(0, _STATES[state], names[op], names[call], range_name)

        found = np.unravel_index(self._tally.categories, shape)
        self._parts = list(map(part, *(each.tolist() for each in found)))
        numbers: dict[Cause, int] = {}
        self._group_of = np.array(
            [numbers.setdefault(_group_key(part), len(numbers)) for part in self._parts], np.intp
        )
        self._groups = list(numbers)

    def between(self, start_ns: int, end_ns: int, at_most: int) -> list[Cause]:
        """Returns the largest causes in a window. All causes together add up to its idle time."""
        _, times_ns = self._tally.between(start_ns, end_ns)
        sums_ns = np.zeros(len(self._groups), np.int64)
        np.add.at(sums_ns, self._group_of, times_ns)
        largest = (-sums_ns).argsort(kind="stable")[:at_most].tolist()
        return [self._cause(group, times_ns) for group in largest if sums_ns[group] > 0]

    def _cause(self, group: int, times_ns: Times) -> Cause:
        members = np.flatnonzero((self._group_of == group) & (times_ns > 0))
        parts = [self._parts[index] for index in members.tolist()]
        weights = times_ns[members].tolist()
        return self._groups[group]._replace(
            idle_ns=sum(weights),
            call=_majority([part.call for part in parts], weights),
            range=_majority([part.range for part in parts], weights),
            queued=_majority([part.queued for part in parts], weights),
        )


class _GapPieces:
    """Cuts the gaps into pieces within which no thread enters or leaves anything."""

    def __init__(self, timeline: Timeline, gpu: Gpu, gaps: Track, enders: NDArray[np.intp]) -> None:
        self._timeline = timeline
        threads = {origin.thread for origin in gpu.origins if origin.thread is not None}
        self._spans = {
            thread: [Spans(timeline, thread, kind) for kind in _KINDS]
            for thread in sorted(threads) or np.unique(timeline.events["thread"]).tolist()
        }
        ended = enders != NONE
        thread_of = np.array([NONE if each.thread is None else each.thread for each in gpu.origins])
        launchers, launches_ns = np.full(len(gaps), NONE), np.full(len(gaps), UNKNOWN)
        launchers[ended] = thread_of[gpu.events["origin"][enders[ended]]]
        launches_ns[ended] = gpu.events["launch_ns"][enders[ended]]
        queued_ns = self._queued_from(launchers, launches_ns)

        edges = [gaps.starts_ns, gaps.ends_ns, queued_ns[launchers != NONE]]
        edges += (np.array([each.start_ns, each.end_ns]) for each in timeline.missing)
        for spans in (spans for of_thread in self._spans.values() for spans in of_thread):
            edges += (ns[gaps.at(ns) != NONE] for ns in (spans.starts_ns, spans.ends_ns))
        cuts_ns = np.sort(np.concatenate(edges))
        gap_of = gaps.at(cuts_ns[:-1])
        kept = (gap_of != NONE) & (cuts_ns[1:] > cuts_ns[:-1])
        self._pieces = Track(cuts_ns[:-1][kept], cuts_ns[1:][kept])
        self._launchers = launchers[gap_of[kept]]
        self._next_works = np.append(gpu.events["work"], np.uint32(0))[enders[gap_of[kept]]]
        self._is_queued = self._pieces.starts_ns >= queued_ns[gap_of[kept]]

    def result(self) -> tuple[Track, NDArray[np.int64], NDArray[np.int64]]:
        """Returns the pieces, the labels of their ops, calls and ranges, and their states.

        A queued piece has the waiting work in the place of a call.
        """
        pieces = self._pieces
        places = np.full((len(_KINDS), len(pieces)), NONE)
        any_range, best = np.full(len(pieces), NONE), np.full(len(pieces), -1)
        is_lost = np.zeros(len(pieces), np.bool_)
        for thread, spans in self._spans.items():
            here = np.stack(
                [each.labels_around(pieces.starts_ns, pieces.ends_ns) for each in spans]
            )
            lost = Track.of(each[:2] for each in self._timeline.missing if each.thread == thread)
            lost_here = lost.at(pieces.starts_ns) != NONE
            is_working = (here[_OP] != NONE) | (here[_CALL] != NONE) | lost_here
            # A working thread comes before an idle one, and then the launching thread first.
            claim = np.where(is_working, 2, 0) + (self._launchers == thread)
            wins = claim > best
            places[:, wins], best[wins], is_lost[wins] = here[:, wins], claim[wins], lost_here[wins]
            any_range = np.where(any_range == NONE, here[_RANGE], any_range)
        # The backward thread has no ranges of its own, but works within those of the main one.
        places[_RANGE] = np.where(places[_RANGE] == NONE, any_range, places[_RANGE])
        states = np.select([self._is_queued, is_lost], [1, 2], 0)
        places[:_RANGE, states != 0] = NONE
        places[_CALL, self._is_queued] = self._next_works[self._is_queued]
        return pieces, places, states

    def _queued_from(self, launchers: NDArray[np.int64], launches_ns: Times) -> Times:
        """Returns the time at which each launching call returned."""
        queued_ns = np.full(len(launchers), np.iinfo(np.int64).max)
        for thread, spans in self._spans.items():
            own = np.flatnonzero(launchers == thread)
            calls = spans[_CALL]
            found = calls.nesting.innermost(launches_ns[own], launches_ns[own])
            queued_ns[own] = np.maximum(np.append(calls.ends_ns, 0)[found], launches_ns[own])
        return queued_ns


def _without_step_number(name: str | None) -> str | None:
    return None if name is None else _STEP_NUMBER.sub("#N", name)


def _group_key(part: Cause) -> Cause:
    if part.state != "cpu":
        return Cause(0, part.state)
    if part.op is not None:
        return Cause(0, op=part.op)
    return Cause(0, range=part.range) if part.call is None else Cause(0, call=part.call)


def _majority(values: Sequence[_Value], weights: Sequence[int]) -> _Value | None:
    sums: Counter[_Value] = Counter()
    for value, weight in zip(values, weights, strict=True):
        sums[value] += weight
    [(value, weight)] = sums.most_common(1)
    return value if 2 * weight > sum(weights) else None

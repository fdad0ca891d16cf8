"""Works out from a sample's time which op its thread was in.

The answer is certain only in a quiet interval: one in which no op begins or ends, and which is
longer than the uncertainty of that time. So for short ops, only the busy periods are kept.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from opprof.analysis.spans.index import Track
from opprof.instrument import layout
from opprof.model.keys import OpName
from opprof.model.stacks import BETWEEN, MIXED, Activity
from opprof.model.totals import PHASES, Phase
from opprof.sampler.segment.events import Batch, end_ns
from opprof.sampler.segment.mapping import DecodedName
from opprof.sampler.stacks.py_spy_runs import Interval

# py-spy takes the time late: after reading all threads and passing them to its writer thread.
LATENESS_NS = 4_000_000
_MIN_PHASE_NS = 100_000
_MAX_SPANS = 20_000
# An interval of this many mean sampling periods holds a sample, in 99 of 100 cases.
_SURE_PERIODS = 5
# A sample's activity is extended by up to this many periods. Longer gaps have other samples.
_HELD_PERIODS = 3
_PHASE_AT = {layout.Phase[phase.upper()].value: phase for phase in PHASES}


class _Span(NamedTuple):
    start_ns: int
    end_ns: int
    name: int


class OpTimes:
    """The times of one thread's recent ops and phases."""

    def __init__(self) -> None:
        self._busy: deque[tuple[int, int]] = deque(maxlen=_MAX_SPANS)
        self._ops: deque[_Span] = deque(maxlen=_MAX_SPANS)
        self._phases: deque[_Span] = deque(maxlen=_MAX_SPANS)
        self.known_until_ns = 0  # an op shows only when it ends, so one may be open since then
        self.last_event_ns = 0

    def add(self, batch: Batch) -> None:
        events = batch.events
        if batch.follows_a_loss:
            self._busy.append((self.known_until_ns, end_ns(events[0])))
        spans, durations_ns = events["span"], events["duration_ns"].view(np.int64)
        is_op = spans == layout.Span.OP
        is_long = is_op & (durations_ns >= LATENESS_NS)
        is_phase = (spans == layout.Span.PHASE) & (durations_ns >= _MIN_PHASE_NS)
        for kept, chosen in ((self._ops, is_long), (self._phases, is_phase)):
            rows = events[["start_ns", "duration_ns", "name"]][chosen].tolist()
            kept.extend(_Span(start, start + duration, name) for start, duration, name in rows)
        if len(short := np.flatnonzero(is_op & ~is_long)):
            starts_ns = events["start_ns"][short].view(np.int64)
            ends_ns = starts_ns + durations_ns[short]
            firsts = np.append(0, np.flatnonzero(starts_ns[1:] - ends_ns[:-1] > LATENESS_NS) + 1)
            self._busy.extend(
                zip(
                    np.minimum.reduceat(starts_ns, firsts).tolist(),
                    np.maximum.reduceat(ends_ns, firsts).tolist(),
                    strict=True,
                )
            )
        if len(ops := np.flatnonzero(is_op)):
            self.last_event_ns = end_ns(events[ops[-1]])
            if len(outermost := ops[events["depth"][ops] == 0]):
                self.known_until_ns = end_ns(events[outermost[-1]])

    def forget_until(self, time_ns: int) -> None:
        for kept in (self._busy, self._ops, self._phases):
            while kept and kept[0][1] < time_ns:
                kept.popleft()

    def classifier(self, names: Sequence[DecodedName], period_ns: int) -> Classifier:
        edges = [(time_ns, time_ns) for op in self._ops for time_ns in op[:2]]
        # Where a list has overflowed, nothing is known of the time before it.
        full = [(0, kept[0][1]) for kept in (self._busy, self._ops) if len(kept) == _MAX_SPANS]
        quiet = Track.of([(0, 0), *self._busy, *edges, *full, (2**62, 2**62)]).holes()
        return Classifier(quiet, list(self._ops), list(self._phases), names, period_ns)


class Classifier:
    def __init__(
        self,
        quiet: Track,
        ops: Sequence[_Span],
        phases: Sequence[_Span],
        names: Sequence[DecodedName],
        period_ns: int,
    ) -> None:
        self._starts_ns: list[int] = quiet.starts_ns.tolist()
        self._ends_ns: list[int] = quiet.ends_ns.tolist()
        self._phases = phases
        self._phase_ends_ns = [each.end_ns for each in phases]
        self._period_ns = period_ns
        self._ops: dict[int, OpName] = {}  # by quiet interval
        for start_ns, until_ns, name in ops:  # inner ones end first
            for index in self._overlapping(start_ns, until_ns) if name < len(names) else ():
                self._ops.setdefault(index, OpName(names[name].text, names[name].framework))

    def activities(self, interval: Interval, uncertainty_ns: int) -> Counter[Activity]:
        """Splits an interval's time among activities."""
        start_ns, until_ns = interval[:2]
        found: Counter[Activity] = Counter()
        last: tuple[int, Activity] | None = None
        for index in self._overlapping(start_ns, until_ns):
            quiet_from_ns, quiet_until_ns = self._starts_ns[index], self._ends_ns[index]
            from_ns, to_ns = max(quiet_from_ns, start_ns), min(quiet_until_ns, until_ns)
            is_sampled = quiet_from_ns <= start_ns - LATENESS_NS and (
                quiet_until_ns
                >= (start_ns if interval.begins_with_sample else until_ns) + uncertainty_ns
            )
            sure_ns = _SURE_PERIODS * self._period_ns + LATENESS_NS + uncertainty_ns
            if is_sampled or to_ns - from_ns >= sure_ns:
                parts = self._parts(self._ops.get(index), from_ns, to_ns)
                found.update(parts)
                last = to_ns, parts.most_common(1)[0][0]
        if last and until_ns - last[0] <= _HELD_PERIODS * self._period_ns:
            found[last[1]] += until_ns - last[0]
        found[MIXED] = until_ns - start_ns - found.total()
        return +found

    def _overlapping(self, start_ns: int, until_ns: int) -> Iterator[int]:
        index = bisect_right(self._ends_ns, start_ns)
        while index < len(self._starts_ns) and self._starts_ns[index] < until_ns:
            yield index
            index += 1

    def _parts(self, op: OpName | None, start_ns: int, until_ns: int) -> Counter[Activity]:
        if op is None:
            return Counter({BETWEEN: until_ns - start_ns})
        phases: Counter[Phase | None] = Counter()
        for index in range(bisect_right(self._phase_ends_ns, start_ns), len(self._phases)):
            span = self._phases[index]
            if span.start_ns >= until_ns:
                break
            inside_ns = min(span.end_ns, until_ns) - max(span.start_ns, start_ns)
            phases[_PHASE_AT.get(span.name)] += max(inside_ns, 0)
        phases[None] += until_ns - start_ns - phases.total()
        return Counter({Activity("op", op, phase): ns for phase, ns in phases.items()})

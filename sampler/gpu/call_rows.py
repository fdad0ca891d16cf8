"""Rows of the op table for calls into CUDA that lie outside every op: graph launches and waits.

The program does not count these, so the sampler makes their totals from CUPTI's records.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.gpu.call_kinds import outermost_calls
from opprof.analysis.spans.nesting import nesting_order
from opprof.model.arrays import groups, joined
from opprof.model.gpu import DEVICE_WAIT, GRAPH_REPLAY, OTHER_RANGES, Origin
from opprof.model.keys import OpKey, OpName
from opprof.model.process import Process
from opprof.model.thread_time import ThreadTime
from opprof.model.timeline import EVENT, Label, Timeline
from opprof.model.totals import Phase, Timing, Totals
from opprof.sampler.gpu.calls import RecentCalls

_MAX_ROWS = 3000
_PHASES: dict[OpName, Phase] = {GRAPH_REPLAY: "compute", DEVICE_WAIT: "wait"}
_OPS = tuple(_PHASES)


class CallRows:
    def __init__(self, index_of_origin: Callable[[Origin], int]) -> None:
        self._index_of_origin = index_of_origin
        self._rows: dict[OpKey, Totals] = {}
        self.recent = RecentCalls()  # labelled by index into _OPS
        self._newest_calls: dict[OpKey, tuple[int, int]] = {}
        # By thread:
        self._first_op_ns: dict[int, int] = {}
        self._windows: dict[int, tuple[int, int]] = {}  # from its first such call to its last

    def notice_op(self, thread: int, time_ns: int) -> None:
        self._first_op_ns[thread] = min(time_ns, self._first_op_ns.get(thread, time_ns))

    def count(
        self,
        op: OpName,
        launches: NDArray[np.void],
        is_chosen: NDArray[np.bool_],
        origins: Sequence[Origin],
    ) -> None:
        """Counts the chosen PLACED_LAUNCHes that have no op as calls of `op`, their new origin.

        A wait counts only after its thread's first op. Otherwise a thread that only watches the
        GPU would look like the busiest.
        """
        chosen = np.flatnonzero(is_chosen)
        for (index,), members in groups([launches["origin"][chosen]]):
            origin, own = origins[index], chosen[members]
            if origin.op is not None or origin.thread is None:
                continue
            if op == GRAPH_REPLAY:
                self.notice_op(origin.thread, int(launches["start_ns"][own].min()))
            own = own[launches["start_ns"][own] >= self._first_op_ns.get(origin.thread, 2**62)]
            key = OpKey(op, origin.thread, origin.range)
            if key not in self._rows and len(self._rows) >= _MAX_ROWS:
                key = key._replace(range=OTHER_RANGES)
            if len(own):
                launches["origin"][own] = self._index_of_origin(origin._replace(op=key))
                self._add(key, launches[own])

    def added_to(self, process: Process) -> Process:
        """Adds the rows, and widens each thread's time to cover their calls."""
        if not self._rows:
            return process
        times = dict(process.thread_times)
        for thread, (start_ns, end_ns) in self._windows.items():
            time = times.get(thread, ThreadTime(start_ns, end_ns))
            times[thread] = time._replace(
                start_ns=min(time.start_ns, start_ns), end_ns=max(time.end_ns, end_ns)
            )
        ops = {**process.ops, **self._rows}
        return replace(process, ops=ops, thread_times=times)

    def _add(self, key: OpKey, calls: NDArray[np.void]) -> None:
        if not len(calls := self._without_repeats(key, calls)):
            return
        timing = Timing.of(calls["duration_ns"])
        phases: dict[Phase, Timing] = {
            _PHASES[key.op]: timing,
            "other": Timing(timing.calls, 0, 0, 0),
        }
        totals = Totals.of(calls["duration_ns"], phases)
        earlier = self._rows.get(key)
        self._rows[key] = totals if earlier is None else Totals.combined([earlier, totals])

        start_ns, end_ns = int(calls["start_ns"][0]), self._newest_calls[key][1]
        first_ns, last_ns = self._windows.get(key.thread, (start_ns, end_ns))
        self._windows[key.thread] = min(first_ns, start_ns), max(last_ns, end_ns)
        self.recent.add(calls, _OPS.index(key.op))

    def _without_repeats(self, key: OpKey, calls: NDArray[np.void]) -> NDArray[np.void]:
        """Keeps one of each runtime call and its inner driver call, even across two batches."""
        order = nesting_order(calls["start_ns"], calls["start_ns"] + calls["duration_ns"])
        calls = outermost_calls(calls[order])
        starts_ns, ends_ns = calls["start_ns"], calls["start_ns"] + calls["duration_ns"]
        counted_from_ns, counted_until_ns = self._newest_calls.get(key, (0, 0))
        self._newest_calls[key] = int(starts_ns[-1]), int(ends_ns[-1])
        return calls.compress((starts_ns >= counted_until_ns) | (ends_ns <= counted_from_ns))


def with_call_rows(timeline: Timeline, chunks: Sequence[NDArray[np.void]]) -> Timeline:
    """Adds the events of `CallRows` to a timeline, as ops."""
    if not chunks:
        return timeline
    events = joined(chunks, EVENT)
    events["label"] += len(timeline.labels)
    labels = (*timeline.labels, *(Label(op.name, "op", op.framework) for op in _OPS))
    return Timeline(labels, joined([timeline.events, events], EVENT), timeline.missing)

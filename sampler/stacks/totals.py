"""Adds up the samples of py-spy's runs by thread, stack and what the thread was doing."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.instrument import layout
from opprof.model.stacks import (
    BETWEEN,
    MIXED,
    ROOT,
    STACK_INTERVAL,
    UNKNOWN,
    SampledThread,
    SampleKey,
)
from opprof.sampler.segment.events import Batch
from opprof.sampler.segment.mapping import Segment
from opprof.sampler.stacks.op_times import LATENESS_NS, OpTimes
from opprof.sampler.stacks.py_spy_output import PythonThread
from opprof.sampler.stacks.py_spy_runs import Interval, Window

MAX_THREADS = 256
MAX_SUMS = 30_000
MAX_INTERVALS = 20_000
_MAX_WAITING = 5000  # of one thread
_OTHER_THREADS = SampledThread("other threads")
_ANY_TIME_NS = 2**60
_IDLE_CPU_SHARE = 0.05
_IDLE_STACK_SHARE = 0.9


class _Waiting(NamedTuple):
    """An interval that may be inside an op, which shows only when that op ends."""

    thread: int
    interval: Interval
    uncertainty_ns: int
    is_idle: bool


class SampleTotals:
    def __init__(self, segment: Segment, rate_hz: int) -> None:
        self._segment = segment
        self.period_ns = 10**9 // rate_hz
        # These two are keyed by the thread's index in the segment.
        self._op_times: dict[int, OpTimes] = defaultdict(OpTimes)
        self._waiting: dict[int, deque[_Waiting]] = defaultdict(deque)
        self._sums: Counter[SampleKey] = Counter()
        self._numbers: dict[int | str, int] = {}
        self._until_ns = 0
        self.threads: list[SampledThread] = []
        self.intervals: NDArray[np.void] = np.zeros(0, STACK_INTERVAL)
        self.sampled_ns = 0
        self.is_full = False

    def add_events(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            self._op_times[batch.thread].add(batch)

    def add_window(self, window: Window) -> set[int]:
        """Returns the entries of the threads that it sampled."""
        self.sampled_ns += window.end_ns - window.start_ns
        self._until_ns = window.end_ns
        entries = self._segment.threads()[["tid", "pthread"]].tolist()
        drawn, sampled = [], set()
        for python, intervals in window.intervals.items():
            tid, entry, is_sure = _identify(python, entries, window)
            uncertainty_ns = window.uncertainty_ns if is_sure else _ANY_TIME_NS
            thread = self._number(SampledThread(python.name, tid, entry))
            intervals = self._while_alive(intervals, tid, window)
            ran_ops = entry is not None and self._op_times[entry].last_event_ns > window.start_ns
            is_idle = not ran_ops and _is_idle(intervals, tid, window)
            for each in intervals:
                duration_ns = each.end_ns - each.start_ns
                if entry is None:
                    self._add(SampleKey(thread, each.stack, BETWEEN, is_idle), duration_ns)
                else:
                    sampled.add(entry)
                    self._waiting[entry].append(_Waiting(thread, each, uncertainty_ns, is_idle))
                if entry is not None or not is_idle:
                    drawn.append((each.start_ns, duration_ns, each.stack, thread))
        joined = np.concatenate([self.intervals, np.array(sorted(drawn), STACK_INTERVAL)])
        self.intervals = joined[-MAX_INTERVALS:]
        return sampled

    def classify_waiting(self, *, is_final: bool) -> None:
        for entry, op_times in self._op_times.items():
            waiting, known_until_ns = self._waiting[entry], op_times.known_until_ns
            classifier = None
            while waiting and waiting[0].interval.start_ns < known_until_ns:
                classifier = classifier or op_times.classifier(
                    self._segment.names(), self.period_ns
                )
                thread, interval, uncertainty_ns, is_idle = first = waiting.popleft()
                if interval.end_ns > known_until_ns + self.period_ns:
                    rest = interval._replace(start_ns=known_until_ns, begins_with_sample=False)
                    waiting.appendleft(first._replace(interval=rest))
                    interval = interval._replace(end_ns=known_until_ns)
                for activity, ns in classifier.activities(interval, uncertainty_ns).items():
                    is_left_out = is_idle and activity.kind != "op"
                    self._add(SampleKey(thread, interval.stack, activity, is_left_out), ns)
            excess = len(waiting) if is_final else max(len(waiting) - _MAX_WAITING, 0)
            for key, ns in list(islice(self._unclassified(entry), excess)):
                self._add(key, ns)
                waiting.popleft()
            oldest_ns = waiting[0].interval.start_ns if waiting else self._until_ns
            op_times.forget_until(oldest_ns - 2 * LATENESS_NS)

    def times_ns(self) -> dict[SampleKey, int]:
        sums = self._sums.copy()
        for key, ns in chain.from_iterable(map(self._unclassified, self._waiting)):
            sums[key] += ns
        return dict(sums)

    def _unclassified(self, entry: int) -> Iterator[tuple[SampleKey, int]]:
        """Yields the intervals that still wait for an op to end, with a provisional activity."""
        waiting, op_times = self._waiting[entry], self._op_times[entry]
        named = self._segment.names()[layout.OTHER_OPS + layout.FRAMEWORK_COUNT :]
        may_be_anywhere = op_times.last_event_ns > op_times.known_until_ns or any(
            name.framework == "user" and not name.is_range for name in named
        )
        for thread, (start_ns, end_ns, stack, _), _, is_idle in waiting:
            # A running op keeps the stack constant, so only the newest stack can be inside it.
            activity = UNKNOWN if may_be_anywhere or stack == waiting[-1].interval.stack else MIXED
            yield SampleKey(thread, stack, activity, is_idle), end_ns - start_ns

    def _add(self, key: SampleKey, ns: int) -> None:
        if key not in self._sums and len(self._sums) >= MAX_SUMS:
            key = key._replace(stack=ROOT, activity=UNKNOWN)
            self.is_full = True
        self._sums[key] += ns

    def _number(self, thread: SampledThread) -> int:
        """Returns a thread's index. The newest name wins, as py-spy is late to see a reused id."""
        if (thread.tid or thread.name) not in self._numbers and len(self.threads) >= MAX_THREADS:
            thread = _OTHER_THREADS
        number = self._numbers.setdefault(thread.tid or thread.name, len(self.threads))
        self.threads[number : number + 1] = [thread]
        return number

    def _while_alive(
        self, intervals: list[Interval], tid: int | None, window: Window
    ) -> list[Interval]:
        """Cuts the last interval at the thread's end, which py-spy does not report."""
        state, last = window.threads.get(tid or 0), intervals[-1]
        if tid is None or not window.threads or (state and not state.has_ended):
            return intervals
        end_ns = max(state.seen_ns if state else 0, last.start_ns) + self.period_ns
        return [*intervals[:-1], last._replace(end_ns=min(last.end_ns, end_ns))]


def _identify(
    thread: PythonThread, entries: Sequence[tuple[int, int]], window: Window
) -> tuple[int | None, int | None, bool]:
    """Returns a thread's OS id, its entry in the segment, and whether that match is certain."""
    by_tid = {
        tid: entry for entry, (tid, pthread) in enumerate(entries) if pthread == thread.pthread
    }
    if thread.tid in by_tid:
        return thread.tid, by_tid[thread.tid], True
    # After a fork, Python may still report the thread's id in the parent.
    if thread.tid not in window.threads and (living := by_tid.keys() & window.threads):
        return max(living), by_tid[max(living)], len(living) == 1
    return thread.tid, None, True


def _is_idle(intervals: Sequence[Interval], tid: int | None, window: Window) -> bool:
    state = window.threads.get(tid or 0)
    if state and state.cpu_share is not None:
        return state.cpu_share < _IDLE_CPU_SHARE
    by_stack: Counter[int] = Counter()
    for each in intervals:
        by_stack[each.stack] += each.end_ns - each.start_ns
    return max(by_stack.values()) >= _IDLE_STACK_SHARE * by_stack.total()

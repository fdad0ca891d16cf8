"""Adds up windows of samples by thread, stack and activity."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.instrument import layout
from opprof.model.stacks import BETWEEN, MIXED, ROOT, STRETCH, UNKNOWN, SampledThread, SampleKey
from opprof.sampler.segment.events import Batch
from opprof.sampler.segment.mapping import Segment
from opprof.sampler.stacks.op_times import LATENESS_NS, OpTimes
from opprof.sampler.stacks.py_spy_output import PythonThread
from opprof.sampler.stacks.py_spy_runs import Stretch, Window

MOST_THREADS = 256
MOST_SUMS = 30_000
MOST_STRETCHES = 20_000
_MOST_WAITING = 5000  # of one thread
_OTHER_THREADS = SampledThread("other threads")
_ANY_TIME_NS = 2**60
_IDLE_CPU_SHARE = 0.05
_IDLE_STACK_SHARE = 0.9


class _Waiting(NamedTuple):
    """For an op to end, which would show whether it was under way."""

    thread: int
    stretch: Stretch
    doubt_ns: int
    is_idle: bool


class Ledger:
    def __init__(self, segment: Segment, rate_hz: int) -> None:
        self._segment, self.interval_ns = segment, 10**9 // rate_hz
        self._op_times: dict[int, OpTimes] = defaultdict(OpTimes)  # by entry, as is the next
        self._waiting: dict[int, deque[_Waiting]] = defaultdict(deque)
        self._sums: Counter[SampleKey] = Counter()
        self._numbers: dict[int | str, int] = {}
        self._until_ns = 0
        self.threads: list[SampledThread] = []
        self.stretches: NDArray[np.void] = np.zeros(0, STRETCH)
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
        for python, stretches in window.stretches.items():
            tid, entry, is_sure = _identify(python, entries, window)
            doubt_ns = window.doubt_ns if is_sure else _ANY_TIME_NS
            thread = self._number(SampledThread(python.name, tid, entry))
            stretches = self._while_alive(stretches, tid, window)
            ran_ops = entry is not None and self._op_times[entry].last_event_ns > window.start_ns
            is_idle = not ran_ops and _is_resting(stretches, tid, window)
            for each in stretches:
                duration_ns = each.end_ns - each.start_ns
                if entry is None:
                    self._add(SampleKey(thread, each.stack, BETWEEN, is_idle), duration_ns)
                else:
                    sampled.add(entry)
                    self._waiting[entry].append(_Waiting(thread, each, doubt_ns, is_idle))
                if entry is not None or not is_idle:
                    drawn.append((each.start_ns, duration_ns, each.stack, thread))
        joined = np.concatenate([self.stretches, np.array(sorted(drawn), STRETCH)])
        self.stretches = joined[-MOST_STRETCHES:]
        return sampled

    def settle(self, *, is_final: bool) -> None:
        for entry, op_times in self._op_times.items():
            waiting, known_until_ns = self._waiting[entry], op_times.known_until_ns
            judge = None
            while waiting and waiting[0].stretch.start_ns < known_until_ns:
                judge = judge or op_times.judge(self._segment.names(), self.interval_ns)
                thread, stretch, doubt_ns, is_idle = first = waiting.popleft()
                if stretch.end_ns > known_until_ns + self.interval_ns:
                    rest = stretch._replace(start_ns=known_until_ns, begins_with_sample=False)
                    waiting.appendleft(first._replace(stretch=rest))
                    stretch = stretch._replace(end_ns=known_until_ns)
                for activity, ns in judge.activities(stretch, doubt_ns).items():
                    is_left_out = is_idle and activity.kind != "op"
                    self._add(SampleKey(thread, stretch.stack, activity, is_left_out), ns)
            excess = len(waiting) if is_final else max(len(waiting) - _MOST_WAITING, 0)
            for key, ns in list(islice(self._unsettled(entry), excess)):
                self._add(key, ns)
                waiting.popleft()
            oldest_ns = waiting[0].stretch.start_ns if waiting else self._until_ns
            op_times.forget_until(oldest_ns - 2 * LATENESS_NS)

    def times_ns(self) -> dict[SampleKey, int]:
        sums = self._sums.copy()
        for key, ns in chain.from_iterable(map(self._unsettled, self._waiting)):
            sums[key] += ns
        return dict(sums)

    def _unsettled(self, entry: int) -> Iterator[tuple[SampleKey, int]]:
        """A framework's op keeps its stack, so it can be open only under the newest one."""
        waiting, op_times = self._waiting[entry], self._op_times[entry]
        named = self._segment.names()[layout.OTHER_OPS + layout.FRAMEWORK_COUNT :]
        may_be_anywhere = op_times.last_event_ns > op_times.known_until_ns or any(
            name.framework == "user" and not name.is_range for name in named
        )
        for thread, (start_ns, end_ns, stack, _), _, is_idle in waiting:
            activity = UNKNOWN if may_be_anywhere or stack == waiting[-1].stretch.stack else MIXED
            yield SampleKey(thread, stack, activity, is_idle), end_ns - start_ns

    def _add(self, key: SampleKey, ns: int) -> None:
        if key not in self._sums and len(self._sums) >= MOST_SUMS:
            key, self.is_full = key._replace(stack=ROOT, activity=UNKNOWN), True
        self._sums[key] += ns

    def _number(self, thread: SampledThread) -> int:
        """The newest name stands: until its next run, py-spy gives a reused pthread the old one."""
        if (thread.tid or thread.name) not in self._numbers and len(self.threads) >= MOST_THREADS:
            thread = _OTHER_THREADS
        number = self._numbers.setdefault(thread.tid or thread.name, len(self.threads))
        self.threads[number : number + 1] = [thread]
        return number

    def _while_alive(
        self, stretches: list[Stretch], tid: int | None, window: Window
    ) -> list[Stretch]:
        """py-spy lets the last stack of a thread that has ended stand."""
        task, last = window.tasks.get(tid or 0), stretches[-1]
        if tid is None or not window.tasks or (task and not task.has_ended):
            return stretches
        end_ns = max(task.seen_ns if task else 0, last.start_ns) + self.interval_ns
        return [*stretches[:-1], last._replace(end_ns=min(last.end_ns, end_ns))]


def _identify(
    thread: PythonThread, entries: Sequence[tuple[int, int]], window: Window
) -> tuple[int | None, int | None, bool]:
    """Its OS id, its entry in the segment, and whether no other thread may have had its pthread."""
    alike = {
        tid: entry for entry, (tid, pthread) in enumerate(entries) if pthread == thread.pthread
    }
    if thread.tid in alike:
        return thread.tid, alike[thread.tid], True
    # After a fork, Python may still tell the parent's id.
    if thread.tid not in window.tasks and (living := alike.keys() & window.tasks):
        return max(living), alike[max(living)], len(living) == 1
    return thread.tid, None, True


def _is_resting(stretches: Sequence[Stretch], tid: int | None, window: Window) -> bool:
    task = window.tasks.get(tid or 0)
    if task and task.cpu_share is not None:
        return task.cpu_share < _IDLE_CPU_SHARE
    by_stack: Counter[int] = Counter()
    for each in stretches:
        by_stack[each.stack] += each.end_ns - each.start_ns
    return max(by_stack.values()) >= _IDLE_STACK_SHARE * by_stack.total()

"""Keeps py-spy running on one process. Each run begins before the last one ends."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from opprof import log
from opprof.errors import OpprofError
from opprof.model.stacks import ROOT
from opprof.sampler.stacks.py_spy import DiskFullError, PySpyRun, RefusedError, TooLargeError
from opprof.sampler.stacks.py_spy_output import PythonThread, StackTree, Trace, read_trace
from opprof.sampler.system.thread_states import ThreadState, ThreadWatcher

_FIRST_WINDOW_NS, _WINDOW_NS = 700_000_000, 2_000_000_000
_STEP_S, _LAST_STEPS_S = 0.04, 0.004
_STUCK_AFTER_S = 2.0
_MAX_FAILURES_IN_A_ROW = 3
_MAX_CPU_SHARE = 0.1
_MIN_RATE_HZ = 10


class Interval(NamedTuple):
    start_ns: int
    end_ns: int
    stack: int
    begins_with_sample: bool  # False if it begins at the boundary of two windows


class Window(NamedTuple):
    """The samples of one py-spy run. Windows never overlap."""

    start_ns: int
    end_ns: int
    uncertainty_ns: int  # by how much all its times may be too early
    intervals: Mapping[PythonThread, list[Interval]]
    threads: Mapping[int, ThreadState]


class PySpyRunner:
    """Restarts py-spy on a thread of its own, and appends each window to `finished`."""

    def __init__(self, pid: int, rate_hz: int, now_ns: Callable[[], int], tree: StackTree) -> None:
        self._pid = pid
        self._now_ns = now_ns
        self._tree = tree
        self._threads = ThreadWatcher(pid)
        self._runs: list[PySpyRun] = []
        self._covered_until_ns = 0
        self._failures = 0
        self._runs_begun = 0
        self._stopping = threading.Event()
        self._deadline = float("inf")
        self.from_ns: int | None = None  # until it is set, nothing is kept
        self.finished: deque[Window] = deque()
        self.is_sampling = False
        self.rate_hz = rate_hz  # lowered where reading the samples takes too long
        self.missed_ns = 0  # between windows
        self.problem = ""
        self._thread = threading.Thread(target=self._run, name="py-spy", daemon=True)
        self._thread.start()

    @property
    def has_ended(self) -> bool:
        """Also true if the thread is stuck after `stop`, so that nobody waits for ever."""
        return not self._thread.is_alive() or time.monotonic() > self._deadline + _STUCK_AFTER_S

    @property
    def _period_ns(self) -> int:
        return 10**9 // self.rate_hz

    def stop(self, *, keep_samples: bool) -> None:
        """Asks the thread to end. With `keep_samples`, it first waits for py-spy's output."""
        # py-spy notices the signal only at its next sample, and the intervals are random.
        timeout_s = 2 + 5 / self.rate_hz if keep_samples else 0
        self._deadline = time.monotonic() + timeout_s
        self._stopping.set()

    def _run(self) -> None:
        try:
            while not self._stopping.is_set():
                self._step()
                self._stopping.wait(_STEP_S)
            while self._runs and time.monotonic() < self._deadline:
                self._stop_runs()
        except OpprofError as error:
            self.problem = str(error)
        finally:
            for run in self._runs:
                run.close()

    def _step(self) -> None:
        now_ns, runs = self._now_ns(), self._runs
        self._threads.poll(now_ns)
        if runs and runs[-1].is_ready():
            self.is_sampling = True
            if len(runs) > 1:
                runs[0].stop()
        if runs and runs[0].has_ended:
            self._collect(runs.pop(0))
        elif not runs or (len(runs) == 1 and self._is_due(runs[0], now_ns)):
            self._runs_begun += 1
            runs.append(PySpyRun(self._pid, self.rate_hz, self._now_ns))

    def _is_due(self, run: PySpyRun, now_ns: int) -> bool:
        length_ns = _WINDOW_NS if self._runs_begun > 1 else _FIRST_WINDOW_NS
        length_ns = max(length_ns, 5 * self._period_ns)
        return run.ready_ns is not None and now_ns - run.ready_ns > length_ns

    def _stop_runs(self) -> None:
        runs = self._runs
        if not runs[-1].is_ready() and not runs[-1].has_ended:
            return runs.pop().close()
        for run in runs:
            run.stop()
        if runs[0].has_ended:
            self._collect(runs.pop(0))
        else:
            time.sleep(_LAST_STEPS_S)

    def _collect(self, run: PySpyRun) -> None:
        began_ns = time.thread_time_ns()
        try:
            content = run.trace()
            if self.from_ns is not None:
                self._keep(run, read_trace(content, self._tree), self.from_ns)
            self._failures = 0
            allowed_ns = _MAX_CPU_SHARE * max(self._now_ns() - run.began_ns, _WINDOW_NS)
            if time.thread_time_ns() - began_ns > allowed_ns:
                self._slow_down()
        except OpprofError as error:
            log.exception(error)
            if isinstance(error, TooLargeError):
                self._slow_down()
            # py-spy also fails on a process that is exiting, so one failure is not reported.
            self._failures += 1
            is_refused = isinstance(error, RefusedError) and not self.is_sampling
            is_lasting = is_refused or isinstance(error, DiskFullError)
            if is_lasting or self._failures >= _MAX_FAILURES_IN_A_ROW:
                raise
        finally:
            run.close()

    def _slow_down(self) -> None:
        self.rate_hz = max(self.rate_hz // 2, min(self.rate_hz, _MIN_RATE_HZ))

    def _keep(self, run: PySpyRun, trace: Trace, from_ns: int) -> None:
        if not trace.changes:
            return
        origin_ns, latest_ns = run.origin_ns(trace.length_ns)
        if run.failed_samples:
            # Samples fail while a process exits, and its last stack must not cover that time.
            changed_ns = max(changes[-1].time_ns for changes in trace.changes.values())
            trace.length_ns = max(
                changed_ns, trace.length_ns - run.failed_samples * self._period_ns
            )
        first_ns = origin_ns + min(changes[0].time_ns for changes in trace.changes.values())
        # The first sample also stands for the moment between py-spy's start and itself.
        start_ns = max(min(first_ns, run.ready_ns or first_ns), self._covered_until_ns, from_ns)
        if (end_ns := origin_ns + trace.length_ns) <= start_ns:
            return
        self.missed_ns += start_ns - (self._covered_until_ns or start_ns)
        self._covered_until_ns = end_ns

        def intervals(thread: PythonThread) -> Iterator[Interval]:
            changes = trace.changes[thread]
            times_ns = [origin_ns + each.time_ns for each in changes]
            last_ns = _successor_ns(trace, thread, changes[-1].time_ns) + origin_ns
            ends_ns = [*times_ns[1:], last_ns]
            for change, at_ns, until_ns in zip(changes, times_ns, ends_ns, strict=True):
                is_first = change is changes[0] and at_ns - first_ns < self._period_ns
                since_ns = start_ns if is_first else max(at_ns, start_ns)
                if until_ns > since_ns and change.stack != ROOT:
                    yield Interval(since_ns, until_ns, change.stack, since_ns == at_ns)

        found = {thread: kept for thread in trace.changes if (kept := list(intervals(thread)))}
        uncertainty_ns = latest_ns - origin_ns
        self.finished.append(Window(start_ns, end_ns, uncertainty_ns, found, self._threads.take()))


def _successor_ns(trace: Trace, thread: PythonThread, after_ns: int) -> int:
    """Returns when a later thread took over this one's pthread id, or else the trace's end."""
    starts_ns = (
        changes[0].time_ns
        for other, changes in trace.changes.items()
        if other.pthread == thread.pthread and changes[0].time_ns > after_ns
    )
    return min(starts_ns, default=trace.length_ns)

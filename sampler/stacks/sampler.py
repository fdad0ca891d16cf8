"""Decides when to run py-spy on a process, and adds up what it finds."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from opprof.model.process import Process
from opprof.model.stacks import Stacks
from opprof.model.warnings import CodedWarning, Warn
from opprof.sampler.cells import numbered_path
from opprof.sampler.segment.events import Batch
from opprof.sampler.segment.mapping import Segment
from opprof.sampler.stacks.packages import with_package
from opprof.sampler.stacks.py_spy_output import StackTree
from opprof.sampler.stacks.py_spy_runs import PySpyRunner
from opprof.sampler.stacks.site_times import SiteTimes
from opprof.sampler.stacks.totals import SampleTotals

MAX_SAMPLED_PROCESSES = 8
# py-spy takes a moment to start, so for a job's first process it starts ahead of the first op.
_MAX_HEAD_START_NS = 15 * 10**9
# py-spy fails once the interpreter is gone. That is not reported if the process ends soon after.
_MAX_EXIT_NS = 10 * 10**9
_MAX_MISSED_SHARE = 0.05

_active: weakref.WeakSet[StackSampler] = weakref.WeakSet()
_lock = threading.Lock()


class StackSampler:
    """Samples one process. No method waits for py-spy."""

    def __init__(self, segment: Segment, pid: int, now_ns: Callable[[], int], rate_hz: int) -> None:
        self._segment = segment
        self._pid = pid
        self._now_ns = now_ns
        self._asked_rate_hz = rate_hz
        self._sites = SiteTimes(segment, pid)
        self._totals = SampleTotals(segment, rate_hz)
        self._tree = StackTree()
        self._stacks = Stacks(rate_hz)
        self._runner: PySpyRunner | None = None
        self._problem: CodedWarning | None = None  # why no samples are taken
        self._has_begun = False
        self._is_over = False
        self._polled_ns = 0
        self._may_exit_until_ns = 0
        self._missed_ns = 0
        with _lock:
            self._head_start_until_ns = 0 if _active else now_ns() + _MAX_HEAD_START_NS
            _active.add(self)

    @property
    def intervals(self) -> NDArray[np.void]:
        """The samples for the timeline. Later samples go into a new array."""
        return self._totals.intervals

    def poll(self, batches: Sequence[Batch], *, is_final: bool) -> None:
        """Takes py-spy's finished windows. After the final poll, call `collect_last`."""
        self._polled_ns = self._now_ns()
        if self._is_over:
            if is_final and self._stacks.sampled_ns and self._polled_ns < self._may_exit_until_ns:
                self._problem = None
            return
        started_ns = self._segment.header("started_ns")
        if not is_final:
            self._set_running(bool(started_ns) or self._polled_ns < self._head_start_until_ns)
        if (runner := self._runner) is None:
            return
        runner.from_ns = started_ns or None
        self._totals.add_events(batches)
        if not self._has_begun:
            self._sites.skip_until(self._polled_ns)
            self._has_begun = runner.is_sampling and bool(started_ns)
        if is_final:
            runner.stop(keep_samples=bool(started_ns))
        elif runner.has_ended:
            self._may_exit_until_ns = self._polled_ns + _MAX_EXIT_NS
            self.collect_last()
        elif runner.finished:
            self._add_windows(runner, is_final=False)

    def collect_last(self) -> bool:
        """Takes the last window and ends the sampling. Returns False while py-spy still runs."""
        if self._runner is not None:
            if not self._runner.has_ended:
                return False
            self._add_windows(self._runner, is_final=True)
        self._is_over = True
        self._runner = None
        with _lock:
            _active.discard(self)
        return True

    def added_to(self, process: Process) -> Process:
        stacks = replace(self._stacks, problem=self._problem.text if self._problem else "")
        warnings = self._warnings() if process.ops else ()
        return replace(process, stacks=stacks, warnings=(*process.warnings, *warnings))

    def _warnings(self) -> Iterator[CodedWarning]:
        if self._problem:
            yield self._problem
        if self._totals.is_full or self._tree.is_full:
            yield Warn.STACKS_FULL.of()
        if self._stacks.rate_hz < self._asked_rate_hz:
            yield Warn.STACKS_RATE_LOWERED.of(rate_hz=self._stacks.rate_hz)
        if self._missed_ns > max(_MAX_MISSED_SHARE * self._stacks.sampled_ns, 10**9):
            yield Warn.STACKS_MISSED.of(seconds=self._missed_ns / 1e9)

    def _set_running(self, is_wanted: bool) -> None:
        if self._runner is not None and not is_wanted:
            self._runner.stop(keep_samples=False)
            self._runner = None
            self._tree = StackTree()
        elif self._runner is None and is_wanted:
            with _lock:
                if sum(each._runner is not None for each in _active) < MAX_SAMPLED_PROCESSES:
                    rate_hz = self._stacks.rate_hz
                    self._runner = PySpyRunner(self._pid, rate_hz, self._now_ns, self._tree)
            no_room = Warn.STACKS_TOO_MANY_PROCESSES.of(limit=MAX_SAMPLED_PROCESSES)
            self._problem = None if self._runner else no_room

    def _add_windows(self, runner: PySpyRunner, *, is_final: bool) -> None:
        totals = self._totals
        totals.period_ns = 10**9 // runner.rate_hz
        self._missed_ns = runner.missed_ns
        before_ns = totals.sampled_ns
        threads: set[int] = set()
        while runner.finished:
            threads |= totals.add_window(runner.finished.popleft())
        self._sites.add_until(self._polled_ns, totals.sampled_ns - before_ns, threads)
        totals.classify_waiting(is_final=is_final)
        nodes = tuple(self._tree.nodes)  # first, as another thread adds a node after its frame
        frames = tuple(self._tree.frames)
        self._stacks = Stacks(
            rate_hz=runner.rate_hz,
            sampled_ns=totals.sampled_ns,
            frames=tuple(
                with_package(each._replace(path=numbered_path(each.path)), self._pid)
                for each in frames
            ),
            nodes=nodes,
            threads=tuple(totals.threads),
            times_ns=totals.times_ns(),
            site_times_ns=dict(+self._sites.times_ns),
            unsited_ns=self._sites.unsited_ns,
            block_ends=dict(self._sites.block_ends),
        )
        cause = runner.problem
        self._problem = Warn.STACKS_NOT_SAMPLED.of(cause=cause) if cause else None

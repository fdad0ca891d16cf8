"""Decides when a process is worth a py-spy, and puts together what that finds."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from opprof.instrument.options import STACKS
from opprof.model.process import Process
from opprof.model.stacks import Stacks
from opprof.model.warnings import CodedWarning, Warn
from opprof.sampler.segment.events import Batch
from opprof.sampler.segment.mapping import Segment
from opprof.sampler.stacks.py_spy import needs_leave
from opprof.sampler.stacks.py_spy_output import StackTree
from opprof.sampler.stacks.py_spy_runs import Windows
from opprof.sampler.stacks.site_times import SiteTimes
from opprof.sampler.stacks.totals import Ledger

MOST_SAMPLED_PROCESSES = 8
# py-spy takes a moment to start. So for a job's first process it is started ahead of the first op.
_LONGEST_HEAD_START_NS = 15 * 10**9
# py-spy fails on a process whose interpreter is gone, which is no news if that then ends.
_LONGEST_EXIT_NS = 10 * 10**9
_MOST_MISSED = 0.05

_switched_on: weakref.WeakSet[_Sampling] = weakref.WeakSet()
_lock = threading.Lock()


class StackSampler:
    def __init__(self, segment: Segment, pid: int, now_ns: Callable[[], int]) -> None:
        self._segment, self._pid, self._now_ns = segment, pid, now_ns
        self._sampling: _Sampling | None = None

    def switch_on(self, rate_hz: int) -> None:
        """Later calls do nothing."""
        if self._sampling is None:
            self._sampling = _Sampling(self._segment, self._pid, self._now_ns, rate_hz)

    def digest(self, batches: Sequence[Batch], *, is_final: bool) -> None:
        """Only the final call waits, for py-spy's last window."""
        if self._sampling is not None:
            self._sampling.digest(batches, is_final=is_final)

    def added_to(self, process: Process, *, with_events: bool) -> Process:
        if (sampling := self._sampling) is None:
            return process
        stacks = replace(sampling.stacks, problem=sampling.problem.text if sampling.problem else "")
        if with_events:
            stacks = replace(stacks, stretches=sampling.ledger.stretches)
        warnings = sampling.warnings() if process.ops else ()
        return replace(process, stacks=stacks, warnings=(*process.warnings, *warnings))


class _Sampling:
    def __init__(self, segment: Segment, pid: int, now_ns: Callable[[], int], rate_hz: int) -> None:
        self._segment, self._pid, self._now_ns = segment, pid, now_ns
        self._sites = SiteTimes(segment, pid)
        self._needs_leave = needs_leave()
        self._has_begun = self._is_over = False
        self._may_exit_until_ns = self._missed_ns = 0
        self._asked_rate_hz = rate_hz
        self.ledger, self.tree, self.stacks = Ledger(segment, rate_hz), StackTree(), Stacks(rate_hz)
        self.windows: Windows | None = None
        self.problem: CodedWarning | None = None  # why no samples are taken
        with _lock:
            self._head_start_until_ns = 0 if _switched_on else now_ns() + _LONGEST_HEAD_START_NS
            _switched_on.add(self)

    def digest(self, batches: Sequence[Batch], *, is_final: bool) -> None:
        if self._is_over:
            if is_final and self.stacks.sampled_ns and self._now_ns() < self._may_exit_until_ns:
                self.problem = None
            return
        started_ns = self._segment.header("started_ns")
        if not is_final:
            self._keep_running(bool(started_ns) or self._now_ns() < self._head_start_until_ns)
        if (windows := self.windows) is not None:
            windows.from_ns = started_ns or None
            self.ledger.add_events(batches)
            if not self._has_begun:
                self._sites.skip_until(self._now_ns())
                self._has_begun = windows.is_sampling and bool(started_ns)
            now_ns = self._now_ns()
            if is_final:
                windows.stop(wait=bool(started_ns))
            elif windows.has_ended:
                is_final, self._may_exit_until_ns = True, now_ns + _LONGEST_EXIT_NS
            if windows.finished or is_final:
                self._take(windows, now_ns, is_final=is_final)
        if is_final:
            self._is_over, self.windows = True, None
            with _lock:
                _switched_on.discard(self)

    def warnings(self) -> Iterator[CodedWarning]:
        if self.problem:
            yield self.problem
        if self.ledger.is_full or self.tree.is_full:
            yield Warn.STACKS_FULL.of()
        if self.stacks.rate_hz < self._asked_rate_hz:
            yield Warn.STACKS_RATE_LOWERED.of(rate_hz=self.stacks.rate_hz)
        if self._missed_ns > max(_MOST_MISSED * self.stacks.sampled_ns, 10**9):
            yield Warn.STACKS_MISSED.of(seconds=self._missed_ns / 1e9)

    def _keep_running(self, is_wanted: bool) -> None:
        if self.windows is not None and not is_wanted:
            self.windows.stop(wait=False)
            self.windows, self.tree = None, StackTree()
        elif self.windows is None and is_wanted:
            if self._needs_leave and not self._segment.header("options") & STACKS:
                self.problem = Warn.STACKS_AWAIT_PERMISSION.of()
                return
            with _lock:
                if sum(each.windows is not None for each in _switched_on) < MOST_SAMPLED_PROCESSES:
                    self.windows = Windows(self._pid, self.stacks.rate_hz, self._now_ns, self.tree)
            no_room = Warn.STACKS_TOO_MANY_PROCESSES.of(limit=MOST_SAMPLED_PROCESSES)
            self.problem = None if self.windows else no_room

    def _take(self, windows: Windows, now_ns: int, *, is_final: bool) -> None:
        ledger, sites = self.ledger, self._sites
        ledger.interval_ns, self._missed_ns = 10**9 // windows.rate_hz, windows.missed_ns
        before_ns, threads = ledger.sampled_ns, set()
        while windows.finished:
            threads |= ledger.add_window(windows.finished.popleft())
        sites.add_until(now_ns, ledger.sampled_ns - before_ns, threads)
        ledger.settle(is_final=is_final)
        nodes = tuple(self.tree.nodes)  # first, as another thread adds a node after its frame
        self.stacks = Stacks(
            windows.rate_hz,
            ledger.sampled_ns,
            tuple(self.tree.frames),
            nodes,
            tuple(ledger.threads),
            ledger.times_ns(),
            dict(+sites.times_ns),
            sites.unsited_ns,
            dict(sites.block_ends),
        )
        cause = windows.problem
        self.problem = Warn.STACKS_NOT_SAMPLED.of(cause=cause) if cause else None

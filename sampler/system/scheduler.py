"""Reads what the threads that run ops did with their time, from the kernel and the segment."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from opprof import log, procfs
from opprof.model.thread_time import PauseCause, ThreadTime, growth, pauses_since
from opprof.model.totals import MAX_FIGURE
from opprof.sampler.segment.mapping import Segment
from opprof.sampler.segment.pauses import PauseReader
from opprof.sampler.system.cpu_use import CpuUseReader
from opprof.sampler.system.kernel_counters import KernelCounters

_MAX_READINGS_PER_POLL = 32


class _Reading(NamedTuple):
    tid: int
    time_ns: int
    on_cpu_ns: int
    runnable_ns: int | None
    stat: procfs.Stat
    throttled_ns: int | None


class ThreadTimes:
    """Reads a thread only when it has just run ops, which leaves out the program's shutdown."""

    def __init__(self, segment: Segment, pid: int, now_ns: Callable[[], int]) -> None:
        self._segment = segment
        self._now_ns = now_ns
        self._pid = pid
        self._is_in_container = False
        with contextlib.suppress(OSError):  # the process may have ended
            self._is_in_container = len(procfs.namespace_ids(pid, pid)) > 1
        self._outer_tids: dict[int, int] = {}
        self._ends_ns: dict[int, int] = {}
        self._hooks_ns: dict[int, int] = {}
        self._earlier_hooks_ns: dict[int, int] = {}
        self._pauses = PauseReader(segment)
        self._earlier_pauses_ns: dict[int, dict[PauseCause, int]] = {}
        self.counters = KernelCounters(pid)
        self.cpu_use = CpuUseReader(pid)
        self._since_ns = 0
        self._first: dict[int, _Reading] = {}
        self._last: dict[int, _Reading] = {}
        self._block_start: _Reading | None = None
        self._block_end: _Reading | None = None

    def skip_backlog(self) -> None:
        """Leaves out what threads did so far, for a block that joins a running recording."""
        self._earlier_hooks_ns = self._read_hooks_ns()
        self._since_ns = self._now_ns()
        self._pauses.poll()
        all_threads = range(len(self._segment.threads()))
        self._earlier_pauses_ns = self._pauses.sums(dict.fromkeys(all_threads, MAX_FIGURE))

    def begin_block(self) -> None:
        """Starts the calling thread's time now, rather than at its first op."""
        self.cpu_use.read()
        self._block_start = self._read(threading.get_native_id())

    def mark_block_end(self) -> None:
        """Ends that thread's time. Call it before polling, which would count as the program's."""
        if self._block_start is not None:
            self._block_end = self._read(self._block_start.tid)
            self.cpu_use.read()

    def note_ends(self, ends_ns: Mapping[int, int]) -> None:
        """Takes the ends of threads' newest ops."""
        self._ends_ns |= ends_ns

    def poll(self, just_run: Collection[int]) -> None:
        self._hooks_ns = self._read_hooks_ns()
        self._pauses.poll()
        threads = self._segment.threads()[["tid", "first_op_ns"]].tolist()
        active = (thread for thread in just_run if thread < len(threads))
        longest_unread = sorted(active, key=lambda each: self._last.get(each, (0, 0))[1])
        new_faults, new_on_cpu_ns = 0, 0
        for thread in longest_unread[:_MAX_READINGS_PER_POLL]:
            tid, first_op_ns = threads[thread]
            if first_op_ns and (reading := self._read(tid)):
                if self._first.setdefault(thread, reading).tid != tid:
                    self._first[thread] = reading
                elif last := self._last.get(thread):
                    new_faults += reading.stat.minor_faults - last.stat.minor_faults
                    new_faults += reading.stat.major_faults - last.stat.major_faults
                    new_on_cpu_ns += reading.on_cpu_ns - last.on_cpu_ns
                self._last[thread] = reading
        if longest_unread:
            self.counters.add(self._now_ns(), new_faults, new_on_cpu_ns)
            if self._block_end is None:
                self.cpu_use.poll()
        if (start := self._block_start) and (end := self._block_end):
            for thread, (tid, first_op_ns) in enumerate(threads):
                if tid == start.tid and first_op_ns:
                    self._first[thread] = start
                    self._last[thread] = end
                    self._ends_ns[thread] = end.time_ns

    def times(self) -> dict[int, ThreadTime]:
        starts_ns = self._segment.threads()["first_op_ns"].tolist()
        pauses_ns = self._pauses.sums(self._ends_ns)
        return {
            thread: self._time(
                thread, max(starts_ns[thread], min(self._since_ns, last_ns)), last_ns
            )._replace(
                pauses_ns=pauses_since(pauses_ns[thread], self._earlier_pauses_ns.get(thread, {}))
            )
            for thread, last_ns in self._ends_ns.items()
            if thread < len(starts_ns) and 0 < starts_ns[thread] <= last_ns
        }

    def _time(self, thread: int, start_ns: int, last_ns: int) -> ThreadTime:
        if thread not in self._first:
            return ThreadTime(start_ns, last_ns, hook_ns=self._hooks_ns.get(thread))
        first, last = self._first[thread], self._last[thread]
        return ThreadTime(
            start_ns=first.time_ns if first is self._block_start else start_ns,
            end_ns=last_ns,
            watched_ns=last.time_ns - first.time_ns,
            on_cpu_ns=last.on_cpu_ns - first.on_cpu_ns,
            runnable_ns=growth(last.runnable_ns, first.runnable_ns),
            hook_ns=self._hooks_ns.get(thread),
            minor_faults=last.stat.minor_faults - first.stat.minor_faults,
            major_faults=last.stat.major_faults - first.stat.major_faults,
            system_ns=last.stat.system_ns - first.stat.system_ns,
            throttled_ns=growth(last.throttled_ns, first.throttled_ns),
        )

    def _read_hooks_ns(self) -> dict[int, int]:
        # Until a thread's first op, the figure is that of the warm-up or of an earlier recording.
        threads = self._segment.threads()[["hook_ns", "first_op_ns"]].tolist()
        return {
            thread: added_ns
            for thread, (hook_ns, first_op_ns) in enumerate(threads)
            if first_op_ns
            and 0 < (added_ns := hook_ns - self._earlier_hooks_ns.get(thread, 0)) < MAX_FIGURE
        }

    def _read(self, tid: int) -> _Reading | None:
        try:
            outer_tid = self._outer_tid(tid)
            stat = procfs.thread_stat(self._pid, outer_tid)
            times = procfs.scheduler_times(self._pid, outer_tid)
            on_cpu_ns = times.on_cpu_ns if times else stat.cpu_ns
            runnable_ns = times.runnable_ns if times else None
            throttled_ns = self.counters.throttled_ns()
            return _Reading(tid, self._now_ns(), on_cpu_ns, runnable_ns, stat, throttled_ns)
        except (OSError, ValueError, LookupError) as error:
            log.exception(error)
            return None

    def _outer_tid(self, tid: int) -> int:
        """Returns the id in our PID namespace, which differs for a thread in a container."""
        if not self._is_in_container:
            return tid
        if tid not in self._outer_tids:
            self._outer_tids = {}
            for outer_tid in procfs.threads(self._pid):
                with contextlib.suppress(OSError):  # the thread may have ended
                    self._outer_tids[procfs.namespace_ids(self._pid, outer_tid)[-1]] = outer_tid
        return self._outer_tids[tid]

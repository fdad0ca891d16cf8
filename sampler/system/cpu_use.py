"""Sums the scheduler's figures over all the threads of a process."""

from __future__ import annotations

import contextlib
import os
import time
from typing import NamedTuple

from opprof import log, procfs
from opprof.model.cpu_use import CpuUse

# A reading takes longer the more threads and CPUs there are, so then it is taken more rarely.
_MAX_SHARE_OF_A_CORE = 0.005


class _Reading(NamedTuple):
    time_ns: int
    threads: dict[int, procfs.SchedulerTimes]
    idle_ns: dict[int, int]  # by CPU


class CpuUseReader:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._last: _Reading | None = None
        self._due_ns = 0
        self.total = CpuUse()

    def poll(self) -> None:
        if time.monotonic_ns() >= self._due_ns:
            self.read()

    def read(self) -> None:
        began_ns = time.thread_time_ns()
        with log.suppress(OSError, ValueError, LookupError):
            self._add(self._reading())
        spent_ns = time.thread_time_ns() - began_ns
        self._due_ns = time.monotonic_ns() + round(spent_ns / _MAX_SHARE_OF_A_CORE)

    def _reading(self) -> _Reading:
        threads, cpus = {}, set[int]()
        for tid in procfs.threads(self._pid):
            with contextlib.suppress(OSError):  # the thread has ended
                cpus |= os.sched_getaffinity(tid)
                if times := procfs.scheduler_times(self._pid, tid):
                    threads[tid] = times
        idle_ns = {cpu: ns for cpu, ns in procfs.idle_times_ns().items() if cpu in cpus}
        return _Reading(time.monotonic_ns(), threads, idle_ns)

    def _add(self, now: _Reading) -> None:
        last, self._last = self._last, now
        if last is None or not now.threads:
            return
        on_cpu_ns = runnable_ns = 0
        for tid, times in now.threads.items():
            before = last.threads.get(tid, procfs.SchedulerTimes(0, 0))
            on_cpu_ns += max(times.on_cpu_ns - before.on_cpu_ns, 0)
            runnable_ns += max(times.runnable_ns - before.runnable_ns, 0)
        idle_ns = sum(max(ns - last.idle_ns.get(cpu, ns), 0) for cpu, ns in now.idle_ns.items())
        added = CpuUse(now.time_ns - last.time_ns, on_cpu_ns, runnable_ns, idle_ns)
        self.total = self.total.plus(added)

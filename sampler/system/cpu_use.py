"""Sums the scheduler's figures over all the threads of a process."""

from __future__ import annotations

import contextlib
import os
import time
from typing import NamedTuple

from opprof import log, procfs
from opprof.cpu_budget import CpuBudget
from opprof.model.cpu_use import CpuUse

# A reading takes longer the more threads and CPUs there are, so then it is taken more rarely.
_CPU_SHARE, _CPU_RESERVE_S = 0.001, 0.02


class _Reading(NamedTuple):
    time_ns: int
    threads: dict[int, procfs.SchedulerTimes]
    idle_ns: dict[int, int]  # by CPU
    observer_ns: int  # opprof's own CPU time


class CpuUseReader:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._last: _Reading | None = None
        self._budget = CpuBudget(_CPU_SHARE, _CPU_RESERVE_S)
        self.total = CpuUse()

    def poll(self) -> None:
        if not self._budget.is_spent:
            self.read()

    def read(self) -> None:
        with self._budget.charging(), log.suppress(OSError, ValueError, LookupError):
            self._add(self._reading())

    def _reading(self) -> _Reading:
        threads, cpus = {}, set[int]()
        for tid in procfs.threads(self._pid):
            with contextlib.suppress(OSError):  # the thread has ended
                cpus |= os.sched_getaffinity(tid)
                if times := procfs.scheduler_times(self._pid, tid):
                    threads[tid] = times
        idle_ns = {cpu: ns for cpu, ns in procfs.idle_times_ns().items() if cpu in cpus}
        observer_ns = 0 if self._pid == os.getpid() else time.process_time_ns()
        return _Reading(time.monotonic_ns(), threads, idle_ns, observer_ns)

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
        observer_ns = min(now.observer_ns - last.observer_ns, runnable_ns)
        added = CpuUse(now.time_ns - last.time_ns, on_cpu_ns, runnable_ns, idle_ns, observer_ns)
        self.total = self.total.plus(added)

"""Follows a process's main thread, and samples whether the process waits for requests."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Collection, Sequence

from opprof import log, procfs
from opprof.cpu_budget import CpuBudget
from opprof.model.main_thread import MainThread
from opprof.sampler.system.request_waits import RequestWaits, State

_CPU_RESERVE_S = 0.02
# The shares of a CPU that sampling may take. Most processes never turn out to be servers.
_CPU_SHARE, _CPU_SHARE_FOR_A_SERVER = 0.001, 0.005
# A server is recognised by the kernel's tables of sockets. On a large host one reading of them
# takes the whole reserve, and paying for it would leave the server's first seconds unsampled.
_FREE_TABLE_READINGS = 3


class MainThreadWatcher:
    def __init__(self, pid: int, now_ns: int) -> None:
        self.figures = MainThread()
        self.idle_before_ns = 0  # how long it waited for requests before its first op
        self.is_idle = False  # whether the last sample found it waiting for requests
        self._pid = pid
        self._waits = RequestWaits(pid)
        self._first: tuple[int, int, int] | None = None  # the time, and the scheduler's two sums
        self._sampled_ns = now_ns
        self._budget = CpuBudget(_CPU_SHARE, _CPU_RESERVE_S)
        self._polled_ns = now_ns
        self._blocked_after_ns = 0
        self._squared_spans = 0
        self._own_tids: dict[int, int] = {}  # from our PID namespace to the process's
        self._older_threads: Collection[int] = ()  # those that were there before it served
        self._latest: int | None = None  # the thread that ran the last op

    def poll(self, now_ns: int, with_ops: Sequence[int], latest: int | None) -> None:
        """`with_ops` has the ids of the threads that ran ops, and `latest` that of a new op's."""
        self._latest = latest or self._latest
        self._polled_ns = now_ns
        is_own = self._pid == os.getpid()  # a block is polled only as it begins and ends
        with log.suppress(OSError, ValueError, LookupError):  # the process may be ending
            if not (is_own or self._budget.is_spent):
                self._add_sample(now_ns, self._charged_sample(with_ops))
        with log.suppress(OSError, ValueError):
            if latest is not None or is_own:
                self._extend_to(now_ns)

    def _charged_sample(self, with_ops: Sequence[int]) -> State:
        began_s, earlier_readings = time.thread_time(), self._waits.table_readings
        try:
            return self._sample(with_ops)
        finally:
            readings = self._waits.table_readings
            is_free = readings > earlier_readings and readings <= _FREE_TABLE_READINGS
            if not is_free:
                self._budget.charge(time.thread_time() - began_s)

    def _sample(self, with_ops: Sequence[int]) -> State:
        """Returns "running" if any thread works, "requests" for an idle server, or "blocked"."""
        main = self._waits.state_of(self._pid)
        if main == "running" or (main != "requests" and not self._may_serve_elsewhere()):
            return "running" if main == "running" else "blocked"
        self._own_tids = {
            tid: self._own_tids.get(tid) or procfs.namespace_ids(self._pid, tid)[-1]
            for tid in procfs.threads(self._pid)
        }
        others = {tid: own for tid, own in self._own_tids.items() if tid != self._pid}
        states = {self._waits.state_of(tid) for tid, own in others.items() if own in with_ops}
        is_awaited = "requests" in (main, *states)
        if is_awaited and not self.figures.is_serving:
            self._older_threads = set(others)
            self._budget.share = _CPU_SHARE_FOR_A_SERVER
            self.figures = self.figures._replace(serving_from_ns=self._polled_ns)
        if not self.figures.is_serving:
            return "running" if "running" in states else "blocked"
        # A new thread may be handling a request. An old one with no ops may be BLAS's, and spin.
        newer = (tid for tid in others if tid not in self._older_threads)
        if "running" in states or "running" in map(self._waits.state_of, newer):
            return "running"
        return "requests" if is_awaited and "blocked" not in states else "blocked"

    def _may_serve_elsewhere(self) -> bool:
        """Returns whether the last op ran in another thread than the main one."""
        if self._latest is None:
            return False
        if self._pid not in self._own_tids:
            self._own_tids[self._pid] = procfs.namespace_ids(self._pid, self._pid)[-1]
        return self._latest != self._own_tids[self._pid]

    def _add_sample(self, now_ns: int, state: State) -> None:
        figures, span_ns = self.figures, now_ns - self._sampled_ns
        self._sampled_ns = now_ns
        self._squared_spans += span_ns**2
        self.is_idle = state == "requests"
        # The first sample of a server does not tell since when it has been one.
        if state == "running" or figures.serving_from_ns == now_ns:
            return
        self._blocked_after_ns += span_ns
        if state == "requests":
            self.figures = figures._replace(idle_after_ns=figures.idle_after_ns + span_ns)

    def _extend_to(self, now_ns: int) -> None:
        """Moves the end of the sums to an op. The program's shutdown thus stays out of them."""
        figures, blocked_ns = self.figures, self._blocked_after_ns
        self.figures, self._blocked_after_ns = figures._replace(idle_after_ns=0), 0
        on_cpu_ns, runnable_ns, time_slices = map(
            int, procfs.read(f"{self._pid}/schedstat").split()
        )
        if not time_slices:  # all three are 0 where the kernel keeps no such counts
            return
        if self._first is None:
            self._first = now_ns, on_cpu_ns, runnable_ns
            self.idle_before_ns = figures.idle_after_ns
            self._squared_spans = 0
            return
        unsampled_ns = now_ns - self._sampled_ns
        self.figures = self.figures._replace(
            watched_ns=now_ns - self._first[0],
            on_cpu_ns=on_cpu_ns - self._first[1],
            runnable_ns=runnable_ns - self._first[2],
            blocked_ns=figures.blocked_ns + blocked_ns,
            idle_ns=figures.idle_ns + figures.idle_after_ns,
            sampling_error_ns=math.isqrt(self._squared_spans + unsampled_ns**2),
        )

"""Follows one process through its stalls."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from opprof import procfs
from opprof.model.stalls import UNTIMED, BegunCall, Child, Stall, StalledThread
from opprof.sampler.segment.open_calls import OpenCallReader
from opprof.sampler.stacks.dump import ThreadStack
from opprof.sampler.stalls.stacks import TakenStacks
from opprof.sampler.stalls.waits import ChildReading, ThreadReading, read_descendants, read_threads

_S = 10**9
_LOOK_PERIOD_NS, _LONGEST_LOOK_PERIOD_NS = _S // 3, 2 * _S
_FIRST_STACKS_AFTER_NS = 3 * _S // 2
_STACKS_PERIOD_NS, _NEW_WAIT_PERIOD_NS, _LONGEST_STACKS_PERIOD_NS = _S, 2 * _S, 30 * _S
_BUSY_WINDOW_NS, _BUSY_SHARE = 3 * _S, 0.1
_LONG_WAIT_NS = 2 * _S
# A process that is interrupted runs on for a moment. Within these bounds it has not recovered.
_SHUTDOWN_NS, _SHUTDOWN_EVENTS = 10 * _S, 20


class _Usage(NamedTuple):
    time_ns: int
    cpu_ns: int
    children_cpu_ns: int


class StallTracker:
    """Its times are on the process's clock."""

    def __init__(self, pid: int, *, is_attached: bool) -> None:
        self.pid = pid
        self.calls: OpenCallReader | None = None  # None until the agent has answered
        self.stall: Stall | None = None
        self.clock_lead_ns = procfs.clock_offset_ns(pid) - procfs.clock_offset_ns(os.getpid())
        self._began_unseen = is_attached
        self._events = self._gpu_end_ns = 0
        self._usual_ns = 0
        self._before_shutdown: tuple[Stall, int] | None = None  # with the events until then
        self._why_no_stacks = ""
        self._stacks_taken_ns = 0
        self._stacks_period_ns = _STACKS_PERIOD_NS
        self._readings: Mapping[int, ThreadReading] = {}
        self._children: Mapping[int, ChildReading] = {}
        self._usage: deque[_Usage] = deque()
        self._since_ns: dict[int, int] = {}  # when each thread was last seen to have run
        self._stacks: TakenStacks | None = None
        self._quiet_since_ns = self._looked_ns = self.now_ns()

    def now_ns(self) -> int:
        return time.monotonic_ns() + self.clock_lead_ns

    @property
    def overdue_ns(self) -> int:
        """How long ago the next look was due. Looks get rarer as a stall goes on."""
        now_ns = self.now_ns()
        period_ns = max(_LOOK_PERIOD_NS, (now_ns - self._quiet_since_ns) // 30)
        return now_ns - self._looked_ns - min(period_ns, _LONGEST_LOOK_PERIOD_NS)

    @property
    def is_active(self) -> bool:
        return self.stall is None or self.stall.is_busy

    @property
    def has_tried_stacks(self) -> bool:
        """Whether py-spy was started during this stall."""
        return self._stacks_taken_ns > self._quiet_since_ns

    def note_progress(self, events: int, gpu_end_ns: int) -> None:
        """Takes the number of ops and ranges that have ended, and the last end of GPU work."""
        if (events, gpu_end_ns) == (self._events, self._gpu_end_ns):
            return
        self._events, self._gpu_end_ns = events, gpu_end_ns
        self._began_unseen = False
        if (stall := self.stall) and (stall.calls or any(t.holds_gil for t in stall.threads)):
            self._usual_ns = max(self._usual_ns, 0 if stall.is_busy else stall.length_ns)
        self._start_over()

    def look(self) -> None:
        """Reads the process's threads and children. Raises OSError if it has ended."""
        now_ns = self._looked_ns = self.now_ns()
        earlier, readings = self._readings, read_threads(self.pid, self._readings)
        children = read_descendants(self.pid, list(readings))
        is_busy, are_children_busy = self._use_of_cpus(now_ns, readings, children)
        self._readings = readings
        on_gpu = self.calls.waiting_for_gpu() if self.calls else set()
        self.stall = Stall(
            start_ns=self._quiet_since_ns,
            seen_ns=now_ns,
            threads=tuple(
                self._thread(tid, reading, earlier.get(tid), now_ns, reading.tid in on_gpu)
                for tid, reading in readings.items()
            ),
            calls=self._calls(now_ns),
            children=self._listed(children),
            is_busy=is_busy,
            are_children_busy=are_children_busy,
            usual_ns=self._usual_ns,
            began_unseen=self._began_unseen,
            why_no_stacks=self._why_no_stacks,
            worked_ns=self.stall.worked_ns if self.stall else 0,
        )
        if self.stall.is_at_work:
            self.stall = replace(self.stall, worked_ns=now_ns)
        self._remember(self.stall)

    def wants_stacks(self) -> bool:
        """Returns whether stacks are due. Those of a process that has not run cannot change."""
        if (stall := self.stall) is None or stall.length_ns < _FIRST_STACKS_AFTER_NS:
            return False
        if self._stacks is not None and self._stacks.readings == self._readings:
            return False
        period_ns = self._stacks_period_ns
        if not self._why_no_stacks and any(
            (each.wait in UNTIMED or stall.calls)
            and each.since_ns > self._stacks_taken_ns
            and stall.blocked_ns(each) > _S
            for each in stall.threads
        ):
            period_ns = min(period_ns, _NEW_WAIT_PERIOD_NS)
        return stall.seen_ns - self._stacks_taken_ns >= period_ns

    def begin_stacks(self) -> Mapping[int, ThreadReading]:
        """Notes that stacks are being taken, and returns what `add_stacks` needs."""
        now_ns = self.now_ns()
        has_rested = now_ns - self._stacks_taken_ns > 2 * _LONGEST_STACKS_PERIOD_NS
        doubled_ns = min(2 * self._stacks_period_ns, _LONGEST_STACKS_PERIOD_NS)
        self._stacks_period_ns = _STACKS_PERIOD_NS if has_rested else doubled_ns
        self._stacks_taken_ns = now_ns
        return self._readings

    def add_stacks(
        self, stacks: Sequence[ThreadStack], before: Mapping[int, ThreadReading]
    ) -> None:
        self._why_no_stacks = ""
        if self.has_tried_stacks:
            self._stacks = TakenStacks(self.pid, stacks, before)
            self._looked_ns = 0

    def note_failure(self, cause: str) -> None:
        self._why_no_stacks = cause
        self._looked_ns = 0

    def last_stall(self) -> Stall | None:
        """Returns the stall in which the process has ended, as it was before any shutdown."""
        if (kept := self._recent_stall()) is None or kept is self.stall:
            return self.stall and replace(self.stall, outcome="died")
        return replace(kept, outcome="moved")

    def _start_over(self) -> None:
        self.stall = None
        self._quiet_since_ns = self._looked_ns = self.now_ns()
        self._readings, self._children, self._since_ns = {}, {}, {}
        self._usage.clear()
        self._stacks = None

    def _thread(
        self,
        tid: int,
        reading: ThreadReading,
        earlier: ThreadReading | None,
        now_ns: int,
        waits_for_gpu: bool,
    ) -> StalledThread:
        known = self.stall.thread(reading.tid) if self.stall and waits_for_gpu else None
        is_still = (
            known.wait == "gpu" if known else reading == earlier and reading.wait != "running"
        )
        if not is_still:
            self._since_ns[tid] = now_ns
        wait = "gpu" if waits_for_gpu else reading.wait
        since_ns, is_main = self._since_ns[tid], tid == self.pid
        thread = StalledThread(reading.tid, wait, since_ns, is_main, *reading.lock, reading.name)
        return self._stacks.added_to(thread, reading) if self._stacks else thread

    def _calls(self, now_ns: int) -> tuple[BegunCall, ...]:
        if self.calls is None:
            return ()
        launched = self.calls.launched() if self.calls.waiting_for_gpu() else ()
        return (*self.calls.calls(now_ns), *launched)

    def _listed(self, children: Sequence[ChildReading]) -> tuple[Child, ...]:
        self._children = {each.child.pid: each for each in children}
        self._since_ns = {tid: ns for tid, ns in self._since_ns.items() if tid in self._readings}
        return tuple(each.child for each in children)

    def _use_of_cpus(
        self, now_ns: int, readings: Mapping[int, ThreadReading], children: Sequence[ChildReading]
    ) -> tuple[bool, bool]:
        """Returns whether the process is busy, and whether its descendants are."""
        usage, cpu_ns = self._usage, procfs.stat(self.pid).cpu_ns
        known = [(each, self._children.get(each.child.pid)) for each in children]
        added_ns = sum(each.cpu_ns - (before.cpu_ns if before else 0) for each, before in known)
        usage.append(_Usage(now_ns, cpu_ns, usage[-1].children_cpu_ns + added_ns if usage else 0))
        while len(usage) > 2 and now_ns - usage[1].time_ns >= _BUSY_WINDOW_NS:
            usage.popleft()
        first, last = usage[0], usage[-1]
        enough_ns = _BUSY_SHARE * (now_ns - first.time_ns)
        # On a crowded machine a thread can want a CPU all the time and get little of one.
        has_not_slept = any(
            each.wait == "running" and (each.wait, each.sleeps) == (before.wait, before.sleeps)
            for tid, each in readings.items()
            if (before := self._readings.get(tid))
        )
        are_running = any(
            each.is_running and before and before.is_running for each, before in known
        )
        return (
            has_not_slept or last.cpu_ns - first.cpu_ns >= enough_ns,
            bool(children)
            and (are_running or last.children_cpu_ns - first.children_cpu_ns >= enough_ns),
        )

    def _remember(self, stall: Stall) -> None:
        """Keeps the newest look that does not seem to be of the process's shutdown."""
        waits, kept = _long_waits(stall), self._recent_stall()
        if (
            kept is None
            or len(waits) >= len(_long_waits(kept))
            or any(each.since_ns > kept.seen_ns for each in waits)
        ):
            is_long = stall.length_ns >= _LONG_WAIT_NS
            self._before_shutdown = (stall, self._events) if is_long else self._before_shutdown

    def _recent_stall(self) -> Stall | None:
        if self._before_shutdown is None:
            return None
        stall, events = self._before_shutdown
        is_recent = self.now_ns() - stall.seen_ns < _SHUTDOWN_NS
        return stall if is_recent and self._events - events <= _SHUTDOWN_EVENTS else None


def _long_waits(stall: Stall) -> list[StalledThread]:
    return [
        each
        for each in stall.threads
        if (each.is_main or each.frames) and stall.blocked_ns(each) >= _LONG_WAIT_NS
    ]

"""Decides which of a job's stalled processes to look at, and whose stacks to take."""

from __future__ import annotations

import socket
import time
import uuid
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import psutil

from opprof import log
from opprof.cpu_budget import CpuBudget
from opprof.errors import OpprofError
from opprof.model.process import Process
from opprof.model.stalls import UNTIMED, Stall
from opprof.model.warnings import Warn
from opprof.sampler.job_problems import valid_text
from opprof.sampler.process import ProcessCapture, ProcessSampler, wall_offset_ns
from opprof.sampler.stacks.dump import StackDump
from opprof.sampler.stalls.tracker import StallTracker
from opprof.sampler.stalls.waits import ThreadReading
from opprof.sampler.system.liveness import find_process, is_alive

_MAX_CPU_SHARE = 0.05
_LOOKS_PER_POLL = 8
_LAST_DUMP_TIMEOUT_S = 1.0
# While other processes work, one that seems idle has its stacks taken once, after this long.
_IDLE_STACKS_AFTER_NS = 10 * 10**9
_WARN_AFTER_NS = 3 * 10**9
# A process that has not answered by then is listed, with what can be seen from outside.
_SILENT_AFTER_NS = 3 * 10**9


class _Dump(NamedTuple):
    run: StackDump
    tracker: StallTracker
    before: Mapping[int, ThreadReading]


class _Silent(NamedTuple):
    """A process that is being attached to, and whose agent has not answered."""

    handle: psutil.Process
    description: Process


class StallWatcher:
    """The job's polling thread must make all calls, except to `expect` and `forget`."""

    def __init__(self) -> None:
        self._trackers: dict[int, StallTracker] = {}  # by pid
        self._expected: deque[tuple[int, bool]] = deque()
        self._silent: dict[int, _Silent] = {}
        self._ended_silent: list[Process] = []
        self._dump: _Dump | None = None
        self._budget = CpuBudget(_MAX_CPU_SHARE)

    def expect(self, pid: int) -> None:
        """Watches a process that is being attached to, in case its agent cannot load."""
        self._expected.append((pid, True))

    def forget(self, pid: int) -> None:
        """Stops watching a process that is no Python, or that could not be attached to."""
        self._expected.append((pid, False))

    def follow(self, sampler: ProcessSampler) -> None:
        """Takes note of a process's progress. Call it after each glance at the process."""
        self._take_expected()
        self._silent.pop(sampler.pid, None)
        if (events := sampler.events_ended) is None:
            self.drop(sampler.pid)  # its ops are no longer seen
            return
        if (tracker := self._trackers.get(sampler.pid)) is None:
            tracker = StallTracker(sampler.pid, is_attached=False)
            self._trackers[sampler.pid] = tracker
        tracker.calls = sampler.open_calls
        tracker.note_progress(events, sampler.gpu.last_work_end_ns)

    @property
    def has_suspects(self) -> bool:
        """Whether it is worth looking for a hang."""
        stalled = (each for each in self._trackers.values() if each.stall)
        return any(map(self._is_suspect, stalled))

    def poll(self) -> None:
        self._follow_silent()
        if self._dump is not None and self._dump.run.is_over:
            self._collect(self._dump)
        overdue = sorted((-each.overdue_ns, pid) for pid, each in self._trackers.items())
        due = [pid for ahead_ns, pid in overdue[:_LOOKS_PER_POLL] if ahead_ns <= 0]
        if due and not self._budget.is_spent:
            with self._budget.charging():
                for pid in due:
                    self._look_at(self._trackers[pid])

    def finish(self) -> None:
        """Waits briefly for stacks that are being taken, and starts no more."""
        if (dump := self._dump) is not None:
            deadline = time.monotonic() + _LAST_DUMP_TIMEOUT_S
            while not dump.run.is_over and time.monotonic() < deadline:
                time.sleep(0.01)
            if dump.run.is_over:
                self._collect(dump)
                with log.suppress(OSError):
                    dump.tracker.look()
            else:
                dump.run.close()
        self._dump = None

    def added_to_capture(self, capture: ProcessCapture) -> ProcessCapture:
        stall = self._stall_of(capture.totals.pid)
        return ProcessCapture(
            _with_stall(capture.totals, stall),
            lambda limit: _with_stall(capture.with_events(limit), stall),
        )

    def drop(self, pid: int) -> None:
        self._trackers.pop(pid, None)

    def retired(self, process: Process, *, alive: bool) -> Process:
        """Adds the last stall to a process's last figures, and stops watching it."""
        if (tracker := self._trackers.pop(process.pid, None)) is None:
            return process
        return _with_stall(process, tracker.stall if alive else tracker.last_stall())

    def silent_processes(self) -> list[Process]:
        """Returns the processes that have long failed to answer, with no figures."""
        found = (
            _with_stall(each.description, self._stall_of(pid)) for pid, each in self._silent.items()
        )
        return [*self._ended_silent, *filter(None, map(_if_long_silent, found))]

    def _stall_of(self, pid: int) -> Stall | None:
        tracker = self._trackers.get(pid)
        return tracker.stall if tracker else None

    def _take_expected(self) -> None:
        while self._expected:
            pid, is_expected = self._expected.popleft()
            if not is_expected:
                if self._silent.pop(pid, None):
                    self.drop(pid)
            elif pid not in self._trackers and (handle := find_process(pid)):
                tracker = self._trackers[pid] = StallTracker(pid, is_attached=True)
                self._silent[pid] = _Silent(handle, _describe(handle, tracker))

    def _follow_silent(self) -> None:
        self._take_expected()
        for pid, (handle, description) in list(self._silent.items()):
            if not is_alive(handle):
                del self._silent[pid]
                ended = _if_long_silent(self.retired(description, alive=False))
                self._ended_silent += [ended] if ended else []

    def _look_at(self, tracker: StallTracker) -> None:
        try:
            tracker.look()
        except (OSError, ValueError, LookupError) as error:  # it is ending
            return log.exception(error)
        if self._dump is None and tracker.wants_stacks() and self._is_suspect(tracker):
            before = tracker.begin_stacks()
            try:
                self._dump = _Dump(StackDump(tracker.pid), tracker, before)
            except OpprofError as error:
                tracker.note_failure(str(error))

    def _is_suspect(self, tracker: StallTracker) -> bool:
        """Returns whether its stacks could matter. Those of a healthy job's idle workers do not."""
        assert tracker.stall is not None
        stall, everyone = tracker.stall, self._trackers.values()
        if tracker.calls is None or tracker.calls.collectives_made != 0:
            return True  # it cannot answer, or another rank may be waiting for it
        calls = (call for each in everyone if each.stall for call in each.stall.calls)
        if any(call.kind == "collective" for call in calls):
            return True
        if stall.is_busy:  # only the stack can tell the line of an op that was short before
            return any(call.site is None for call in stall.calls)
        if stall.length_ns >= _IDLE_STACKS_AFTER_NS and not tracker.has_tried_stacks:
            return True
        is_blocked = any(
            (each.is_main and each.wait in UNTIMED) or each.wait == "lock" or each.holds_gil
            for each in stall.threads
        )
        return bool(is_blocked or stall.calls or not any(each.is_active for each in everyone))

    def _collect(self, dump: _Dump) -> None:
        self._dump = None
        try:
            dump.tracker.add_stacks(dump.run.stacks(), dump.before)
        except OpprofError as error:
            log.exception(error)
            dump.tracker.note_failure(str(error))
        finally:
            dump.run.close()


def _with_stall(process: Process, stall: Stall | None) -> Process:
    if stall is None:
        return process
    warnings = process.warnings
    # Without stacks, a deadlock looks the same as a thread that is parked on an event.
    if (
        stall.why_no_stacks
        and stall.is_all_blocked
        and not stall.calls
        and min(map(stall.blocked_ns, stall.threads)) >= _WARN_AFTER_NS
    ):
        warnings += (Warn.MAYBE_STUCK.of(pid=process.pid, cause=stall.why_no_stacks),)
    return replace(process, stall=stall, warnings=warnings)


def _if_long_silent(process: Process) -> Process | None:
    if process.stall is None or process.stall.seen_ns - process.start_ns < _SILENT_AFTER_NS:
        return None
    return replace(process, end_ns=process.stall.seen_ns)


def _describe(handle: psutil.Process, tracker: StallTracker) -> Process:
    command, rank = [], ""
    with log.suppress(psutil.Error):
        command = handle.cmdline()
        rank = handle.environ().get("RANK", "")
    return Process(
        id=uuid.uuid4().hex,
        pid=handle.pid,
        host=socket.gethostname(),
        command=tuple(map(valid_text, command)),
        rank=int(rank) if rank.isdecimal() and len(rank) < 10 else None,
        wall_offset_ns=wall_offset_ns() - tracker.clock_lead_ns,
        start_ns=tracker.now_ns(),
        complete=False,
    )

"""Follows every process of a job, launched or attached to."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import psutil

from opprof.analysis.profile import Profile
from opprof.errors import OpprofError
from opprof.instrument.options import DEFAULT_RATE_HZ
from opprof.model.process import Process, with_newest_events
from opprof.model.warnings import CodedWarning, Warn
from opprof.sampler import fd_limit
from opprof.sampler.ended_processes import EndedProcesses, has_figures
from opprof.sampler.listener import Arrival, Inbox
from opprof.sampler.process import ProcessSampler
from opprof.sampler.why_no_ops import explain_silence

_MOST_FAILURES = 1000
# A fork server begins to shut down only once its parent has gone.
_GRACE_S, _GRACE_POLL_S = 2.0, 0.05
_MAX_LISTED_CAUSES = 3


class JobSampler:
    """Safe to use from several threads. Someone must call `poll` many times a second."""

    def __init__(
        self,
        inbox: Inbox,
        pid: int,
        command: Sequence[str],
        *,
        nested: bool,
        attached: bool = False,
    ) -> None:
        self._inbox = inbox
        self._is_attached = attached
        self._root = Process(
            uuid.uuid4().hex, pid, socket.gethostname(), tuple(map(_valid_text, command))
        )
        self._lock = threading.RLock()
        self._live: dict[ProcessSampler, psutil.Process | None] = {}
        self._left: dict[ProcessSampler, psutil.Process | None] = {}
        # What stands for a live process if it cannot be read again.
        self._last_read: dict[ProcessSampler, Process] = {}
        self._ended = EndedProcesses(pid)
        self._session = _session_of(pid)
        self._failures: dict[int, str | OpprofError] = {}
        self._remarks: list[CodedWarning] = []
        self._fault: CodedWarning | None = None
        self._ended_in_warmup = False
        self._has_missed_calls = False
        self._finished = self._is_complete = self._was_outlived = False
        self._requested = 0
        self._rate_hz = DEFAULT_RATE_HZ
        self.nested = nested
        self.has_had_answer = False
        self.started_ns: int | None = None  # when the first op was noticed, on our own clock

    @property
    def live(self) -> set[int]:
        with self._lock:
            return {sampler.pid for sampler in self._live}

    @property
    def is_ready(self) -> bool:
        with self._lock:
            return all(sampler.is_ready for sampler in self._live)

    @property
    def failures(self) -> dict[int, str | OpprofError]:
        """The processes in which the agent did not load, and why."""
        with self._lock:
            return dict(self._failures)

    def add_failure(self, pid: int, cause: str | OpprofError) -> None:
        with self._lock:
            if len(self._failures) < _MOST_FAILURES:
                self._failures.setdefault(pid, cause)

    @contextlib.contextmanager
    def noting_faults(self) -> Iterator[None]:
        """Turns a failure of opprof's own into a warning, as the rest is still worth saving."""
        try:
            yield
        except Exception as error:
            self._fault = self._fault or Warn.INTERNAL_ERROR.of(error=_describe(error))

    def switch_on(self, requested: int, rate_hz: int | None = None) -> None:
        """Has "sites", "shapes" or "stacks" recorded from now on, in later processes too."""
        with self._lock:
            self._requested |= requested
            self._rate_hz = rate_hz or self._rate_hz
            for sampler in self._live:
                sampler.switch_on(self._requested, self._rate_hz)

    def poll(self, *, is_last: bool = False) -> None:
        with self._lock:
            if self._finished:
                return
            with self.noting_faults():
                self._receive()
            for sampler, process in list(self._live.items()):
                self._poll_one(sampler, alive=is_alive(process), is_last=is_last)

    def finish(self, *, cut_short: bool = False) -> None:
        """Take the last figures, and let go of the processes that live on."""
        with self._lock:
            if self._finished:
                return
            self.poll(is_last=True)
            self._finished = True
            self._inbox.close()
            for sampler, process in list(self._live.items()):
                with self._guarding(sampler):
                    self._retire(sampler)
                self._let_go(sampler, process)
            has_gaps = self._has_missed_calls or self._failures or self._inbox.was_full
            self._is_complete = not (cut_short or self._was_outlived or self._fault or has_gaps)

    def left_switched_on(self) -> list[int]:
        """After `finish`: the processes that have not yet noticed that nobody watches."""
        return [
            sampler.pid
            for sampler, process in self._left.items()
            if sampler.segment.is_switched_on
            and not sampler.segment.has_other_viewers()
            and is_alive(process)
        ]

    def set_exit_code(self, exit_code: int) -> None:
        with self._lock:
            self._root = replace(self._root, exit_code=exit_code)
            self.poll()
            survivors = self._survivors()
        deadline = time.monotonic() + _GRACE_S
        while self.live.intersection(survivors) and time.monotonic() < deadline:
            time.sleep(_GRACE_POLL_S)
            self.poll()
        with self._lock:
            self._remark_on_survivors()

    def totals(self) -> Profile:
        """The present figures, without the live processes' slices and timelines."""
        return self._profile(ProcessSampler.totals)

    def profile(self) -> Profile:
        """Everything, for a snapshot. It is partial until `finish`."""
        with self._lock:
            profile, is_complete = self._profile(ProcessSampler.process), self._is_complete
        processes = (
            replace(each, complete=is_complete and each.complete is not False)
            for each in with_newest_events(profile.processes)
        )
        return replace(profile, processes=tuple(processes))

    def _poll_one(self, sampler: ProcessSampler, *, alive: bool, is_last: bool = False) -> None:
        with self._guarding(sampler):
            sampler.poll(alive=alive, is_last=is_last)
            # The process's own time of it may be on another clock, in a time namespace.
            if sampler.started_ns and self.started_ns is None:
                self.started_ns = time.monotonic_ns()
            if alive:
                sampler.look_from_outside()
            else:
                self._retire(sampler)

    def _read_live(self, read: Callable[[ProcessSampler], Process]) -> list[Process]:
        processes = []
        for sampler in list(self._live):
            with self._guarding(sampler):
                process = read(sampler)
                self._last_read[sampler] = process.expired_until(process.end_ns)
                processes.append(process)
        return processes

    @contextlib.contextmanager
    def _guarding(self, sampler: ProcessSampler) -> Iterator[None]:
        """A failure in reading one process ends its recording, and no other's."""
        try:
            yield
        except Exception as error:
            process = self._salvage(sampler)
            warning = Warn.UNREADABLE_PROCESS.of(pid=sampler.pid, error=_describe(error))
            self._ended.add(replace(process, complete=False, warnings=(warning, *process.warnings)))
            self._last_read.pop(sampler, None)
            self._let_go(sampler, self._live.pop(sampler, None))

    def _salvage(self, sampler: ProcessSampler) -> Process:
        """As much as can still be read."""
        with contextlib.suppress(Exception):
            sampler.poll(is_last=True)
        for read in (sampler.process, sampler.totals):
            with contextlib.suppress(Exception):
                return read()
        return self._last_read.get(sampler) or Process(sampler.id, sampler.pid, self._root.host, ())

    def _let_go(self, sampler: ProcessSampler, process: psutil.Process | None) -> None:
        self._left[sampler] = process
        if not self._is_attached:
            sampler.segment.request_stop()
        sampler.segment.release()

    def _survivors(self) -> list[int]:
        """A daemon may not have run an op yet. Helpers, which end soon, stay in the session."""
        return [
            each.pid
            # Of a double fork, the last is the daemon.
            for each in reversed(self._read_live(ProcessSampler.totals))
            if has_figures(each) or _session_of(each.pid) not in (self._session, None)
        ]

    def _remark_on_survivors(self) -> None:
        if pids := self._survivors():
            self._was_outlived = True
            self._remarks.append(Warn.OUTLIVED.of(pids=_listed(pids), pid=pids[0]))

    def _profile(self, read: Callable[[ProcessSampler], Process]) -> Profile:
        with self._lock:
            self.poll()
            live = self._read_live(read)  # first, as it may retire some
            seen = [*self._ended, *live]
            # A job's helpers, such as a resource tracker, would only clutter the list.
            shown = [each for each in seen if has_figures(each) or each.warnings] or seen
            shown = [self._with_exit_code(each) for each in shown] or [self._root]
            shown.sort(key=lambda process: (process.pid != self._root.pid, process.pid))
            return Profile(tuple(shown), self.nested, self._warnings(seen), self._root.exit_code)

    def _with_exit_code(self, process: Process) -> Process:
        # Only a parent learns an exit code, and we are the parent of the command alone.
        if process.pid != self._root.pid:
            return process
        return replace(process, exit_code=self._root.exit_code)

    def _warnings(self, seen: list[Process]) -> tuple[CodedWarning, ...]:
        failures = [self._fault] if self._fault else []
        failures += [*self._remarks, *self._ended.warnings(), *self._agent_failures()]
        if (failures and not seen) or any(each.ops or each.gpu or each.warnings for each in seen):
            return tuple(failures)
        warming_up = self._ended_in_warmup or any(each.is_warming_up for each in self._live)
        return *failures, explain_silence(seen, warming_up=warming_up, running=not self._finished)

    def _agent_failures(self) -> Iterator[CodedWarning]:
        pids_by_cause: dict[str, list[int]] = {}
        for pid, cause in self._failures.items():
            pids_by_cause.setdefault(str(cause).rstrip("."), []).append(pid)
        are_all = len(self._failures) < _MOST_FAILURES
        groups = list(pids_by_cause.items())
        for cause, pids in groups[:_MAX_LISTED_CAUSES]:
            yield Warn.AGENT_NOT_LOADED.of(pids=_listed(pids, are_all), cause=cause)
        # An error in attaching names its process, so each worker of a pool has a cause of its own.
        if others := [pid for _, pids in groups[_MAX_LISTED_CAUSES:] for pid in pids]:
            yield Warn.MORE_AGENTS_NOT_LOADED.of(pids=_listed(others, are_all))

    def _receive(self) -> None:
        for received in self._inbox.receive():
            if isinstance(received, Arrival):
                with self.noting_faults():
                    self._admit(ProcessSampler(received.segment, received.pid))
            else:
                self.add_failure(received.pid, received.cause)
        if self._inbox.was_full and Warn.BACKLOG_FULL.of() not in self._remarks:
            self._remarks.append(Warn.BACKLOG_FULL.of())

    def _admit(self, sampler: ProcessSampler) -> None:
        # A forked child can both come by itself and be attached to.
        if any(each.id == sampler.id for each in self._live) or not self._fits_options(sampler):
            return sampler.segment.release()
        self.has_had_answer = True
        for replaced_by_exec in [each for each in self._live if each.pid == sampler.pid]:
            self._poll_one(replaced_by_exec, alive=False)
        process = self._live[sampler] = _find_process(sampler.pid)
        if process is None:  # at once, or a long backlog would use up our descriptors
            self._poll_one(sampler, alive=False)
        elif fd_limit.make_room_for(len(self._live)):
            sampler.switch_on(self._requested, self._rate_hz)
        else:
            del self._live[sampler]
            self.add_failure(sampler.pid, fd_limit.SHORTAGE)
            sampler.segment.release()

    def _fits_options(self, sampler: ProcessSampler) -> bool:
        if (nested := bool(sampler.segment.header("nested"))) == self.nested:
            return True
        already = f"another opprof records it {'with' if nested else 'without'} --nested"
        if self.has_had_answer or not self._is_attached:
            self.add_failure(sampler.pid, f"{already}, and the two do not mix. Attach in that way")
            return False
        self.nested = nested
        self._remarks.append(Warn.OTHER_OPTIONS.of(pid=sampler.pid, cause=already))
        return True

    def _retire(self, sampler: ProcessSampler) -> None:
        """Keeps the figures and lets go of the segment."""
        self._ended_in_warmup |= sampler.is_warming_up
        self._has_missed_calls |= sampler.has_missed_calls
        self._ended.add(sampler.process())
        del self._live[sampler]
        self._last_read.pop(sampler, None)


def _describe(error: Exception) -> str:
    return _valid_text(f"{type(error).__name__}: {error}")


def _listed(pids: Sequence[int], are_all: bool = True) -> str:
    more = f" and {'' if are_all else 'at least '}{len(pids) - 1:,} more"
    return f"{pids[0]}{more if pids[1:] else ''}"


def _session_of(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


def _valid_text(argument: str) -> str:
    return argument.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def _find_process(pid: int) -> psutil.Process | None:
    try:
        return psutil.Process(pid)
    except psutil.Error:
        return None


def is_alive(process: psutil.Process | None) -> bool:
    try:
        return bool(process and process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False

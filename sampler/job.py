"""Follows every process of a launched command."""

from __future__ import annotations

import socket
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace

import psutil

from opprof.model.process import Process, with_newest_events
from opprof.model.profile import Profile
from opprof.sampler.inbox import Arrival, Inbox
from opprof.sampler.process import ProcessSampler
from opprof.sampler.silence import blocking_flag, explain_silence, find_blocked_agents

# How often to look for processes that cannot load the agent, before the first op and after it.
_EAGER_SEARCH_PERIOD_S = 0.25
_SEARCH_PERIOD_S = 2.0
_MOST_IDLE_PROCESSES = 8


class JobSampler:
    """Safe to use from several threads. Someone must call `poll` many times a second."""

    def __init__(self, inbox: Inbox, pid: int, command: Sequence[str], *, nested: bool) -> None:
        self._inbox = inbox
        self._nested = nested
        self._launched = Process(
            uuid.uuid4().hex, pid, socket.gethostname(), tuple(map(_valid_text, command))
        )
        self._lock = threading.RLock()
        self._live: dict[ProcessSampler, psutil.Process | None] = {}
        self._ended: list[Process] = []
        self._ended_idle: list[Process] = []
        self._failures: dict[str, int] = {}  # the first pid with each cause
        self._next_search = 0.0
        self._ended_in_warmup = False
        self._finished = False
        self.started_ns: int | None = None  # when the first op was counted
        if cause := blocking_flag(command):
            self._failures[cause] = pid

    def poll(self) -> None:
        with self._lock:
            if self._finished:
                return
            self._receive()
            for sampler, process in list(self._live.items()):
                alive = _is_alive(process)
                sampler.poll(alive=alive)
                self.started_ns = self.started_ns or sampler.started_ns or None
                if not alive:
                    self._retire(sampler)
            if time.monotonic() >= self._next_search:
                period_s = _SEARCH_PERIOD_S if self.started_ns else _EAGER_SEARCH_PERIOD_S
                self._next_search = time.monotonic() + period_s
                connected = {sampler.pid for sampler in self._live}
                for pid, cause in find_blocked_agents(self._launched.pid, connected).items():
                    self._failures.setdefault(cause, pid)

    def finish(self) -> None:
        """Take the last figures, and tell the processes that live on to stop recording."""
        with self._lock:
            self.poll()
            self._finished = True
            for sampler in list(self._live):
                sampler.segment.request_stop()
                self._retire(sampler)
            self._inbox.close()

    def set_exit_code(self, exit_code: int) -> None:
        with self._lock:
            self._launched = replace(self._launched, exit_code=exit_code)

    def totals(self) -> Profile:
        """The present figures, without the live processes' slices and timelines."""
        return self._profile(ProcessSampler.totals)

    def profile(self) -> Profile:
        profile = self._profile(ProcessSampler.process)
        return replace(profile, processes=tuple(with_newest_events(profile.processes)))

    def _profile(self, read: Callable[[ProcessSampler], Process]) -> Profile:
        with self._lock:
            self.poll()
            seen = [*self._ended, *self._ended_idle, *map(read, self._live)]
            # A job's helpers, such as a resource tracker, would only clutter the list.
            shown = [each for each in seen if _has_figures(each) or each.warnings] or seen
            shown = [self._with_exit_code(each) for each in shown] or [self._launched]
            shown.sort(key=lambda process: (process.pid != self._launched.pid, process.pid))
            return Profile(
                tuple(shown), self._nested, self._warnings(seen), self._launched.exit_code
            )

    def _with_exit_code(self, process: Process) -> Process:
        # Only a parent learns an exit code, and we are the parent of the command alone.
        if process.pid != self._launched.pid:
            return process
        return replace(process, exit_code=self._launched.exit_code)

    def _warnings(self, seen: list[Process]) -> tuple[str, ...]:
        failures = tuple(
            f"The agent could not load in process {pid}: {cause.rstrip('.')}."
            for cause, pid in self._failures.items()
        )
        if (failures and not seen) or any(process.ops or process.warnings for process in seen):
            return failures
        warming_up = self._ended_in_warmup or any(each.is_warming_up for each in self._live)
        return *failures, explain_silence(seen, warming_up=warming_up, running=not self._finished)

    def _receive(self) -> None:
        for received in self._inbox.receive():
            if not isinstance(received, Arrival):
                self._failures.setdefault(received.cause, received.pid)
                continue
            for replaced_by_exec in [each for each in self._live if each.pid == received.pid]:
                replaced_by_exec.poll(alive=False)
                self._retire(replaced_by_exec)
            sampler = ProcessSampler(received.segment, received.pid)
            process = self._live[sampler] = _find_process(received.pid)
            if process is None:  # at once, or a long backlog would use up our descriptors
                sampler.poll(alive=False)
                self._retire(sampler)

    def _retire(self, sampler: ProcessSampler) -> None:
        """Keeps the figures and lets go of the segment."""
        del self._live[sampler]
        self._ended_in_warmup |= sampler.is_warming_up
        self.started_ns = self.started_ns or sampler.started_ns or None
        process = sampler.process()
        if _has_figures(process):
            self._ended = with_newest_events([*self._ended, process])
        else:
            self._ended_idle.append(process)
            self._ended_idle.sort(key=lambda idle: (not idle.warnings, not idle.frameworks))
            del self._ended_idle[_MOST_IDLE_PROCESSES:]


def _has_figures(process: Process) -> bool:
    return bool(process.ops or process.ranges)


def _valid_text(argument: str) -> str:
    return argument.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def _find_process(pid: int) -> psutil.Process | None:
    try:
        return psutil.Process(pid)
    except psutil.Error:
        return None


def _is_alive(process: psutil.Process | None) -> bool:
    try:
        return bool(process and process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False

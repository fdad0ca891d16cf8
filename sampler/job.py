"""Follows every process of a job, launched or attached to."""

from __future__ import annotations

import contextlib
import socket
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import psutil

from opprof import log
from opprof.analysis.hangs.search import find_hang
from opprof.analysis.profile import Profile
from opprof.instrument.options import Options
from opprof.model.process import Process
from opprof.model.warnings import CodedWarning, Warn
from opprof.sampler import fd_limit
from opprof.sampler.ended_processes import EndedProcesses, has_figures
from opprof.sampler.job_capture import JobCapture
from opprof.sampler.job_problems import JobProblems, describe_error, describe_pids, valid_text
from opprof.sampler.listener import Arrival, Listener
from opprof.sampler.process import ProcessCapture, ProcessSampler
from opprof.sampler.schedule import SHORTEST_PERIOD_NS
from opprof.sampler.stalls.watcher import StallWatcher
from opprof.sampler.system.liveness import find_process, is_alive, session_id
from opprof.sampler.why_no_ops import explain_no_ops

# A fork server begins to shut down only once its parent has gone.
_EXIT_GRACE_S = 2.0
_WAITING_POLL_PERIOD_S = 0.02


class JobSampler:
    """One thread must call `glance` or `poll` each `glance_period_s`, and make all other calls too.

    Other threads may only call `switch_on`, read the properties and add to `problems`.
    """

    def __init__(
        self,
        listener: Listener,
        pid: int,
        command: Sequence[str],
        options: Options,
        *,
        attached: bool = False,
    ) -> None:
        self._listener = listener
        self._is_attached = attached
        self._has_warmup = bool(options.warmup_s)
        self._root = Process(
            uuid.uuid4().hex, pid, socket.gethostname(), tuple(map(valid_text, command))
        )
        self._root_session = session_id(pid)
        self._live: dict[ProcessSampler, psutil.Process | None] = {}
        self._released: dict[ProcessSampler, psutil.Process | None] = {}
        self._last_totals: dict[ProcessSampler, Process] = {}  # used if a later read fails
        self._ended = EndedProcesses(pid)
        self._ended_in_warmup = False
        self._is_complete = False
        self._requested = options.requested
        self._applied = options.requested
        self._rate_hz = options.rate_hz
        self.root_pid = pid
        self.problems = JobProblems()
        self.stalls = StallWatcher()
        self.nested = options.nested
        self.has_had_answer = False
        self.is_finished = False
        self.started_ns: int | None = None  # when the first op was noticed, on our own clock

    @property
    def live_pids(self) -> set[int]:
        return {sampler.pid for sampler in self._live.copy() if not sampler.had_last_poll}

    @property
    def is_ready(self) -> bool:
        return all(sampler.is_ready for sampler in self._live.copy())

    def switch_on(self, requested: int) -> None:
        """Adds options at the next poll, and to later processes. The bits are those of Options."""
        self._requested |= requested

    @property
    def glance_period_s(self) -> float:
        if self.started_ns is None:
            return SHORTEST_PERIOD_NS / 1e9
        periods_ns = (sampler.glance_period_ns for sampler in self._live)
        return min(periods_ns, default=SHORTEST_PERIOD_NS) / 1e9

    def glance(self) -> None:
        """Keeps up with the job at little cost, and polls the processes for which that is due."""
        self._follow(self._glance_at)

    def poll(self) -> None:
        """Reads every process in full, as `capture` needs."""
        self._follow(lambda sampler: self._poll_one(sampler, alive=is_alive(self._live[sampler])))

    def _follow(self, read: Callable[[ProcessSampler], None]) -> None:
        if self.is_finished:
            return
        self._receive()
        if self._applied != self._requested:
            self._applied = self._requested
            for sampler in self._live:
                sampler.switch_on(self._applied, self._rate_hz)
        for sampler in list(self._live):
            read(sampler)
        self.stalls.poll()

    def _glance_at(self, sampler: ProcessSampler) -> None:
        with self._isolating_errors(sampler):
            if sampler.had_last_poll or sampler.glance():
                self._poll_one(sampler, alive=is_alive(self._live[sampler]))
            else:
                self.stalls.follow(sampler)
                sampler.gpu.look_from_outside()

    def finish(self, *, cut_short: bool = False) -> None:
        """Takes the last figures, and releases the processes that live on."""
        if self.is_finished:
            return
        self._receive()
        self._listener.close()
        self.is_finished = True
        with self.problems.catching_errors():
            self.stalls.finish()
        while self._live:
            for sampler, process in list(self._live.items()):
                self._poll_one(sampler, alive=is_alive(process))
            if self._live:  # py-spy has yet to write its last samples
                time.sleep(_WAITING_POLL_PERIOD_S)
        self._is_complete = not (cut_short or self.problems.has_missed_calls)

    def left_switched_on(self) -> list[int]:
        """Returns the released processes that have not yet noticed that nobody watches."""
        return [
            sampler.pid
            for sampler, process in self._released.items()
            if sampler.segment.is_switched_on
            and not sampler.segment.has_other_viewers()
            and is_alive(process)
        ]

    def set_exit_code(self, exit_code: int) -> None:
        """Records the command's exit, and gives the processes under it a moment to end too."""
        is_whole_run = not (self.is_finished or self._is_attached or self._has_warmup)
        self._root = replace(self._root, exit_code=exit_code, is_whole_run=is_whole_run)
        self.poll()
        survivors = self._survivors()
        deadline = time.monotonic() + _EXIT_GRACE_S
        while self.live_pids.intersection(survivors) and time.monotonic() < deadline:
            time.sleep(_WAITING_POLL_PERIOD_S)
            self.poll()
        if pids := self._survivors():
            self.problems.add(Warn.OUTLIVED.of(pids=describe_pids(pids), pid=pids[0]))

    def capture(self) -> JobCapture:
        """Returns the job as of the last poll. It counts as partial until `finish`."""
        live = self._capture_live()  # first, as a failure in it adds to the ended processes
        ended = [*self._ended, *self.stalls.silent_processes()]
        warnings = self._warnings([*ended, *(each.totals for each in live)])
        job = Profile((self._root,), self.nested, warnings, self._root.exit_code)
        return JobCapture(job, ended, live, complete=self._is_complete)

    def _receive(self) -> None:
        with self.problems.catching_errors():
            for received in self._listener.receive():
                if isinstance(received, Arrival):
                    with self.problems.catching_errors():
                        self._admit(ProcessSampler(received.segment, received.pid))
                else:
                    self.problems.add_failure(received.pid, received.cause)
        if self._listener.was_full:
            self.problems.add(Warn.BACKLOG_FULL.of())

    def _admit(self, sampler: ProcessSampler) -> None:
        # A forked child can both connect by itself and be attached to.
        if any(each.id == sampler.id for each in self._live) or not self._accept_options(sampler):
            return sampler.segment.release()
        self.has_had_answer = True
        for replaced_by_exec in [each for each in self._live if each.pid == sampler.pid]:
            self._poll_one(replaced_by_exec, alive=False)
        process = self._live[sampler] = find_process(sampler.pid)
        if process is None:  # read it at once, or a long backlog would use up our descriptors
            self._poll_one(sampler, alive=False)
        elif fd_limit.make_room_for(len(self._live)):
            sampler.switch_on(self._applied, self._rate_hz)
        else:
            del self._live[sampler]
            self.problems.add_failure(sampler.pid, fd_limit.SHORTAGE)
            sampler.segment.release()

    def _accept_options(self, sampler: ProcessSampler) -> bool:
        """Returns whether --nested agrees. The first process of an attached job decides it."""
        if (nested := bool(sampler.segment.header("nested"))) == self.nested:
            return True
        cause = f"another opprof records it {'with' if nested else 'without'} --nested"
        if self.has_had_answer or not self._is_attached:
            cause += ", and the two do not mix. Attach in that way"
            self.problems.add_failure(sampler.pid, cause)
            return False
        self.nested = nested
        self.problems.add(Warn.OTHER_OPTIONS.of(pid=sampler.pid, cause=cause), misses_calls=False)
        return True

    def _poll_one(self, sampler: ProcessSampler, *, alive: bool) -> None:
        with self._isolating_errors(sampler):
            if not sampler.had_last_poll:
                sampler.poll(alive=alive, is_last=self.is_finished)
                self.stalls.follow(sampler)
            # The process's own start time may be on another clock, in a time namespace.
            if sampler.started_ns and self.started_ns is None:
                self.started_ns = time.monotonic_ns()
            if not sampler.had_last_poll:
                sampler.gpu.look_from_outside()
            elif sampler.collect_last_stacks():
                self._ended_in_warmup |= sampler.is_warming_up
                if sampler.has_missed_calls:
                    self.problems.has_missed_calls = True
                figures = self.stalls.retired(sampler.process(), alive=alive)
                self._retire(sampler, figures, release=self.is_finished and alive)

    def _retire(self, sampler: ProcessSampler, figures: Process, *, release: bool) -> None:
        """Keeps a process's figures and stops reading it. `release` lets its agent switch off."""
        self._ended.add(figures)
        self._last_totals.pop(sampler, None)
        process = self._live.pop(sampler, None)
        if release:
            self._released[sampler] = process
            if not self._is_attached:
                sampler.segment.request_stop()
            sampler.segment.release()

    @contextlib.contextmanager
    def _isolating_errors(self, sampler: ProcessSampler) -> Iterator[None]:
        """Ends the recording of a process that cannot be read, and of no other."""
        try:
            yield
        except Exception as error:
            log.exception(error)
            figures = self._salvage(sampler)
            self.stalls.drop(sampler.pid)
            warning = Warn.UNREADABLE_PROCESS.of(pid=sampler.pid, error=describe_error(error))
            figures = replace(figures, complete=False, warnings=(warning, *figures.warnings))
            self._retire(sampler, figures, release=True)

    def _salvage(self, sampler: ProcessSampler) -> Process:
        """Returns as much of a process as can still be read."""
        with log.suppress(Exception):
            sampler.poll(is_last=True)
        for read in (sampler.process, sampler.totals):
            with log.suppress(Exception):
                return read()
        nothing = Process(sampler.id, sampler.pid, self._root.host, ())
        return self._last_totals.get(sampler, nothing)

    def _capture_live(self) -> list[ProcessCapture]:
        captures = []
        for sampler in list(self._live):
            with self._isolating_errors(sampler):
                captures.append(self.stalls.added_to_capture(sampler.capture()))
                self._last_totals[sampler] = captures[-1].totals
        return captures

    def _survivors(self) -> list[int]:
        """Returns the live processes that have run ops, or that have become daemons."""
        live_pids = self.live_pids
        # The newest comes first, because the last process of a double fork is the daemon.
        processes = [each.totals for each in reversed(self._capture_live())]
        return [
            each.pid
            for each in processes
            if each.pid in live_pids
            and (has_figures(each) or session_id(each.pid) not in (self._root_session, None))
        ]

    def _warnings(self, seen: list[Process]) -> tuple[CodedWarning, ...]:
        warnings = (*self.problems.warnings(), *self._ended.warnings())
        if (warnings and not seen) or any(each.ops or each.gpu or each.warnings for each in seen):
            return warnings
        if find_hang(seen, self._root.exit_code):
            return warnings  # the verdict says why there are no ops
        warming_up = self._ended_in_warmup or any(each.is_warming_up for each in self._live)
        return *warnings, explain_no_ops(seen, warming_up=warming_up, running=not self.is_finished)

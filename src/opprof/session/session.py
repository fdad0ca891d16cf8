"""The threads of a live recording: one polls the job, and one for each sink writes its output."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from opprof import log
from opprof.analysis.profile import Profile
from opprof.cpu_budget import CpuBudget
from opprof.model.warnings import CodedWarning
from opprof.sampler.job import JobSampler
from opprof.sampler.system.liveness import is_stopped
from opprof.session.feed import Feed, Reading
from opprof.session.hang_notices import HangNotices

# Until the recording ends, a sink is written less often the longer that takes, and with few events.
_WRITING_SHARE, _WRITING_RESERVE_S = 0.002, 0.06
_LONGEST_WRITING_PERIOD_S = 30.0
_BRIEF_EVENTS = 20_000
_FRESH_S = 0.1


class Sink(Protocol):
    """An output that a session keeps up to date. Its methods are never called concurrently."""

    period_s: float | None  # the shortest; None for a sink that takes only the last profile

    @property
    def warnings(self) -> Sequence[CodedWarning]:
        """The sink's own problems, which the screen shows."""

    def write(self, profile: Profile) -> None: ...

    def close(self, profile: Profile) -> None:
        """Writes the last profile."""


class Session(Feed):
    """A job that is recorded from `start` until it ends, or until `close`.

    After `start`, only the poll thread reads the job. It reads little, until someone asks for a
    Reading. The reader builds the timeline on its own thread, so that polling goes on meanwhile.
    """

    is_live = True

    def __init__(self, sampler: JobSampler, sinks: Sequence[Sink]) -> None:
        self.is_running = True
        self._sampler = sampler
        self._sinks = sinks
        self._notices: HangNotices | None = None
        self._may_be_stuck = False
        self._woke_cpu_s = time.thread_time()
        self._is_closing = False
        self._wake = threading.Event()
        self._counting_stopped = threading.Event()
        self._lock = threading.Lock()  # for _waiting and is_running; never held during any work
        self._waiting: list[Callable[[], object]] = []
        self._poller = threading.Thread(target=self._poll_until_end, name="poll", daemon=True)
        self._writers = [
            threading.Thread(target=self._keep_writing, args=(sink,), name="sink", daemon=True)
            for sink in sinks
            if sink.period_s is not None
        ]

    @property
    def has_fresh_events(self) -> bool:
        return not self.is_running or time.monotonic() - self.latest.time_s < _FRESH_S

    def start(self) -> None:
        self._publish()
        for thread in (*self._writers, self._poller):
            thread.start()

    def tell_of_hangs(self, tell: Callable[[str], None]) -> None:
        """Has `tell` called, on the poll thread, when the job gets stuck and when it goes on."""
        self._notices = HangNotices(tell)

    def close(self) -> None:
        """Ends the recording, and waits until the sinks have written the last profile."""
        self._is_closing = True
        self._wake.set()
        self._poller.join()

    def wait_until_counted(self, timeout_s: float) -> bool:
        """Returns whether counting has stopped, at the job's end or after the duration."""
        return self._counting_stopped.wait(timeout_s)

    def refresh(self, then: Callable[[], object]) -> None:
        with self._lock:
            if self.is_running:
                self._waiting.append(then)
                self._wake.set()
                return
        then()

    def next_reading(self) -> Reading:
        """Waits for a new poll. The screen must use `refresh` instead."""
        published = threading.Event()
        self.refresh(published.set)
        published.wait()
        return self.latest

    def switch_on(self, requested: int) -> bool:
        self._sampler.switch_on(requested)
        return self.is_running

    def _has_job_ended(self) -> bool:
        raise NotImplementedError

    def _after_poll(self) -> None:
        """Lets a subclass do periodic work on the poll thread."""

    def _rest_s(self) -> float:
        """Returns how long the poll thread may sleep."""
        return self._sampler.glance_period_s

    def _finish(self) -> None:
        self._sampler.finish()

    def _poll_until_end(self) -> None:
        guard = self._sampler.problems.catching_errors
        while True:
            self._wake.wait(self._rest_s())
            self._wake.clear()
            if self._is_closing:
                break
            self._woke_cpu_s = time.thread_time()
            is_asked = bool(self._waiting)
            with guard():
                if is_asked:
                    self._sampler.poll()
                else:
                    self._sampler.glance()
                if self._has_job_ended():
                    break
                self._after_poll()
                self._may_be_stuck = self._sampler.stalls.has_suspects
                if self._notices and (self._may_be_stuck or self._notices.is_stuck):
                    self._notices.poll(self._read_totals)
            if self._sampler.is_finished:
                self._counting_stopped.set()
            if is_asked:
                self._answer_readers(is_running=True)
        with guard():
            self._finish()
        self._answer_readers(is_running=False)
        self._counting_stopped.set()
        if self._notices:
            with guard():
                self._notices.check(self.latest.totals)
        for writer in self._writers:
            writer.join()
        for sink in self._sinks:
            with guard():
                sink.close(self.latest.profile())
        self._publish(is_last=True)

    def _read_totals(self) -> Profile:
        self._sampler.poll()
        return self._sampler.capture().totals

    def _answer_readers(self, *, is_running: bool) -> None:
        self._publish()
        with self._lock:
            waiting = self._waiting
            self._waiting = []
            self.is_running = is_running
        for callback in waiting:
            with log.suppress(Exception):  # the screen may have closed since it asked
                callback()

    def _publish(self, *, is_last: bool = False) -> None:
        with self._sampler.problems.catching_errors():
            capture = self._sampler.capture()
            of_sinks = (warning for sink in self._sinks for warning in sink.warnings)
            totals = replace(capture.totals, run_warnings=(*capture.totals.run_warnings, *of_sinks))
            self.is_stopped = is_stopped(self._sampler.root_pid)
            brief = partial(capture.with_events, _BRIEF_EVENTS)
            cpu_s = time.thread_time() - self._woke_cpu_s
            self.latest = Reading(
                time.monotonic(), totals, capture.with_events, is_last, brief, cpu_s
            )

    def _keep_writing(self, sink: Sink) -> None:
        budget = CpuBudget(_WRITING_SHARE, _WRITING_RESERVE_S)
        written_s = time.monotonic()
        is_last_write = False
        while not is_last_write:
            is_last_write = self._counting_stopped.wait(sink.period_s)
            is_overdue = time.monotonic() - written_s > _LONGEST_WRITING_PERIOD_S
            # A stuck job is often killed next, and opprof with it.
            is_due = is_last_write or is_overdue or self._may_be_stuck or not budget.is_spent
            if is_due and self.is_running:  # once it is not, the poll thread closes the sink
                with budget.charging(), self._sampler.problems.catching_errors():
                    reading = self.next_reading()
                    budget.charge(reading.cpu_s)
                    sink.write(reading.profile() if is_last_write else reading.brief())
                written_s = time.monotonic()

"""The threads of a live recording: one polls the job, and one for each sink writes its output."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from opprof import log
from opprof.analysis.profile import Profile
from opprof.model.warnings import CodedWarning
from opprof.sampler.job import JobSampler
from opprof.sampler.system.liveness import is_stopped
from opprof.session.feed import Feed, Reading
from opprof.session.hang_notices import HangNotices

_POLL_PERIOD_S = 0.04


class Sink(Protocol):
    """An output that a session keeps up to date. Its methods are never called concurrently."""

    period_s: float | None  # None for a sink that takes only the last profile

    @property
    def warnings(self) -> Sequence[CodedWarning]:
        """The sink's own problems, which the screen shows."""

    def write(self, profile: Profile) -> None: ...

    def close(self, profile: Profile) -> None:
        """Writes the last profile."""


class Session(Feed):
    """A job that is recorded from `start` until it ends, or until `close`.

    After `start`, only the poll thread reads the job. It publishes a Reading when someone has asked
    for one. The reader builds the timeline on its own thread, so that polling goes on meanwhile.
    """

    is_live = True

    def __init__(self, sampler: JobSampler, sinks: Sequence[Sink]) -> None:
        self.is_running = True
        self._sampler = sampler
        self._sinks = sinks
        self._notices: HangNotices | None = None
        self._closing = threading.Event()
        self._counting_stopped = threading.Event()
        self._lock = threading.Lock()  # for _waiting and is_running; never held during any work
        self._waiting: list[Callable[[], object]] = []
        self._poller = threading.Thread(target=self._poll_until_end, name="poll", daemon=True)
        self._writers = [
            threading.Thread(target=self._keep_writing, args=(sink,), name="sink", daemon=True)
            for sink in sinks
            if sink.period_s is not None
        ]

    def start(self) -> None:
        self._publish()
        for thread in (*self._writers, self._poller):
            thread.start()

    def tell_of_hangs(self, tell: Callable[[str], None]) -> None:
        """Has `tell` called, on the poll thread, when the job gets stuck and when it goes on."""
        self._notices = HangNotices(tell)

    def close(self) -> None:
        """Ends the recording, and waits until the sinks have written the last profile."""
        self._closing.set()
        self._poller.join()

    def wait_until_counted(self, timeout_s: float) -> bool:
        """Returns whether counting has stopped, at the job's end or after the duration."""
        return self._counting_stopped.wait(timeout_s)

    def refresh(self, then: Callable[[], object]) -> None:
        with self._lock:
            if self.is_running:
                self._waiting.append(then)
                return
        then()

    def next_reading(self) -> Reading:
        """Waits for the next poll. The screen must use `refresh` instead."""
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

    def _finish(self) -> None:
        self._sampler.finish()

    def _poll_until_end(self) -> None:
        guard = self._sampler.problems.catching_errors
        while not self._closing.wait(_POLL_PERIOD_S):
            with guard():
                self._sampler.poll()
                if self._has_job_ended():
                    break
                self._after_poll()
                if self._notices and (self._sampler.stalls.has_suspects or self._notices.is_stuck):
                    self._notices.poll(lambda: self._sampler.capture().totals)
            if self._sampler.is_finished:
                self._counting_stopped.set()
            if self._waiting:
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
            self.latest = Reading(time.monotonic(), totals, capture.with_events, is_last)

    def _keep_writing(self, sink: Sink) -> None:
        is_last_write = False
        while not is_last_write:
            is_last_write = self._counting_stopped.wait(sink.period_s)
            if self.is_running:  # otherwise the poll thread is about to close the sink
                with self._sampler.problems.catching_errors():
                    sink.write(self.next_reading().profile())

"""One attachment to a running job, from the first answer to the last snapshot."""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import psutil

from opprof.console import say
from opprof.errors import OpprofError
from opprof.formats import text
from opprof.instrument.options import Options
from opprof.sampler.job import JobSampler, is_alive
from opprof.sampler.listener import Inbox
from opprof.session.child_attacher import Recruiter, wake_to_detach
from opprof.session.recording import Recording
from opprof.session.sinks.snapshot_file import Saver
from opprof.target.attach import permissions
from opprof.target.attach.client import Injection
from opprof.target.attach.interpreter import NotPythonError

_STEP_S = 0.01
_QUIET_WAIT_S = 3.0
_LONGEST_WAIT_S = 60.0
_LONGEST_WAIT_FOR_DESCENDANTS_S = 15.0
_TIME_TO_NOTICE_S = 0.2
_LEAVING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True, slots=True)
class AttachPlan:
    pid: int
    agent: Options
    output: str | None = None
    duration_s: float | None = None


class Attachment(Recording):
    """Raises OpprofError, with the process left as it was, unless one of the job answers."""

    def __init__(self, plan: AttachPlan, meanwhile: Callable[[], None] = lambda: None) -> None:
        self._plan = plan
        self._deadline = float("inf")
        saver = Saver(plan.output, plan.pid)
        try:
            self._root = psutil.Process(plan.pid)
        except psutil.Error:
            raise permissions.no_such_process(plan.pid) from None
        inbox = Inbox()
        self._sampler = JobSampler(inbox, plan.pid, (), nested=plan.agent.nested, attached=True)
        self._sampler.switch_on(plan.agent.requested, rate_hz=plan.agent.rate_hz)
        self._recruiter = Recruiter(self._root, inbox, self._sampler)
        try:
            self._attach(meanwhile)
        except BaseException:
            self._recruiter.stop()
            self._sampler.finish()
            self._have_hooks_taken_out()
            raise
        super().__init__(self._sampler, saver)

    @property
    def has_ended(self) -> bool:
        return not is_alive(self._root) and not self._sampler.live

    @property
    def is_stopped(self) -> bool:
        try:
            return self._root.status() == psutil.STATUS_STOPPED
        except psutil.Error:
            return False

    def wait_for_descendants(self, is_unwanted: Callable[[], bool] = lambda: False) -> None:
        deadline = time.monotonic() + _LONGEST_WAIT_FOR_DESCENDANTS_S
        while time.monotonic() < deadline and not (
            is_unwanted() or (self._recruiter.is_settled and self._sampler.is_ready)
        ):
            time.sleep(_STEP_S)

    def record_until_done(self) -> None:
        """Until the job ends, the duration is over or a signal comes. For the main thread."""
        with _noting_signals() as signals:
            self.wait_for_descendants(lambda: bool(signals))
            if (duration_s := self._plan.duration_s) is not None:
                self._deadline = time.monotonic() + self._plan.agent.warmup_s + duration_s
            others = len(self._sampler.live - {self._plan.pid})
            under = f" and {text.plural(others, 'process', 'es')} under it" if others else ""
            say(f"attached to process {self._plan.pid}{under}. Ctrl-C detaches.")
            while not signals and not self.has_ended and self._tend():
                time.sleep(_STEP_S)
            self.detach()

    def detach(self) -> None:
        """Saves the last figures, and has the hooks taken out where nobody else watches."""
        self._recruiter.stop()
        self.finish()
        self._have_hooks_taken_out()

    def _have_hooks_taken_out(self) -> None:
        deadline = time.monotonic() + _TIME_TO_NOTICE_S
        while (idle := self._sampler.left_switched_on()) and time.monotonic() < deadline:
            time.sleep(_STEP_S)
        wake_to_detach(idle)

    def _tend(self) -> bool:
        return time.monotonic() < self._deadline

    def _attach(self, meanwhile: Callable[[], None]) -> None:
        options = self._plan.agent
        injection = self._recruiter.inject(self._plan.pid, options)
        meanwhile()
        try:
            self._await_root(injection)
        except NotPythonError:
            self._recruiter.follow_descendants(options)
            self._await(lambda: self._recruiter.is_settled)
            if not self._sampler.has_had_answer:
                raise
        else:
            self._recruiter.follow_descendants(options.replace(nested=self._sampler.nested))

    def _await_root(self, injection: Injection) -> None:
        """The injector outlasts the thread that answers, so no answer can come after its end."""
        pid = self._plan.pid
        try:
            self._await(lambda: injection.is_over)
        finally:
            error = injection.conclude()
        if self._sampler.has_had_answer:
            return
        if error is not None:
            raise error
        if not is_alive(self._root):
            raise OpprofError(f"process {pid} has exited. Give a running one.")
        raise OpprofError(f"process {pid} has not answered, and may be exiting. Attach again.")

    def _await(self, is_hopeless: Callable[[], bool]) -> None:
        """Waits for the first segment, and raises the first failure if none can come any more."""
        began, has_spoken = time.monotonic(), False
        while True:
            hopeless = is_hopeless()
            self._sampler.poll()
            if self._sampler.has_had_answer:
                return
            if hopeless:
                for pid, cause in self._sampler.failures.items():
                    if isinstance(cause, OpprofError):
                        raise cause
                    raise OpprofError(f"cannot attach to process {pid}: {cause}.")
                return
            waited_s = time.monotonic() - began
            if waited_s > _LONGEST_WAIT_S:
                raise OpprofError(
                    f"process {self._plan.pid} has not answered in {_LONGEST_WAIT_S:.0f} s: a "
                    "native call keeps its main thread or its GIL. Attach when that has returned."
                )
            if waited_s > _QUIET_WAIT_S and not has_spoken:
                has_spoken = True
                say(f"waiting for process {self._plan.pid}, which may be in a long native call.")
            time.sleep(_STEP_S)


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[int]]:
    noted: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, _: noted.append(number))
        for number in _LEAVING_SIGNALS
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield noted
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

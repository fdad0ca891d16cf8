"""Records a job that is running already."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from opprof.analysis.hangs.search import find_hang
from opprof.errors import OpprofError
from opprof.instrument.options import Options
from opprof.sampler.job import JobSampler
from opprof.sampler.listener import Listener
from opprof.sampler.system.liveness import find_process, is_alive
from opprof.session.child_attacher import ChildAttacher, wake_to_detach
from opprof.session.session import Session, Sink
from opprof.target.attach import permissions
from opprof.target.attach.client import Injection
from opprof.target.attach.interpreter import NotPythonError

_WAITING_PERIOD_S = 0.01
_SLOW_ANSWER_S = 3.0
_HANG_CHECK_PERIOD_S = 0.5
_ANSWER_TIMEOUT_S = 60.0
_DESCENDANTS_TIMEOUT_S = 15.0
_SWITCH_OFF_TIMEOUT_S = 0.2


class AttachedSession(Session):
    def __init__(
        self,
        pid: int,
        options: Options,
        *,
        sinks: Sequence[Sink] = (),
        on_slow_answer: Callable[[str], None] = lambda message: None,
    ) -> None:
        """`on_slow_answer` is given a message for the user if attaching takes a while."""
        if (root := find_process(pid)) is None:
            raise permissions.no_such_process(pid)
        listener = Listener()
        super().__init__(JobSampler(listener, pid, (), options, attached=True), sinks)
        self._root = root
        self._options = options
        self._on_slow_answer = on_slow_answer
        self._next_hang_check = 0.0
        self._attacher = ChildAttacher(root, listener, self._sampler)

    @property
    def descendant_count(self) -> int:
        return len(self._sampler.live_pids - {self._root.pid})

    @property
    def has_had_answer(self) -> bool:
        """False while only a process that is too stuck to load the agent is seen, from outside."""
        return self._sampler.has_had_answer

    def start(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Attaches. Raises OpprofError, with the job left as it was, if no process answers.

        A stuck process need not answer. `meanwhile` is called once the injector is under way.
        """
        try:
            injection = self._attacher.inject(self._root.pid, self._options)
            meanwhile()
            self._attach(injection)
        except BaseException:
            self._attacher.stop()
            self._sampler.finish()
            self._remove_hooks()
            raise
        super().start()

    def wait_for_descendants(self, is_cancelled: Callable[[], bool] = lambda: False) -> None:
        deadline = time.monotonic() + _DESCENDANTS_TIMEOUT_S
        while time.monotonic() < deadline and not is_cancelled():
            if self._attacher.is_idle and self._sampler.is_ready:
                return
            time.sleep(_WAITING_PERIOD_S)

    def close(self) -> None:
        """Detaches, and has the hooks removed where nobody else watches."""
        self._attacher.stop()
        super().close()
        self._remove_hooks()

    def _has_job_ended(self) -> bool:
        return not self._sampler.live_pids and not is_alive(self._root)

    def _remove_hooks(self) -> None:
        deadline = time.monotonic() + _SWITCH_OFF_TIMEOUT_S
        while (idle := self._sampler.left_switched_on()) and time.monotonic() < deadline:
            time.sleep(_WAITING_PERIOD_S)
        wake_to_detach(idle)

    def _attach(self, injection: Injection) -> None:
        try:
            self._wait_for_root(injection)
        except NotPythonError:
            self._sampler.stalls.forget(self._root.pid)
            self._attacher.follow_descendants(self._options)
            is_stuck = self._wait_for_answer(lambda: self._attacher.is_idle)
            if not (self._sampler.has_had_answer or is_stuck):
                raise
        else:
            self._attacher.follow_descendants(self._options.replace(nested=self._sampler.nested))

    def _wait_for_root(self, injection: Injection) -> None:
        pid = self._root.pid
        try:
            # The injector outlasts the thread that answers, so no answer can come after its end.
            is_stuck = self._wait_for_answer(lambda: injection.is_over)
        except BaseException:
            injection.finish()
            raise
        if is_stuck:
            return self._attacher.adopt(injection)  # it answers if it ever goes on
        error = injection.finish()
        if self._sampler.has_had_answer:
            return
        if error is not None:
            raise error
        if not is_alive(self._root):
            raise OpprofError(f"process {pid} has exited. Give a running one.")
        raise OpprofError(f"process {pid} has not answered, and may be exiting. Attach again.")

    def _is_stuck(self) -> bool:
        if time.monotonic() < self._next_hang_check:
            return False
        self._next_hang_check = time.monotonic() + _HANG_CHECK_PERIOD_S
        return find_hang(self._sampler.stalls.silent_processes(), None) is not None

    def _wait_for_answer(self, can_none_come: Callable[[], bool]) -> bool:
        """Waits for the first segment, and raises the first failure if none can come any more.

        Returns true if it has stopped waiting because the job is stuck.
        """
        began = time.monotonic()
        has_told_user = False
        while True:
            is_last_try = can_none_come()
            self._sampler.poll()
            if self._sampler.has_had_answer:
                return False
            if is_last_try:
                for pid, cause in self._sampler.problems.failures.copy().items():
                    if isinstance(cause, OpprofError):
                        raise cause
                    raise OpprofError(f"cannot attach to process {pid}: {cause}.")
                return False
            if self._is_stuck():
                return True
            waited_s = time.monotonic() - began
            if waited_s > _ANSWER_TIMEOUT_S:
                raise OpprofError(
                    f"process {self._root.pid} has not answered in {_ANSWER_TIMEOUT_S:.0f} s: a "
                    "native call keeps its main thread or its GIL. Attach when that has returned."
                )
            if waited_s > _SLOW_ANSWER_S and not has_told_user:
                has_told_user = True
                self._on_slow_answer(
                    f"waiting for process {self._root.pid}, which may be in a long native call."
                )
            time.sleep(_WAITING_PERIOD_S)

"""One launched command, from its start to its last snapshot."""

from __future__ import annotations

import os
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

from opprof.cli.console import FAILURE, say
from opprof.errors import OpprofError
from opprof.formats import snapshot_file
from opprof.model.profile import Profile
from opprof.sampler.inbox import Inbox
from opprof.sampler.job import JobSampler
from opprof.target.command import AgentOptions, agent_environment, runnable

_POLL_PERIOD_S = 0.04
_SAVE_PERIOD_S = 3.0


class _Program(Protocol):
    pid: int


Program = TypeVar("Program", bound=_Program)


@dataclass(frozen=True, slots=True)
class Plan:
    command: Sequence[str]
    agent: AgentOptions
    output: str | None = None
    duration_s: float | None = None


class Session(Generic[Program]):
    """Whatever can be found wrong is found before the program starts."""

    def __init__(
        self, plan: Plan, launch: Callable[[Sequence[str], Mapping[str, str]], Program]
    ) -> None:
        self._plan = plan
        command = runnable(plan.command)
        if plan.output is not None:
            snapshot_file.check_writable(plan.output)
        inbox = Inbox()
        self.program = launch(command, agent_environment(inbox.contact, plan.agent))
        self._sampler = JobSampler(inbox, self.program.pid, plan.command, nested=plan.agent.nested)
        self._save_error: str | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)
        self._thread.start()

    def totals(self) -> Profile:
        """For the screen, which is also where a failure to save has to show."""
        profile = self._sampler.totals()
        if self._save_error is None:
            return profile
        return replace(profile, run_warnings=(*profile.run_warnings, self._save_error))

    def profile(self) -> Profile:
        return self._sampler.profile()

    def finish(self, exit_code: int | None) -> None:
        """Takes the last figures and saves them. Later calls do nothing."""
        if self._stopping.is_set():
            return
        self._stopping.set()
        self._thread.join()
        if exit_code is not None:
            self._sampler.set_exit_code(exit_code)
        self._sampler.finish()
        self._save()

    def conclude(self, status: int) -> int:
        """opprof's exit status, after `finish`. An unwritten snapshot goes somewhere else."""
        if self._save_error is None:
            return status
        try:
            descriptor, path = tempfile.mkstemp(prefix="rescued-", suffix=".opprof")
            os.close(descriptor)
            self.profile().save(path)
            say(f"{self._save_error} The snapshot is in {path} instead.")
        except (OSError, OpprofError):
            say(self._save_error)
        return status or FAILURE

    def _sample(self) -> None:
        next_save = time.monotonic() + _SAVE_PERIOD_S
        while not self._stopping.wait(_POLL_PERIOD_S):
            self._sampler.poll()
            if self._duration_is_over():
                self._sampler.finish()
                self._save()
                return
            if time.monotonic() >= next_save:
                self._save()
                next_save = time.monotonic() + _SAVE_PERIOD_S

    def _duration_is_over(self) -> bool:
        started_ns, duration_s = self._sampler.started_ns, self._plan.duration_s
        if started_ns is None or duration_s is None:
            return False
        return time.monotonic_ns() - started_ns >= duration_s * 1e9

    def _save(self) -> None:
        if self._plan.output is None:
            return
        try:
            self.profile().save(self._plan.output)
            self._save_error = None
        except OpprofError as error:
            self._save_error = str(error)

"""One launched command, from its start to its last snapshot."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from opprof.instrument.options import Options
from opprof.sampler.job import JobSampler
from opprof.sampler.listener import Inbox
from opprof.sampler.why_no_ops import blocking_flag, find_blocked_agents
from opprof.session.recording import Recording
from opprof.session.sinks.snapshot_file import Saver
from opprof.target.launch.command import agent_environment, runnable

# How often to look for processes that cannot load the agent, before the first op and after it.
_EAGER_SEARCH_PERIOD_S = 0.25
_SEARCH_PERIOD_S = 2.0


class _Program(Protocol):
    pid: int


Program = TypeVar("Program", bound=_Program)


@dataclass(frozen=True, slots=True)
class Plan:
    command: Sequence[str]
    agent: Options
    output: str | None = None
    duration_s: float | None = None


class Session(Recording, Generic[Program]):
    """Whatever can be found wrong is found before the program starts."""

    def __init__(
        self, plan: Plan, launch: Callable[[Sequence[str], Mapping[str, str]], Program]
    ) -> None:
        self._duration_s = plan.duration_s
        self._next_search = 0.0
        command = runnable(plan.command)
        saver = Saver(plan.output, os.getpid())
        inbox = Inbox()
        self.program = launch(command, agent_environment(inbox.contact(), plan.agent))
        sampler = JobSampler(inbox, self.program.pid, plan.command, nested=plan.agent.nested)
        sampler.switch_on(plan.agent.requested, rate_hz=plan.agent.rate_hz)
        if cause := blocking_flag(plan.command):
            sampler.add_failure(self.program.pid, cause)
        super().__init__(sampler, saver)

    def _tend(self) -> bool:
        started_ns = self._sampler.started_ns
        duration_ns = math.inf if self._duration_s is None else self._duration_s * 1e9
        if started_ns is not None and time.monotonic_ns() - started_ns >= duration_ns:
            return False
        if time.monotonic() >= self._next_search:
            period_s = _SEARCH_PERIOD_S if started_ns else _EAGER_SEARCH_PERIOD_S
            self._next_search = time.monotonic() + period_s
            for pid, cause in find_blocked_agents(self.program.pid, self._sampler.live).items():
                self._sampler.add_failure(pid, cause)
        return True

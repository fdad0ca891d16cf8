"""Records a command that opprof starts."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

from opprof.cpu_budget import CpuBudget
from opprof.instrument.options import Options
from opprof.sampler.job import JobSampler
from opprof.sampler.listener import Listener
from opprof.sampler.lost_agents import LostAgents
from opprof.sampler.why_no_ops import blocking_flag, find_blocked_agents
from opprof.session.feed import ChildProcess
from opprof.session.session import Session, Sink
from opprof.target.launch.command import agent_environment, runnable

# How often to look for processes that cannot load the agent, before the first op and after it.
_EAGER_SEARCH_PERIOD_S = 0.25
_SEARCH_PERIOD_S = 2.0
_SEARCH_SHARE, _SEARCH_RESERVE_S = 0.001, 0.1


Child = TypeVar("Child", bound=ChildProcess)


class LaunchedSession(Session, Generic[Child]):
    def __init__(
        self,
        launch: Callable[[Sequence[str], Mapping[str, str]], Child],
        command: Sequence[str],
        options: Options,
        *,
        sinks: Sequence[Sink] = (),
        duration_s: float | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """Starts the command by calling `launch` with its arguments and its environment."""
        listener = Listener()
        environment = agent_environment(listener.contact(), options, variables)
        self.child = launch(runnable(command), environment)
        super().__init__(JobSampler(listener, self.child.pid, command, options), sinks)
        self._duration_s = duration_s
        self._next_search = 0.0
        self._search_budget = CpuBudget(_SEARCH_SHARE, _SEARCH_RESERVE_S)
        self._lost_agents = LostAgents()
        if cause := blocking_flag(command):
            self._sampler.problems.add_failure(self.child.pid, cause)

    def _has_job_ended(self) -> bool:
        return self.child.has_ended

    def _after_poll(self) -> None:
        sampler = self._sampler
        if self._time_left_s() <= 0:
            sampler.finish()
        elif time.monotonic() >= self._next_search and not self._search_budget.is_spent:
            period_s = _SEARCH_PERIOD_S if sampler.started_ns else _EAGER_SEARCH_PERIOD_S
            self._next_search = time.monotonic() + period_s
            with self._search_budget.charging():
                blocked = find_blocked_agents(self.child.pid, sampler.live_pids)
                blocked |= self._lost_agents.find(sampler.live_pids)
            for pid, cause in blocked.items():
                sampler.problems.add_failure(pid, cause)

    def _rest_s(self) -> float:
        if self._sampler.is_finished:
            return super()._rest_s()
        return min(super()._rest_s(), self._time_left_s())

    def _time_left_s(self) -> float:
        started_ns = self._sampler.started_ns
        if started_ns is None or self._duration_s is None:
            return math.inf
        return self._duration_s - (time.monotonic_ns() - started_ns) / 1e9

    def _finish(self) -> None:
        # Without an exit code, the program runs on or opprof has lost track of it.
        if (exit_code := self.child.exit_code) is not None:
            with self._sampler.problems.catching_errors():
                self._sampler.set_exit_code(exit_code)
        self._sampler.finish(cut_short=exit_code is None)

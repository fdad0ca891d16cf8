"""Attaches to a process and, as they appear, to the Pythons under it."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Collection

import psutil

from opprof import log, procfs
from opprof.cpu_budget import CpuBudget
from opprof.errors import OpprofError
from opprof.instrument.options import Options
from opprof.sampler.job import JobSampler
from opprof.sampler.listener import Listener
from opprof.sampler.segment.mapping import AGENT_VERSION
from opprof.sampler.system.liveness import is_alive
from opprof.target.attach import network
from opprof.target.attach.client import Injection
from opprof.target.attach.interpreter import NotPythonError
from opprof.target.attach.process_tree import ProcessTree

_SEARCH_PERIOD_S, _LONGEST_SEARCH_PERIOD_S = 0.1, 2.0
_SEARCH_SHARE, _SEARCH_RESERVE_S = 0.001, 0.1
_MAX_INJECTORS = 16
_DETACH_TIMEOUT_S = 2.0
_OVERDUE_S = 3.0


class ChildAttacher:
    def __init__(self, root: psutil.Process, listener: Listener, sampler: JobSampler) -> None:
        self._tree = ProcessTree(root)
        self._listener = listener
        self._sampler = sampler
        self._namespaces = {network.namespace_of("self")}
        self._injections: list[Injection] = []
        self._awaited: dict[int, psutil.Process] = {}
        self._found_at: dict[int, float] = {}
        self._has_searched = False
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def is_idle(self) -> bool:
        """Whether every process that was found has answered, failed or ended."""
        return self._has_searched and not self._awaited

    def inject(self, pid: int, options: Options) -> Injection:
        uid = os.geteuid()
        with log.suppress(OSError):  # the injector will say why it is out of reach
            uid = procfs.uid_as_seen_by(pid, uid)
            if (namespace := network.namespace_of(pid)) not in self._namespaces:
                self._listener.listen_on(network.socket_in_namespace_of(pid))
                self._namespaces.add(namespace)
        self._sampler.stalls.expect(pid)
        return Injection.to_attach(pid, AGENT_VERSION, self._listener.contact(uid), options)

    def adopt(self, injection: Injection) -> None:
        """Lets an injection go on until `stop`. Call it before `follow_descendants`."""
        self._injections.append(injection)

    def follow_descendants(self, options: Options) -> None:
        self._thread = threading.Thread(target=self._follow, args=(options,), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread is not None:
            self._thread.join()

    def _follow(self, options: Options) -> None:
        waiting: list[psutil.Process] = []
        adopted = {each.pid for each in self._injections}
        budget = CpuBudget(_SEARCH_SHARE, _SEARCH_RESERVE_S)
        while True:
            connected = self._sampler.live_pids | adopted
            adopted = set()
            with budget.charging():
                found = self._tree.new_pythons(connected)
            for pid in found:
                with log.suppress(psutil.Error):
                    self._awaited[pid] = psutil.Process(pid)
                    self._found_at[pid] = time.monotonic()
                    waiting.append(self._awaited[pid])
            self._has_searched = True
            pause_s = min(budget.wait_s, _LONGEST_SEARCH_PERIOD_S)
            while waiting and len(self._injections) < _MAX_INJECTORS:
                if is_alive(process := waiting.pop(0)):  # or its pid may be another's by now
                    self._start(process.pid, options)
            self._collect()
            if self._stopping.wait(
                _SEARCH_PERIOD_S if self._awaited else max(pause_s, _SEARCH_PERIOD_S)
            ):
                break
        self._collect()
        self._report_overdue()
        for injection in self._injections:
            injection.finish()

    def _start(self, pid: int, options: Options) -> None:
        try:
            self._injections.append(self.inject(pid, options))
        except (OpprofError, OSError) as error:
            self._give_up(pid, error)

    def _collect(self) -> None:
        for injection in [each for each in self._injections if each.is_over]:
            self._injections.remove(injection)
            if error := injection.finish():
                self._give_up(injection.pid, error)
        answered = {*self._sampler.live_pids, *self._sampler.problems.failures.copy()}
        self._awaited = {
            pid: process
            for pid, process in self._awaited.items()
            if pid not in answered and is_alive(process)
        }
        self._found_at = {pid: self._found_at[pid] for pid in self._awaited}

    def _report_overdue(self) -> None:
        """Warns about the processes that never answered, whose ops are missing from the totals."""
        for pid, found_at in self._found_at.items():
            if time.monotonic() - found_at > _OVERDUE_S:
                self._sampler.problems.add_failure(
                    pid,
                    "it has not answered, as when a native call keeps its main thread or its GIL. "
                    "Attach when that has returned",
                )

    def _give_up(self, pid: int, error: Exception) -> None:
        self._sampler.stalls.forget(pid)
        if is_alive(self._awaited.pop(pid, None)) and not isinstance(error, NotPythonError):
            self._sampler.problems.add_failure(
                pid, error if isinstance(error, OpprofError) else str(error)
            )


def wake_to_detach(pids: Collection[int]) -> None:
    """Tells idle agents that their viewers have left. A busy one notices with its next op."""
    waiting = list(pids)
    while batch := [Injection.to_detach(pid, AGENT_VERSION) for pid in waiting[:_MAX_INJECTORS]]:
        del waiting[:_MAX_INJECTORS]
        deadline = time.monotonic() + _DETACH_TIMEOUT_S
        while time.monotonic() < deadline and not all(each.is_over for each in batch):
            time.sleep(0.01)
        for injection in batch:
            injection.finish()

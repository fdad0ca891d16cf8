"""Gathers a process's environment, from its agent's notes and from the kernel."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from opprof import log, procfs
from opprof.instrument.frameworks import FRAMEWORKS
from opprof.model.environment import Environment
from opprof.model.keys import OpKey
from opprof.model.totals import Totals
from opprof.sampler.segment.mapping import Segment
from opprof.sampler.system import cgroups

_MAX_PERIOD_S = 5.0
_THREAD_NOTE = re.compile(r"thread ([0-9]{1,10})")


class EnvironmentReader:
    def __init__(self, segment: Segment, pid: int) -> None:
        self._segment = segment
        self._pid = pid
        self._affinity: int | None = None
        self._cores: int | None = None
        self._quota: float | None = None
        self._first_op_s: float | None = None
        self._next_reading_s = 0.0
        self._read_limits()

    def poll(self) -> None:
        """Reads the limits again, ever more rarely, as programs mostly set them early on."""
        now_s = time.monotonic()
        if self._segment.header("first_op_ns") and now_s >= self._next_reading_s:
            self._first_op_s = self._first_op_s or now_s
            self._next_reading_s = now_s + min(now_s - self._first_op_s, _MAX_PERIOD_S)
            self._read_limits()

    def environment(self, notes: Mapping[str, str], ops: Mapping[OpKey, Totals]) -> Environment:
        variables = None
        if "variables" in notes:
            assignments = (each.partition("=") for each in notes["variables"].split("\n") if each)
            variables = {name: value for name, _, value in assignments}
        return Environment(
            python=notes.get("python"),
            cpu=_cpu_model(),
            affinity=self._affinity,
            cpu_quota=self._quota,
            thread_counts=self._thread_counts(ops),
            variables=variables,
            cores=self._cores,
            thread_names={
                int(found[1]): name
                for key, name in notes.items()
                if (found := _THREAD_NOTE.fullmatch(key))
            },
        )

    def _thread_counts(self, ops: Mapping[OpKey, Totals]) -> dict[str, int]:
        """Returns each framework's count on the thread that spent the most time in its ops."""
        in_ops_ns: Counter[tuple[str, int]] = Counter()
        for key, totals in ops.items():
            in_ops_ns[key.op.framework, key.thread] += totals.whole.total_ns
        recorded = self._segment.threads()["thread_counts"]
        counts: dict[str, int] = {}
        for (framework, thread), _ in in_ops_ns.most_common():
            is_known = framework in FRAMEWORKS and thread < len(recorded)
            if is_known and (count := int(recorded[thread, FRAMEWORKS[framework].number])):
                counts.setdefault(framework, count)
        return counts

    def _read_limits(self) -> None:
        with log.suppress(OSError, ValueError):
            # OpenMP may pin each thread to one CPU, so the main thread's mask is not enough.
            cpus: set[int] = set()
            for tid in procfs.threads(self._pid):
                with contextlib.suppress(ProcessLookupError):  # the thread has ended
                    cpus |= os.sched_getaffinity(tid)
            self._affinity = len(cpus) or self._affinity
            self._cores = count_cores(cpus) or self._cores
            # A process that is ending has been moved to the root cgroup.
            quota = cgroups.cpu_quota(cgroups.cpu_folders(self._pid))
            if self._quota is None or procfs.stat(self._pid).stack:
                self._quota = quota


def count_cores(cpus: Iterable[int]) -> int | None:
    """Returns how many physical cores the CPUs are, or None if the kernel does not say."""
    cores = set(map(_siblings_of, cpus))
    return None if None in cores else len(cores)


@cache
def _siblings_of(cpu: int) -> str | None:
    with log.suppress(OSError):
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    return None


@cache
def _cpu_model() -> str | None:
    # The kernel makes this file one CPU at a time, which is slow on a large machine.
    with log.suppress(OSError), open(procfs.path("cpuinfo"), errors="replace") as file:
        for line in file:
            name, _, value = line.partition(":")
            if name.strip() in ("model name", "CPU part"):
                return " ".join(value.split())
    return None

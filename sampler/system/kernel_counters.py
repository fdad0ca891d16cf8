"""Follows a process's page faults and its cgroup's throttling over time, for the timeline."""

from __future__ import annotations

import contextlib
import math
from collections import deque
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from opprof.model.counters import PAGE_FAULTS, THROTTLED, CounterSeries
from opprof.sampler.system import cgroups

_MAX_SAMPLES = 4096
# At about a microsecond each, fewer take no time that is worth a lane.
_MIN_FAULTS_PER_SECOND = 20_000
_MIN_FAULTS = 20_000


class KernelCounters:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._samples: deque[tuple[int, int, int, int]] = deque(maxlen=_MAX_SAMPLES)

    @cached_property
    def _limited(self) -> list[Path] | None:
        """The cgroups that have a quota at the first op, or None if none is mounted."""
        folders = cgroups.cpu_folders(self._pid)
        limited = [each for each in folders if cgroups.cpu_quota([each]) != math.inf]
        return limited if folders else None

    def throttled_ns(self) -> int | None:
        """Returns for how long quotas have held the process's cgroups back, or None if unknown."""
        with contextlib.suppress(OSError, ValueError, LookupError):  # it may have been removed
            if self._limited is not None:
                return sum(map(_throttled_ns, self._limited))
        return None

    def add(self, now_ns: int, new_faults: int, new_on_cpu_ns: int) -> None:
        self._samples.append((now_ns, new_faults, new_on_cpu_ns, self.throttled_ns() or 0))

    def series(self) -> list[CounterSeries]:
        """Returns the rates in each interval between two samples, where they ever mattered."""
        if len(self._samples) < 2:
            return []
        times_ns, faults, on_cpu_ns, throttled_ns = np.array(self._samples, np.int64).T
        lengths_ns = np.maximum(np.diff(times_ns), 1)
        found = []
        per_second = faults[1:] * 1e9 / lengths_ns
        in_bursts = faults[1:][per_second >= _MIN_FAULTS_PER_SECOND].sum()
        if max(in_bursts, faults[1:].max()) >= _MIN_FAULTS:
            found.append(CounterSeries(PAGE_FAULTS, times_ns, np.append(per_second.round(), 0)))
        shares = _held_ns(np.diff(throttled_ns), lengths_ns, on_cpu_ns[1:]) / lengths_ns
        if shares.any():
            found.append(CounterSeries(THROTTLED, times_ns, np.append(100 * shares, 0), "%"))
        return found


def _held_ns(
    counted_ns: NDArray[np.int64], lengths_ns: NDArray[np.int64], on_cpu_ns: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Returns the throttled time in each interval.

    The kernel counts a pause when it ends, so what does not fit its interval was in the one before.
    The count is a sum over CPUs, so that interval gets no more than the time that was off a CPU.
    """
    held_ns: NDArray[np.int64] = counted_ns.clip(0, lengths_ns)
    room_ns = (lengths_ns - held_ns - on_cpu_ns).clip(min=0)
    held_ns[:-1] += (counted_ns - held_ns)[1:].clip(0, room_ns[:-1])
    return held_ns


def _throttled_ns(cgroup: Path) -> int:
    figures = dict(line.split() for line in (cgroup / "cpu.stat").read_text().splitlines())
    if "throttled_usec" in figures:  # version 2
        return int(figures["throttled_usec"]) * 1000
    return int(figures["throttled_time"])

"""Finds when a GPU worked for a process, and when it was idle."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.gpu.idle_causes import IdleCauses
from opprof.analysis.ranks import is_collective_kernel
from opprof.analysis.spans.index import LongestSpans, Track
from opprof.analysis.spans.nesting import NONE
from opprof.model.gpu import Gpu
from opprof.model.process import Process

# Gaps shorter than this are the CPU falling behind with its launches, rather than a stall.
SHORT_GAP_NS = 1_000_000


class Usage(NamedTuple):
    observed_ns: int
    idle_ns: int
    in_short_gaps_ns: int
    collectives_only_ns: int  # busy only with collectives

    @property
    def busy_share(self) -> float:
        return 1 - self.idle_ns / self.observed_ns


class DeviceActivity:
    """All streams of one device together. Times are on the process's clock.

    Work that other processes gave the same device is not known here.
    """

    def __init__(self, process: Process, gpu: Gpu, device: int, *, is_growing: bool) -> None:
        self.process, self.gpu, self.device = process, gpu, device
        rows = np.flatnonzero(gpu.events["device"] == device)
        self.rows = rows[gpu.events["start_ns"][rows].argsort(kind="stable")]
        starts_ns = gpu.events["start_ns"][self.rows]
        ends_ns = starts_ns + gpu.events["duration_ns"][self.rows]
        self.busy = Track(starts_ns, ends_ns)
        is_collective = np.array([is_collective_kernel(work.name) for work in gpu.works], np.bool_)
        computes = ~is_collective[gpu.events["work"][self.rows]]
        self.computing = (
            self.busy if computes.all() else Track(starts_ns[computes], ends_ns[computes])
        )
        unobserved = [each[:2] for each in process.timeline.missing if each.thread is None]
        unobserved += process.gpu_unobserved
        if process.gpu_is_partial:
            unobserved.append((process.start_ns, process.end_ns))
        if is_growing:  # work is reported some time after it has ended
            unobserved.append((min(int(ends_ns.max()), process.end_ns), process.end_ns))
        self._unobserved = Track.of(unobserved)
        self.gaps = self._find_gaps()
        self._longest = LongestSpans(self.gaps)
        is_short = self.gaps.ends_ns - self.gaps.starts_ns < SHORT_GAP_NS
        self._short_gaps = Track(self.gaps.starts_ns[is_short], self.gaps.ends_ns[is_short])

    def usage(self, start_ns: int, end_ns: int) -> Usage | None:
        """Returns the usage in a window, or None if none of it was observed."""
        start_ns, end_ns = max(start_ns, self.process.start_ns), min(end_ns, self.process.end_ns)
        unobserved_ns, idle_ns, short_ns, busy_ns, computing_ns = (
            track.covered_between(start_ns, end_ns)
            for track in (self._unobserved, self.gaps, self._short_gaps, self.busy, self.computing)
        )
        if (observed_ns := end_ns - start_ns - unobserved_ns) <= 0:
            return None
        collectives_ns = min(busy_ns - computing_ns, observed_ns - idle_ns)
        return Usage(observed_ns, idle_ns, short_ns, collectives_ns)

    def longest_gaps(self, start_ns: int, end_ns: int) -> list[int]:
        """Returns the longest gaps in a window, as indexes into `gaps`."""
        return self._longest.between(start_ns, end_ns)

    @cached_property
    def gap_enders(self) -> NDArray[np.intp]:
        """For each gap, the GPU event that ended it, or NONE."""
        following = self.busy.starts_ns.searchsorted(self.gaps.ends_ns)
        begins_then = np.append(self.busy.starts_ns, -1)[following] == self.gaps.ends_ns
        return np.where(begins_then, np.append(self.rows, NONE)[following], NONE)

    @cached_property
    def causes(self) -> IdleCauses:
        return IdleCauses(self.process.timeline, self.gpu, self.gaps, self.gap_enders)

    def _find_gaps(self) -> Track:
        """Finds the idle gaps. Unobserved time is not a gap."""
        first_ns, last_ns = self.process.start_ns, self.process.end_ns
        tracks = (self.busy, self._unobserved, Track.of([(first_ns,) * 2, (last_ns,) * 2]))
        starts_ns = np.concatenate([each.starts_ns for each in tracks]).clip(first_ns, last_ns)
        ends_ns = np.concatenate([each.ends_ns for each in tracks]).clip(first_ns, last_ns)
        order = starts_ns.argsort(kind="stable")
        return Track(starts_ns[order], ends_ns[order]).holes()


def device_activities(process: Process, *, is_growing: bool = False) -> list[DeviceActivity]:
    """Returns one for each device with recorded work. Other devices are not known to be idle."""
    if (gpu := process.gpu) is None:
        return []
    devices = np.unique(gpu.events["device"]).tolist()
    return [DeviceActivity(process, gpu, each, is_growing=is_growing) for each in devices]

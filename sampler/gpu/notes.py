"""Parses the collector's notes about a process's GPUs, and derives warnings from them."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from opprof import procfs
from opprof.instrument import gpu_layout
from opprof.model.warnings import CodedWarning, NoGpu, Warn
from opprof.sampler.gpu.ring import GpuRing

Notes = Sequence[tuple[str, str]]

_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg")
_KERNEL_MODULE = "/proc/driver/nvidia"  # a container sees this even if it was given no GPU
_SEARCH_PERIOD_S = 3.0
_LOSSES = {
    "dropped": Warn.GPU_DROPPED,
    "untimed": Warn.GPU_UNTIMED,
    "broken_buffers": Warn.GPU_BROKEN_BUFFERS,
}


class Device(NamedTuple):
    uuid: str  # 32 hexadecimal digits
    name: str


class UnnoticedCuda:
    """Detects a process that uses a GPU while its collector is still waiting for CUDA."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._next_check = 0.0
        self._sightings = 0

    @property
    def is_found(self) -> bool:
        return self._sightings > 1  # the first may have caught CUDA as it started

    def check(self) -> None:
        if time.monotonic() >= self._next_check and not self.is_found:
            self._next_check = time.monotonic() + _SEARCH_PERIOD_S
            with contextlib.suppress(OSError):
                if has_driver() and "/dev/nvidia" in procfs.read(f"{self._pid}/maps"):
                    self._sightings += 1


def has_driver() -> bool:
    return any(map(os.path.exists, _DRIVER_FILES))


def devices(notes: Notes) -> dict[int, Device]:
    found = _by_device(notes, "device").items()
    return {ordinal: Device(*text.partition(" ")[::2]) for ordinal, text in found}


def counter_refusals(notes: Notes) -> dict[int, str]:
    return _by_device(notes, "no_counters")


def why_no_gpu(ring: GpuRing, notes: Notes, is_unnoticed: bool) -> tuple[str, bool]:
    """Returns why there is no GPU work, and whether that is a fault."""
    state = ring.field("state")
    if causes := [cause for key, cause in notes if key == "no_gpu"]:
        return NoGpu.FAILED.format(cause=causes[0]), True
    if "lacks_driver" in dict(notes) and os.path.exists(_KERNEL_MODULE):
        return NoGpu.OUT_OF_REACH, True
    if state == gpu_layout.GpuState.FAILED:
        return NoGpu.FAILED.format(cause=_failure(notes)), True
    if state == gpu_layout.GpuState.PAUSED:
        return NoGpu.PAUSED, True
    if state == gpu_layout.GpuState.OFF:
        return NoGpu.OFF, False
    if state != gpu_layout.GpuState.WAITING:
        return NoGpu.NOT_REPORTED, True
    if is_unnoticed:
        return NoGpu.UNNOTICED, True
    return NoGpu.NOT_USED if has_driver() else NoGpu.NO_DRIVER, False


def losses(
    ring: GpuRing, launches_without_spans: int, unattributed_graph_work: int
) -> Iterator[CodedWarning]:
    for field, kind in _LOSSES.items():
        if count := ring.field(field):
            yield kind.of(count=count)
    if unattributed_graph_work:
        yield Warn.GPU_WITHOUT_GRAPH_LAUNCH.of(count=unattributed_graph_work)
    if unread := int(ring.overwritten[:, 0].sum()):
        yield Warn.GPU_WORK_OVERWRITTEN.of(count=unread)
    if launches_without_spans:
        yield Warn.GPU_OPS_OVERWRITTEN.of(count=launches_without_spans)
    if ring.field("started_late"):
        yield Warn.GPU_STARTED_LATE.of()
    if ring.field("silences"):
        yield Warn.GPU_SILENT.of()


def was_interrupted(ring: GpuRing) -> bool:
    return ring.field("pauses") > 0 or ring.field("state") == gpu_layout.GpuState.FAILED


def interruptions(
    ring: GpuRing, notes: Notes, unobserved: Sequence[tuple[int, int]]
) -> Iterator[CodedWarning]:
    if ring.field("state") == gpu_layout.GpuState.FAILED:
        yield Warn.GPU_FAILED.of(cause=_failure(notes))
    if ring.field("pauses"):
        seconds = sum(end_ns - start_ns for start_ns, end_ns in unobserved) / 1e9
        yield Warn.GPU_PAUSED.of(seconds=seconds)
    if ring.field("lacks_waits"):
        yield Warn.GPU_NO_WAITS.of()


def counter_warnings(notes: Notes, sources: Mapping[int, str]) -> Iterator[CodedWarning]:
    for ordinal, cause in counter_refusals(notes).items():
        kind = Warn.GPU_OTHER_COUNTERS if sources.get(ordinal) else Warn.GPU_NO_COUNTERS
        yield kind.of(device=ordinal, cause=cause, source=sources.get(ordinal))


def _failure(notes: Notes) -> str:
    cause = dict(notes).get("gpu_failure", "no reason given")
    return f"CUPTI shut down ({cause})"


def _by_device(notes: Notes, wanted: str) -> dict[int, str]:
    parts = (text.partition(" ") for key, text in notes if key == wanted)
    return {int(first): rest for first, _, rest in parts if first.isdecimal() and len(first) < 4}

"""What the collector says of a process's GPUs, and the lines that the user gets from it."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from opprof.instrument import gpu_layout
from opprof.sampler.gpu.ring import GpuRing

Notes = Sequence[tuple[str, str]]

CUT_OFF = "The process ended abruptly, so its last 0.1 s or so of GPU work is in no figure."

_NOT_RECORDED = "GPU work is not recorded"
_COMES_BACK = "Recording goes on whenever that tool is done."
_DRIVERS_FILES = ("/dev/nvidiactl", "/dev/dxg")
_SEARCH_PERIOD_S = 3.0
_LOSSES = {
    "dropped": "GPU records were dropped by CUPTI, whose buffers were full, so GPU figures are too "
    "low. Fewer launches a second, as with CUDA graphs, avoid that.",
    "untimed": "kernels, copies or memsets came without a valid time, as do those still running "
    "when recording ends. They are in no GPU figure.",
    "without_graph_launch": "kernels, copies or memsets of CUDA graphs are in no op's figures: "
    "once it has been used before in a process, this CUPTI mixes up the launches of graphs. That "
    "of CUDA 13.1 Update 1 does not.",
    "broken_buffers": "of CUPTI's buffers had a record that it could not read. The rest of each is "
    "in no GPU figure.",
}


class Device(NamedTuple):
    uuid: str  # 32 hexadecimal digits
    name: str


class UnnoticedCuda:
    """Finds a process that uses a GPU while its collector still waits for that."""

    def __init__(self, pid: int) -> None:
        self._maps = Path(f"/proc/{pid}/maps")
        self._next_check = 0.0
        self._sightings = 0

    @property
    def is_found(self) -> bool:
        return self._sightings > 1  # the first may have caught CUDA as it started

    def check(self) -> None:
        if time.monotonic() >= self._next_check and not self.is_found:
            self._next_check = time.monotonic() + _SEARCH_PERIOD_S
            with contextlib.suppress(OSError):
                self._sightings += has_driver() and b"/dev/nvidia" in self._maps.read_bytes()


def has_driver() -> bool:
    return any(map(os.path.exists, _DRIVERS_FILES))


def devices(notes: Notes) -> dict[int, Device]:
    found = _by_device(notes, "device").items()
    return {ordinal: Device(*text.partition(" ")[::2]) for ordinal, text in found}


def counter_refusals(notes: Notes) -> dict[int, str]:
    return _by_device(notes, "no_counters")


def why_no_gpu(ring: GpuRing, notes: Notes, is_unnoticed: bool) -> tuple[str, bool]:
    """A sentence, and whether it tells of a fault rather than a program that needs no GPU."""
    state = ring.field("state")
    if causes := [cause for key, cause in notes if key == "no_gpu"]:
        return f"{_NOT_RECORDED}: {causes[0]}.", True
    if state == gpu_layout.GpuState.FAILED:
        return f"{_NOT_RECORDED}: {_failure(notes)}.", True
    if state == gpu_layout.GpuState.PAUSED:
        cause = "another tool holds CUPTI, such as torch.profiler, Nsight or cuda-gdb"
        return f"{_NOT_RECORDED}: {cause}, and it serves one at a time. {_COMES_BACK}", True
    if state == gpu_layout.GpuState.OFF:
        return (
            f"{_NOT_RECORDED}: it is switched off, or the process is a fork of a CUDA one.",
            False,
        )
    if state != gpu_layout.GpuState.WAITING:
        return "The program has started CUDA, but CUPTI has reported no GPU work.", True
    if is_unnoticed:
        cause = "the driver did not tell opprof when CUDA started. Attach with --pid instead"
        return f"{_NOT_RECORDED}: {cause}.", True
    if not has_driver():
        return "No GPU: this machine has no NVIDIA driver.", False
    return "No GPU work: the program has not used CUDA.", False


def losses(ring: GpuRing, launches_without_spans: int) -> Iterator[str]:
    for field, what in _LOSSES.items():
        if count := ring.field(field):
            yield f"{count:,} {what}"
    if unread := int(ring.overwritten[:, 0].sum()):
        yield (
            f"{unread:,} kernels, copies or memsets were overwritten before opprof read them. They "
            "are in the GPU's totals, but in no op's."
        )
    if launches_without_spans:
        yield (
            f"The ops around {launches_without_spans:,} calls into CUDA were overwritten before "
            "opprof read them. That work is in the GPU's totals, but in no op's."
        )
    if ring.field("started_late"):
        yield "CUDA started before CUPTI was ready, so its first work may be in no GPU figure."
    if ring.field("silences"):
        yield (
            "CUPTI delivered nothing for a while though the program waited for the GPU, so GPU "
            "figures are too low. Another profiler has probably taken its records; run without it."
        )


def was_interrupted(ring: GpuRing) -> bool:
    return ring.field("pauses") > 0 or ring.field("state") == gpu_layout.GpuState.FAILED


def interruptions(
    ring: GpuRing, notes: Notes, unobserved: Sequence[tuple[int, int]]
) -> Iterator[str]:
    if ring.field("state") == gpu_layout.GpuState.FAILED:
        yield (
            f"GPU figures lack the end of the run: {_failure(notes)}. Attach again to start it "
            "afresh."
        )
    if ring.field("pauses"):
        seconds = sum(end_ns - start_ns for start_ns, end_ns in unobserved) / 1e9
        yield (
            f"GPU figures lack {seconds:.1f} s of the run: another profiler in the program used "
            f"CUPTI, which serves one tool at a time. {_COMES_BACK}"
        )
    if ring.field("lacks_waits"):
        yield (
            "Time blocked on the GPU is not told apart as `wait` since another profiler has run "
            "and kept CUPTI's callbacks. For torch.profiler, TEARDOWN_CUPTI=1 releases them."
        )


def counter_warnings(notes: Notes, sources: Mapping[int, str]) -> Iterator[str]:
    for ordinal, cause in counter_refusals(notes).items():
        instead = f"{sources[ordinal]} is shown instead." if sources.get(ordinal) else ""
        yield f"CUPTI's counters are off for GPU {ordinal}: {cause}. {instead}".strip()


def _failure(notes: Notes) -> str:
    cause = dict(notes).get("gpu_failure", "no reason given")
    return f"CUPTI shut down ({cause})"


def _by_device(notes: Notes, wanted: str) -> dict[int, str]:
    parts = (text.partition(" ") for key, text in notes if key == wanted)
    return {int(first): rest for first, _, rest in parts if first.isdecimal() and len(first) < 4}

"""Each process's memory: how much it holds, how fast that grows, and which lines hold it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from opprof.analysis.memory.growth import Growth, growth_of
from opprof.analysis.steady.bounds import last_op_ns
from opprof.model.breakdowns import short_labels
from opprof.model.memory import Level, Memory, TensorKey, Tensors
from opprof.model.process import Process
from opprof.model.reprs import ShortList

_MIN_LEAK_BYTES = 32_000_000  # allocators and caches take less than this as they settle
_MIN_SHARE_NEWLY_RESERVED = 0.25
_MIN_REQUESTS = 5


@dataclass(frozen=True, slots=True)
class LiveTensors:
    """The tensors that one line and layer made on one device."""

    device: int | None  # None for the CPU
    line: str | None  # "PATH:LINE"
    site: str | None  # the same in short, such as "train.py:41"
    source: str | None
    layer: str | None
    live_bytes: int
    bytes_at_peak: int
    growth: Growth | None

    @property
    def keeps_growing(self) -> bool:
        return self.growth is not None and self.growth.is_steady


@dataclass(frozen=True, slots=True)
class DeviceTensors:
    device: int | None
    live_bytes: int
    peak_bytes: int
    growth: Growth | None


@dataclass(frozen=True, slots=True)
class TensorUse:
    is_partial: bool  # whether there may be older tensors, which were not followed
    is_leak_check: bool
    devices: Sequence[DeviceTensors]
    lines: Sequence[LiveTensors]  # those that keep growing come first, then the largest at the peak


@dataclass(frozen=True, repr=False)
class MemoryUse:
    """A process's memory at the end of its steady state, and the growth within that."""

    process: Process
    memory: Memory

    @property
    def rss_bytes(self) -> int | None:
        return self.memory.rss_bytes

    @property
    def peak_rss_bytes(self) -> int | None:
        return self.memory.peak_rss_bytes

    @cached_property
    def growth(self) -> Growth | None:
        return growth_of(self._levels)

    @cached_property
    def tensors(self) -> TensorUse | None:
        if (tensors := self.memory.tensors) is None:
            return None
        return tensor_use(tensors, self.process.start_ns, last_op_ns(self.process))

    @cached_property
    def leak(self) -> Growth | None:
        """The growth on the CPU, if it is large, steady, and has no bound in sight."""
        if _is_in_first_requests(self.process):
            return None
        if self.growth is None or not is_leak(self.growth):
            return self.tensor_leak(None)
        # A buffer that was allocated once, such as a static KV cache, is resident only as it fills.
        reserved = [each.reserved_bytes for each in self._levels]
        newly_reserved = reserved[-1] - min(reserved[len(reserved) // 4 :])
        if newly_reserved >= _MIN_SHARE_NEWLY_RESERVED * self.growth.total_bytes:
            return self.growth
        return self.growth if is_leak(self._tensor_growth(None)) else None

    @property
    def seconds_left(self) -> float | None:
        """The time until a leak would use up the available memory."""
        if self.leak is None or self.memory.available_bytes is None:
            return None
        return self.memory.available_bytes / self.leak.bytes_per_second

    def tensor_leak(self, device: int | None) -> Growth | None:
        """Returns a leak that the tensors show by themselves, which takes following all of them."""
        # Otherwise new tensors may only be taking the place of older ones, whose frees go unseen.
        tensors = self.memory.tensors
        if tensors is None or tensors.is_partial or tensors.is_leak_check:
            return None
        growth = self._tensor_growth(device)
        return growth if is_leak(growth) and not _is_in_first_requests(self.process) else None

    def __repr__(self) -> str:
        return f"<MemoryUse of pid {self.process.pid}: {self.rss_bytes} bytes, {self.growth}>"

    @cached_property
    def _levels(self) -> list[Level]:
        start_ns, end_ns = self.process.start_ns, last_op_ns(self.process)
        return [each for each in self.memory.held if start_ns <= each.time_ns <= end_ns]

    def _tensor_growth(self, device: int | None) -> Growth | None:
        devices = self.tensors.devices if self.tensors else ()
        return next((each.growth for each in devices if each.device == device), None)


def memory_use(steady_processes: Iterable[Process]) -> list[MemoryUse]:
    """Returns the newest epoch of each process whose memory was read, the largest first."""
    by_end = sorted(steady_processes, key=lambda each: each.end_ns + each.wall_offset_ns)
    newest = {each.id: each for each in by_end}.values()
    uses = (MemoryUse(each, each.memory) for each in newest if each.memory is not None)
    return sorted(uses, key=lambda each: -(each.peak_rss_bytes or 0))


def is_leak(growth: Growth | None) -> bool:
    return growth is not None and growth.is_steady and growth.total_bytes >= _MIN_LEAK_BYTES


def _is_in_first_requests(process: Process) -> bool:
    """Whether it generates text, and has ended too few requests to show if their caches go."""
    if process.steps is None or not process.steps.decode:
        return False
    prefill = process.steps.prefill
    return prefill is None or prefill.whole.calls < _MIN_REQUESTS


def tensor_use(tensors: Tensors, start_ns: int, end_ns: int) -> TensorUse:
    periods = [
        (index, period)
        for index, (period, following) in enumerate(pairwise(tensors.periods))
        if start_ns <= period.start_ns and following.start_ns <= end_ns
    ]

    def growth(keys: Iterable[TensorKey]) -> Growth | None:
        rows = [tensors.floors[key] for key in keys if key in tensors.floors]
        floors = ((period, sum(row[index] for row in rows)) for index, period in periods)
        return growth_of([Level(*period, floor, floor) for period, floor in floors])

    no_growth = growth([])
    labels = short_labels(key.line for key in tensors.groups if key.line)
    lines = [
        LiveTensors(
            **key._asdict(),
            site=labels.get(key.line or ""),
            source=tensors.source_lines.get(key.line or ""),
            **sizes._asdict(),
            growth=growth([key]) if key in tensors.floors else no_growth,
        )
        for key, sizes in tensors.groups.items()
    ]
    devices = []
    for device in sorted({each.device for each in lines}, key=lambda each: (each or 0, each == 0)):
        own = {key: sizes for key, sizes in tensors.groups.items() if key.device == device}
        live_bytes, peak_bytes = map(sum, zip(*own.values(), strict=True))
        devices.append(DeviceTensors(device, live_bytes, peak_bytes, growth(own)))
    listed = [each for each in lines if each.live_bytes or each.bytes_at_peak or each.keeps_growing]
    listed.sort(key=lambda each: (-steady_rate(each.growth), -each.bytes_at_peak, -each.live_bytes))
    return TensorUse(tensors.is_partial, tensors.is_leak_check, devices, ShortList(listed))


def steady_rate(growth: Growth | None) -> float:
    """Returns the bytes a second of steady growth, and 0 for any other."""
    return growth.bytes_per_second if growth and growth.is_steady else 0

"""Samples a process's Python stacks, and mixes them with its op events."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opprof.model.process import Process
from opprof.model.timeline import Label
from opprof.sampler.events import Batch
from opprof.sampler.segment import Segment


class StackSampler:
    def __init__(self, segment: Segment, pid: int, now_ns: Callable[[], int]) -> None:
        pass

    def switch_on(self, rate_hz: int) -> None:
        """Later calls do nothing."""

    def digest(
        self, batches: Sequence[Batch], labels: Callable[[], Sequence[Label]], *, is_final: bool
    ) -> None:
        pass

    def added_to(self, process: Process, *, with_events: bool) -> Process:
        return process

"""Follows a process's memory, and asks its agent for a leak check when that keeps growing."""

from __future__ import annotations

import os
from dataclasses import replace

from opprof.analysis.memory.growth import growth_by_window
from opprof.analysis.memory.summary import tensor_use
from opprof.model.memory import Memory, Tensors
from opprof.model.totals import MAX_FIGURE
from opprof.sampler.segment.breakdowns import BreakdownReader
from opprof.sampler.segment.mapping import Segment
from opprof.sampler.segment.tensors import TensorReader
from opprof.sampler.system.resident_memory import ResidentMemory

_MIN_GROWTH_BYTES = 16_000_000
_BYTES_BETWEEN_LOOKS = 2_000_000
_NOTABLE_CHANGE = 0.01
_FIRST_PAUSE_NS = 30_000_000_000  # between two leak checks; it doubles each time


class MemorySampler:
    def __init__(self, segment: Segment, pid: int, breakdowns: BreakdownReader) -> None:
        self._segment = segment
        self._may_check = pid != os.getpid()
        self._resident = ResidentMemory(pid)
        self._reader = TensorReader(segment, pid, breakdowns)
        self._earlier_check: Tensors | None = None
        self._glanced_bytes = 0
        self._looked_at_bytes = 0
        self._next_check_ns = 0
        self._pause_ns = _FIRST_PAUSE_NS

    def glance(self, now_ns: int, rss_bytes: int, *, has_run_ops: bool) -> None:
        """Polls if the size has changed much, so that a surge before an OOM kill is seen."""
        if abs(rss_bytes - self._glanced_bytes) > self._glanced_bytes * _NOTABLE_CHANGE:
            self._glanced_bytes = rss_bytes
            self.poll(now_ns, alive=True, has_run_ops=has_run_ops)

    def poll(self, now_ns: int, *, alive: bool, has_run_ops: bool) -> None:
        if not alive:
            return self._resident.note_exit()
        step_index = min(int(self._segment.part("steps")["sums"]["step_index"]), MAX_FIGURE)
        segment_bytes = self._segment.allocated_bytes()
        self._resident.poll(now_ns, step_index, segment_bytes, has_run_ops=has_run_ops)
        if has_run_ops and self._may_check and now_ns >= self._next_check_ns and self._is_growing():
            self._earlier_check = self._tensors()
            self._segment.request_leak_check()
            self._next_check_ns = now_ns + self._pause_ns
            self._pause_ns *= 2

    def memory(self) -> Memory | None:
        resident, tensors = self._resident.memory(), self._tensors()
        return resident if tensors is None else replace(resident or Memory(), tensors=tensors)

    def _tensors(self) -> Tensors | None:
        """A leak check that has found nothing yet does not replace the one before it."""
        tensors = self._reader.read()
        if self._earlier_check and tensors and tensors.is_leak_check and self._reader.is_following:
            lines = tensor_use(tensors, 0, MAX_FIGURE).lines
            if not any(each.keeps_growing for each in lines):
                return self._earlier_check
        return tensors

    def _is_growing(self) -> bool:
        levels = self._resident.levels
        if not levels or abs(levels[-1].low_bytes - self._looked_at_bytes) < _BYTES_BETWEEN_LOOKS:
            return False
        self._looked_at_bytes = levels[-1].low_bytes
        return not self._reader.is_following and any(
            growth.is_steady and growth.total_bytes >= _MIN_GROWTH_BYTES
            for _, growth in growth_by_window(levels)
        )

"""Limits the CPU time of a recurring task, since the program may need every core."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator


class CpuBudget:
    """Earns `share` of a core as time passes, and can save up `reserve_s`, which it starts with."""

    def __init__(self, share: float, reserve_s: float = 0) -> None:
        self.share = share
        self._reserve_s = reserve_s
        self._balance_s = reserve_s
        self._settled_s = time.monotonic()

    @property
    def wait_s(self) -> float:
        """How long the task must rest until the work that it has done is paid for."""
        return max(-self._balance_at(time.monotonic()) / self.share, 0)

    @property
    def is_spent(self) -> bool:
        return self.wait_s > 0

    def charge(self, cpu_s: float) -> None:
        now_s = time.monotonic()
        self._balance_s = self._balance_at(now_s) - cpu_s
        self._settled_s = now_s

    @contextlib.contextmanager
    def charging(self) -> Iterator[None]:
        """Charges the CPU time that the calling thread spends in the block."""
        began_s = time.thread_time()
        try:
            yield
        finally:
            self.charge(time.thread_time() - began_s)

    def _balance_at(self, now_s: float) -> float:
        return min(self._balance_s + (now_s - self._settled_s) * self.share, self._reserve_s)

"""Tells the user of a recording without a screen when the job gets stuck, and when it goes on."""

from __future__ import annotations

import time
from collections.abc import Callable

from opprof.analysis.profile import Profile
from opprof.cpu_budget import CpuBudget

_PERIOD_S = 1.0
_MAX_CPU_SHARE = 0.02
_MAX_NOTICES = 20


class HangNotices:
    """Each place is told once, however often the job stops there."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._told: set[object] = set()
        self._stuck: tuple[str, int] | None = None  # the waiting process's id, and its calls
        self._next_check = 0.0
        self._budget = CpuBudget(_MAX_CPU_SHARE)

    @property
    def is_stuck(self) -> bool:
        return self._stuck is not None

    def poll(self, read: Callable[[], Profile]) -> None:
        if time.monotonic() >= self._next_check and not self._budget.is_spent:
            with self._budget.charging():
                self.check(read())
            self._next_check = time.monotonic() + _PERIOD_S

    def check(self, profile: Profile) -> None:
        if (hang := profile.hang) is not None:
            place = hang.code, hang.may_end, hang.waiters[0].call
            if place not in self._told and len(self._told) < _MAX_NOTICES:
                self._told.add(place)
                self._stuck = hang.processes[0].id, _calls(profile, hang.processes[0].id)
                self._tell(profile.verdict.text)
        elif self._stuck and _calls(profile, self._stuck[0]) > self._stuck[1]:
            self._stuck = None
            self._tell("the program is moving again.")


def _calls(profile: Profile, process_id: str) -> int:
    processes = (each for each in profile.processes if each.id == process_id)
    return sum(totals.whole.calls for each in processes for totals in each.ops.values())

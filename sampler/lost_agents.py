"""Finds processes that had the agent, and then executed a Python that lacks it.

Ray starts a worker with a runtime_env in this way. The process keeps its pid, so it seems to be
recorded still, and its new title overwrites the environment that would show what happened.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from opprof import procfs

_AGENT = "/instrument/_native."
# Every framework imports NumPy. A Python that has got so far is well past loading the agent.
_NUMPY = "/_multiarray_umath."
_CAUSE = (
    "it started Python anew without opprof's PYTHONPATH or variables. Extend the path instead of "
    'replacing it, as in "${PYTHONPATH}:mine"'
)


class LostAgents:
    def __init__(self) -> None:
        # The auxiliary vector of each process that is settled. It changes at every exec.
        self._settled: dict[int, str] = {}

    def find(self, connected: Collection[int]) -> dict[int, str]:
        """Returns the cause for each process that has newly been found."""
        known, self._settled, lost = self._settled, {}, {}
        for pid in connected:
            with contextlib.suppress(OSError):  # it has ended, or has changed its user
                image = procfs.read(f"{pid}/auxv")
                if known.get(pid) != image and _AGENT not in (maps := procfs.read(f"{pid}/maps")):
                    if _NUMPY not in maps:
                        continue
                    lost[pid] = _CAUSE
                self._settled[pid] = image
        return lost

"""What the kernel says of a process's threads. py-spy tells neither sleep nor a thread's end."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

_CPU_PERIOD_NS = 200_000_000
_TICK_NS = 10**9 // os.sysconf("SC_CLK_TCK")


@dataclass
class Task:
    seen_ns: int
    first: tuple[int, int]  # the time, and the CPU time until then
    last: tuple[int, int]
    has_ended: bool = False

    @property
    def cpu_share(self) -> float | None:
        span_ns = self.last[0] - self.first[0]
        return (self.last[1] - self.first[1]) / span_ns if span_ns else None


class TaskWatch:
    def __init__(self, pid: int) -> None:
        self._folder = Path(f"/proc/{pid}/task")
        self._own_ids: dict[str, int] = {}  # those in the process's namespace
        self._tasks: dict[int, Task] = {}

    def look(self, now_ns: int) -> None:
        try:
            names = os.listdir(self._folder)
        except OSError:
            names = []
        own_ids = {}
        for name in names:
            with contextlib.suppress(OSError, ValueError, IndexError):
                tid = own_ids[name] = self._own_ids.get(name) or self._own_id(name)
                self._note(name, tid, now_ns)
        self._own_ids = own_ids
        for task in self._tasks.values():
            task.has_ended = task.seen_ns != now_ns

    def take(self) -> dict[int, Task]:
        """The threads that were seen since the last call."""
        taken = self._tasks
        self._tasks = {
            tid: Task(task.seen_ns, task.last, task.last)
            for tid, task in taken.items()
            if not task.has_ended
        }
        return taken

    def _note(self, name: str, tid: int, now_ns: int) -> None:
        task = self._tasks.get(tid)
        if task is None or now_ns - task.last[0] >= _CPU_PERIOD_NS:
            fields = (self._folder / name / "stat").read_bytes().rpartition(b")")[2].split()
            reading = now_ns, (int(fields[11]) + int(fields[12])) * _TICK_NS
            task = self._tasks.setdefault(tid, Task(now_ns, reading, reading))
            task.last = reading
        task.seen_ns = now_ns

    def _own_id(self, name: str) -> int:
        lines = (self._folder / name / "status").read_bytes().splitlines()
        return int(next((each.split()[-1] for each in lines if each.startswith(b"NSpid")), name))

"""What the kernel says of a process's threads. py-spy tells neither sleep nor a thread's end."""

from __future__ import annotations

from dataclasses import dataclass

from opprof import log, procfs

_CPU_PERIOD_NS = 200_000_000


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
        self._pid = pid
        self._own_ids: dict[int, int] = {}  # from our PID namespace to the process's
        self._tasks: dict[int, Task] = {}

    def look(self, now_ns: int) -> None:
        try:
            outer_ids = procfs.threads(self._pid)
        except OSError:
            outer_ids = []
        own_ids = {}
        for outer_id in outer_ids:
            with log.suppress(OSError, ValueError, IndexError):
                tid = self._own_ids.get(outer_id) or procfs.namespace_ids(self._pid, outer_id)[-1]
                own_ids[outer_id] = tid
                self._note(outer_id, tid, now_ns)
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

    def _note(self, outer_id: int, tid: int, now_ns: int) -> None:
        task = self._tasks.get(tid)
        if task is None or now_ns - task.last[0] >= _CPU_PERIOD_NS:
            reading = now_ns, procfs.thread_stat(self._pid, outer_id).cpu_ns
            task = self._tasks.setdefault(tid, Task(now_ns, reading, reading))
            task.last = reading
        task.seen_ns = now_ns

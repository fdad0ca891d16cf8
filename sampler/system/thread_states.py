"""Tracks whether a process's threads use the CPU or have ended, which py-spy does not report."""

from __future__ import annotations

from dataclasses import dataclass

from opprof import log, procfs

_CPU_PERIOD_NS = 200_000_000


@dataclass
class ThreadState:
    seen_ns: int
    first: tuple[int, int]  # the time, and the CPU time until then
    last: tuple[int, int]
    has_ended: bool = False

    @property
    def cpu_share(self) -> float | None:
        span_ns = self.last[0] - self.first[0]
        return (self.last[1] - self.first[1]) / span_ns if span_ns else None


class ThreadWatcher:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._own_ids: dict[int, int] = {}  # from our PID namespace to the process's
        self._threads: dict[int, ThreadState] = {}

    def poll(self, now_ns: int) -> None:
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
        for state in self._threads.values():
            state.has_ended = state.seen_ns != now_ns

    def take(self) -> dict[int, ThreadState]:
        """Returns the threads that were seen since the last call."""
        taken = self._threads
        self._threads = {
            tid: ThreadState(state.seen_ns, state.last, state.last)
            for tid, state in taken.items()
            if not state.has_ended
        }
        return taken

    def _note(self, outer_id: int, tid: int, now_ns: int) -> None:
        state = self._threads.get(tid)
        if state is None or now_ns - state.last[0] >= _CPU_PERIOD_NS:
            reading = now_ns, procfs.thread_stat(self._pid, outer_id).cpu_ns
            state = self._threads.setdefault(tid, ThreadState(now_ns, reading, reading))
            state.last = reading
        state.seen_ns = now_ns

"""How long a thread was running ops, and how the scheduler treated it meanwhile."""

from __future__ import annotations

from typing import NamedTuple


class ThreadTime(NamedTuple):
    """A thread's time. The scheduler's figures cover `watched_ns`, which may be only a part."""

    start_ns: int
    end_ns: int
    watched_ns: int = 0
    on_cpu_ns: int = 0
    runnable_ns: int | None = None  # ready, but without a CPU; None where the kernel does not say
    hook_ns: int | None = None  # an estimate of the time that opprof has taken

    def with_scheduling_of(self, other: ThreadTime) -> ThreadTime:
        return self._replace(
            watched_ns=other.watched_ns, on_cpu_ns=other.on_cpu_ns, runnable_ns=other.runnable_ns
        )

    def since(self, earlier: ThreadTime | None) -> ThreadTime:
        if earlier is None:
            return self
        runnable_ns = self.runnable_ns
        return ThreadTime(
            start_ns=earlier.end_ns,
            end_ns=self.end_ns,
            watched_ns=self.watched_ns - earlier.watched_ns,
            on_cpu_ns=self.on_cpu_ns - earlier.on_cpu_ns,
            runnable_ns=runnable_ns - (earlier.runnable_ns or 0) if runnable_ns else runnable_ns,
            hook_ns=max((self.hook_ns or 0) - (earlier.hook_ns or 0), 0) or None,
        )

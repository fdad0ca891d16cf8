"""How much CPU time all the threads of a process used, and how much more they wanted."""

from __future__ import annotations

from typing import NamedTuple


class CpuUse(NamedTuple):
    """Sums over `watched_ns`. They include the threads of pools, which run no ops of their own."""

    watched_ns: int = 0
    on_cpu_ns: int = 0
    runnable_ns: int = 0  # ready, but without a CPU
    idle_ns: int = 0  # of the CPUs that the process may run on
    observer_ns: int = 0  # the part of `runnable_ns` that opprof's own process can have caused

    @property
    def cpus_used(self) -> float:
        return self.on_cpu_ns / max(self.watched_ns, 1)

    @property
    def cpus_wanted(self) -> float:
        """The mean number of threads that ran or were ready to."""
        return (self.on_cpu_ns + self.runnable_ns) / max(self.watched_ns, 1)

    @property
    def cpus_idle(self) -> float:
        return self.idle_ns / max(self.watched_ns, 1)

    def plus(self, other: CpuUse) -> CpuUse:
        return CpuUse(*(own + added for own, added in zip(self, other, strict=True)))

    def since(self, earlier: CpuUse) -> CpuUse:
        return CpuUse(*(max(now - then, 0) for now, then in zip(self, earlier, strict=True)))

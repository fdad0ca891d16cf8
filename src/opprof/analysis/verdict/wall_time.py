"""Where the judged thread's wall time went, by the phases of its own ops."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from opprof.analysis.verdict.driver import Driver
from opprof.analysis.verdict.op_time import PARTS, Part, op_time, rows_of
from opprof.analysis.verdict.overhead import estimate_overhead
from opprof.model.keys import OpName
from opprof.model.process import Process
from opprof.model.thread_time import ThreadTime


class Scheduling(NamedTuple):
    """Shares of the wall time. Where the kernel does not tell the last two apart, they are None."""

    on_cpu: float
    waiting_for_cpu: float | None
    asleep: float | None


@dataclass(frozen=True, slots=True)
class WallTime:
    process: Process
    thread: int  # an index into Process.threads
    wall_ns: int
    shares: Mapping[Part, float]  # they add up to 1; a part that was not observed is absent
    scheduling: Scheduling | None
    launching: float  # the share that is the compute of ops with GPU work
    most_unclassified: OpName | None
    overhead: float | None = None  # estimated: the time that opprof adds, over the time without it

    @property
    def tid(self) -> int | None:
        """None for an entry that short-lived threads share."""
        return self.process.threads[self.thread]

    def share(self, *parts: Part) -> float:
        return sum(self.shares.get(part, 0) for part in parts)


def wall_time_of(driver: Driver) -> WallTime:
    process, thread = driver.process, driver.thread
    parts, not_compute, unclassified, _ = op_time(process, rows_of(process, thread).items())
    time = process.thread_times.get(thread, ThreadTime(process.start_ns, process.end_ns))
    wall_ns = max(time.end_ns - time.start_ns, parts.total(), 1)
    parts["between_ops"] = wall_ns - parts.total()
    scheduling = scheduling_of(time) if time.watched_ns * 2 >= wall_ns else None
    waiting_for_cpu = (scheduling.waiting_for_cpu or 0) if scheduling else 0
    return WallTime(
        process=process,
        thread=thread,
        wall_ns=wall_ns,
        shares={part: parts[part] / wall_ns for part in PARTS if part in parts},
        scheduling=scheduling,
        launching=not_compute["launches"] / wall_ns,
        most_unclassified=unclassified.most_common(1)[0][0] if unclassified else None,
        overhead=estimate_overhead(time, process.thread_times.values(), waiting_for_cpu),
    )


def scheduling_of(time: ThreadTime) -> Scheduling:
    # The kernel adds to its counters in lumps, so they can be a little ahead of the clock.
    watched_ns = max(time.watched_ns, time.on_cpu_ns + (time.runnable_ns or 0))
    on_cpu = time.on_cpu_ns / watched_ns
    if time.runnable_ns is None:
        return Scheduling(on_cpu, None, None)
    asleep_ns = watched_ns - time.on_cpu_ns - time.runnable_ns
    return Scheduling(on_cpu, time.runnable_ns / watched_ns, asleep_ns / watched_ns)

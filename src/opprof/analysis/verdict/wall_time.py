"""Where the judged thread's wall time went, by the phases of its own ops."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from opprof.analysis.verdict.driver import Driver, main_thread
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
    is_stand_in: bool = False  # the main thread is judged, and `thread` runs the most ops for it
    idle_after_ns: int = 0  # the part of `wall_ns` in which a server waited, after its last op
    end_ns: int = 0  # when `wall_ns` ends

    @property
    def tid(self) -> int | None:
        """The judged thread's id. None for an entry that short-lived threads share."""
        return self.process.pid if self.is_stand_in else self.process.threads[self.thread]

    @property
    def own_thread(self) -> int | None:
        """The judged thread's index. None for a main thread that has run no op or range."""
        return main_thread(self.process) if self.is_stand_in else self.thread

    def share(self, *parts: Part) -> float:
        return sum(self.shares.get(part, 0) for part in parts)


def wall_time_of(driver: Driver) -> WallTime:
    process, thread = driver.process, driver.thread
    own_thread = main_thread(process) if driver.is_stand_in else thread
    parts, not_compute, unclassified, _ = op_time(process, rows_of(process, own_thread).items())
    time = process.thread_times.get(thread, ThreadTime(process.start_ns, process.end_ns))
    idle_after_ns = 0
    if driver.is_stand_in or (process.main_thread.is_serving and thread == main_thread(process)):
        time, idle_after_ns = _time_of_main_thread(process)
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
        overhead=estimate_overhead(
            time, process.thread_times.values(), waiting_for_cpu, process.cpu_use
        ),
        is_stand_in=driver.is_stand_in,
        idle_after_ns=idle_after_ns,
        end_ns=time.end_ns,
    )


def _time_of_main_thread(process: Process) -> tuple[ThreadTime, int]:
    """Returns its time while any thread ran ops, and the wait after that which is included."""
    main = process.main_thread
    times = process.thread_times.values() or [ThreadTime(process.start_ns, process.end_ns)]
    # In a part of a run, each thread's time begins with its last op before that part.
    earlier_ns = [each.start_ns for each in times if each.start_ns <= process.start_ns]
    start_ns = max(earlier_ns, default=min(each.start_ns for each in times))
    end_ns = max(each.end_ns for each in times)
    # A short wait is the gap before the next request, or before someone ends a load test.
    idle_ns = main.idle_after_ns if main.idle_after_ns > end_ns - start_ns else 0
    time = ThreadTime(
        start_ns, end_ns + idle_ns, main.watched_ns + idle_ns, main.on_cpu_ns, main.runnable_ns
    )
    return time, idle_ns


def scheduling_of(time: ThreadTime) -> Scheduling:
    # The kernel adds to its counters in lumps, so they can be a little ahead of the clock.
    watched_ns = max(time.watched_ns, time.on_cpu_ns + (time.runnable_ns or 0))
    on_cpu = time.on_cpu_ns / watched_ns
    if time.runnable_ns is None:
        return Scheduling(on_cpu, None, None)
    asleep_ns = watched_ns - time.on_cpu_ns - time.runnable_ns
    return Scheduling(on_cpu, time.runnable_ns / watched_ns, asleep_ns / watched_ns)

"""Where the busiest thread's wall time went."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from opprof.analysis.verdict.overhead import estimate_overhead
from opprof.model.gpu import GRAPH_REPLAY
from opprof.model.keys import OpName
from opprof.model.process import Process
from opprof.model.thread_time import ThreadTime
from opprof.model.totals import Totals

Part = Literal["compute", "infershape", "alloc", "wait", "dispatch", "unclassified", "between_ops"]
PARTS: tuple[Part, ...] = get_args(Part)

# An op may run one small kernel that a hook sees, and do its real work where none does.
_MAX_DISPATCH_NS = 100_000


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

    def share(self, *parts: Part) -> float:
        return sum(self.shares.get(part, 0) for part in parts)


def busiest_thread(processes: Iterable[Process]) -> WallTime | None:
    """Splits the wall time of the thread with the most time in ops."""
    candidates = [
        (ns, process, thread)
        for process in processes
        for thread, ns in _in_ops_by_thread(process).items()
        if ns > 0
    ]
    if not candidates:
        return None
    _, process, thread = max(candidates, key=lambda each: each[0])
    return _wall_time(process, thread)


def _in_ops_by_thread(process: Process) -> Counter[int]:
    sums: Counter[int] = Counter()
    for key, totals in process.ops.items():
        if key.thread in process.thread_times or not process.thread_times:
            sums[key.thread] += totals.self_ns
    return sums


def _wall_time(process: Process, thread: int) -> WallTime:
    rows: dict[OpName, list[Totals]] = {}
    for key, totals in process.ops.items():
        if key.thread == thread:
            rows.setdefault(key.op, []).append(totals)
    on_gpu = {key.origin.op_name for key in process.gpu.totals} if process.gpu else set()
    on_gpu.add(GRAPH_REPLAY)  # its work may all belong to the ops that were captured
    parts: Counter[Part] = Counter()
    unclassified: Counter[OpName] = Counter()
    launching_ns = 0
    for op, each in rows.items():
        calls = sum(totals.whole.calls for totals in each)
        phases: Counter[str] = Counter()
        for totals in each:
            phases.update({phase: timing.total_ns for phase, timing in totals.phases.items()})
        parts.update({part: phases[part] for part in PARTS if part in phases})
        if "compute" in phases and phases["other"] <= calls * _MAX_DISPATCH_NS:
            parts["dispatch"] += phases["other"]
        else:
            unclassified[op] = phases["other"]
        launching_ns += phases["compute"] if op in on_gpu else 0
    parts["unclassified"] = unclassified.total()
    time = process.thread_times.get(thread, ThreadTime(process.start_ns, process.end_ns))
    wall_ns = max(time.end_ns - time.start_ns, parts.total(), 1)
    parts["between_ops"] = wall_ns - parts.total()
    scheduling = _scheduling(time) if time.watched_ns * 2 >= wall_ns else None
    waiting_for_cpu = (scheduling.waiting_for_cpu or 0) if scheduling else 0
    return WallTime(
        process=process,
        thread=thread,
        wall_ns=wall_ns,
        shares={part: parts[part] / wall_ns for part in PARTS if part in parts},
        scheduling=scheduling,
        launching=launching_ns / wall_ns,
        most_unclassified=unclassified.most_common(1)[0][0] if unclassified else None,
        overhead=estimate_overhead(time, process.thread_times.values(), waiting_for_cpu),
    )


def _scheduling(time: ThreadTime) -> Scheduling:
    # The kernel adds to its counters in lumps, so they can be a little ahead of the clock.
    watched_ns = max(time.watched_ns, time.on_cpu_ns + (time.runnable_ns or 0))
    on_cpu = time.on_cpu_ns / watched_ns
    if time.runnable_ns is None:
        return Scheduling(on_cpu, None, None)
    asleep_ns = watched_ns - time.on_cpu_ns - time.runnable_ns
    return Scheduling(on_cpu, time.runnable_ns / watched_ns, asleep_ns / watched_ns)

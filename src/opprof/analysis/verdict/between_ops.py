"""The time between a thread's ops that has a name, and what the kernel did for the thread."""

from __future__ import annotations

from typing import NamedTuple

from opprof.analysis.verdict.wall_time import WallTime
from opprof.model.thread_time import PauseCause, PauseKind, ThreadTime

# No fault takes much longer, so with fewer the kernel's time went on something else.
_MAX_FAULT_NS = 20_000


class BetweenOps(NamedTuple):
    """None means "not measured". The first four are apart from each other and from every op's Self.

    The others lie within the ops as well, and cover the time in which the thread was watched.
    """

    gc_ns: int | None = None
    gil_ns: int | None = None
    compile_ns: int | None = None
    import_ns: int | None = None
    page_faults: int | None = None  # the kernel counts them, but does not time them
    major_page_faults: int | None = None  # those that had to read a file or swap
    system_ns: int | None = None
    throttled_ns: int | None = None


def time_of(wall: WallTime) -> ThreadTime:
    return wall.process.thread_times.get(wall.thread, ThreadTime(0, 0))


def between_ops_of(wall: WallTime) -> BetweenOps:
    time = time_of(wall)
    pauses = BetweenOps(
        gc_ns=time.paused_ns("gc"),
        gil_ns=time.paused_ns("gil"),
        compile_ns=time.paused_ns("compile"),
        import_ns=time.paused_ns("import"),
    )
    if wall.scheduling is None or time.minor_faults is None:
        return pauses
    throttled_ns = time.throttled_ns
    if throttled_ns is not None:
        # The cgroup's figure is a sum over its CPUs. The thread lost no more than its time off one.
        throttled_ns = min(throttled_ns, max(time.watched_ns - time.on_cpu_ns, 0))
    return pauses._replace(
        page_faults=time.minor_faults + (time.major_faults or 0),
        major_page_faults=time.major_faults,
        system_ns=time.system_ns,
        throttled_ns=throttled_ns,
    )


def throttled_share(wall: WallTime) -> float:
    return (between_ops_of(wall).throttled_ns or 0) / max(time_of(wall).watched_ns, 1)


def faulting_share(wall: WallTime) -> float:
    """Returns the thread's share of time in the kernel, if page faults can account for it, or 0."""
    figures = between_ops_of(wall)
    if not figures.system_ns or (figures.page_faults or 0) * _MAX_FAULT_NS < figures.system_ns:
        return 0
    return min(figures.system_ns / max(time_of(wall).watched_ns, 1), 1)


def faults_per_second(wall: WallTime) -> float:
    return (between_ops_of(wall).page_faults or 0) * 1e9 / max(time_of(wall).watched_ns, 1)


def main_cause(wall: WallTime, kind: PauseKind, name: str | None = None) -> PauseCause:
    """Returns the cause with the most time, which may be that of the short pauses."""
    times_ns = {
        cause: ns
        for cause, ns in time_of(wall).pauses_ns.items()
        if cause.kind == kind and name in (None, cause.name)
    }
    return max(times_ns, key=times_ns.__getitem__, default=PauseCause(kind))


def holder_of(wall: WallTime, cause: PauseCause) -> str | None:
    """Names the other thread that held the GIL."""
    if (tid := cause.other_thread) is None:
        return None
    if tid == wall.process.pid:
        return "the main thread"
    if name := wall.process.environment.thread_names.get(tid):
        return f"thread {tid} ({name})"
    sampled = wall.process.stacks.threads if wall.process.stacks else ()
    return next((each.label for each in sampled if each.tid == tid), f"thread {tid}")

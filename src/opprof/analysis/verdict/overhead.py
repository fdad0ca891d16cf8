"""Estimates how much longer opprof makes a thread take, through its hooks and its own process."""

from __future__ import annotations

from collections.abc import Iterable

from opprof.model.cpu_use import CpuUse
from opprof.model.thread_time import ThreadTime

# The hooks' time comes in lumps of up to half a millisecond, one for each burst of samples.
_MIN_DURATION_NS = 20_000_000
_MAX_OBSERVER = 0.5  # the scheduler shares a CPU equally


def estimate_overhead(
    thread: ThreadTime, all_threads: Iterable[ThreadTime], waiting_for_cpu: float, cpu_use: CpuUse
) -> float | None:
    """Returns the time that opprof adds, over the time without it, or None if it is not known.

    Threads that take turns, as at the GIL, wait for each other's hooks. Parallel ones do not.
    A thread that opprof's own process keeps from a CPU holds up the others of its pool too.
    """
    hooks_ns = on_cpu_ns = 0.0
    for each in all_threads:
        together_ns = min(each.end_ns, thread.end_ns) - max(each.start_ns, thread.start_ns)
        if each.hook_ns and together_ns > 0:
            hooks_ns += each.hook_ns * together_ns / (each.end_ns - each.start_ns)
            if each.watched_ns > 0:
                on_cpu_ns += each.on_cpu_ns * together_ns / each.watched_ns
    # The wait for a CPU grows in step with the work, the hooks' included, but no sample has it.
    wall_ns = (thread.end_ns - thread.start_ns) * (1 - waiting_for_cpu)
    whole_ns = max(wall_ns, on_cpu_ns)
    if not 0 < hooks_ns < whole_ns or whole_ns < _MIN_DURATION_NS:
        return None
    observer = min(cpu_use.observer_ns / max(cpu_use.watched_ns, 1), _MAX_OBSERVER)
    return (hooks_ns + whole_ns * observer / (1 - observer)) / (whole_ns - hooks_ns)

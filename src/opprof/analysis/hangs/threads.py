"""Finds threads stuck within one process: in an op, on a lock or a queue, or with the GIL."""

from __future__ import annotations

from collections.abc import Sequence

from opprof.analysis.hangs.parties import (
    ASLEEP_NS,
    BUSY_NS,
    CERTAIN_NS,
    Hang,
    Stalled,
    can_wake_others,
    runs_own_code,
)
from opprof.analysis.stacks.files import is_standard
from opprof.model.process import Process
from opprof.model.stalls import UNTIMED, Stall, StalledThread


def op_hang(stalled: Stalled) -> Hang | None:
    """Finds an op whose thread waits for other threads, none of which works."""
    stall = stalled.stall
    is_in_collective = any(call.kind == "collective" for call in stall.calls)
    if is_in_collective or any(each.wait == "gpu" for each in stall.threads):
        return None
    wakers = [each for each in stall.threads if can_wake_others(each) or each.wait == "io"]
    if any(each.wait in ("input", "io") for each in wakers):
        return None  # the op may be waiting for that thread's data
    for thread in stall.threads:
        if thread.wait not in UNTIMED or (op := stalled.innermost_op(thread)) is None:
            continue
        has_help = bool(wakers) or stall.are_children_busy or thread.is_lock_shared
        least_ns = BUSY_NS if has_help or thread.wait == "event" else CERTAIN_NS
        if stall.blocked_ns(thread) >= stalled.patience_ns(least_ns):
            party = stalled.party(thread, op)._replace(is_lower_bound=False)
            may_end = stall.are_children_busy or any(_may_be_loading(t, stall) for t in wakers)
            return Hang("stuck-in-op", [stalled.process], [party], may_end=may_end)
    return None


def deadlock(stalled: Stalled, processes: Sequence[Process]) -> Hang | None:
    """Finds threads that wait for locks which no thread is left to release."""
    stall = stalled.stall
    kinds = ("lock", "thread") if stall.is_all_blocked else ("lock",)
    waiting = [each for each in stall.threads if each.wait in kinds and each.frames]
    others = [each for each in processes if each is not stalled.process]
    is_shared = any(each.is_lock_shared for each in waiting)
    if not waiting or (is_shared and any(_may_release(each, stalled) for each in others)):
        return None
    is_certain = not any(map(can_wake_others, stall.threads))
    is_loading = any(_may_be_loading(each, stall) for each in stall.threads)
    if is_certain:
        # The thread that ran last may have only just given up its lock.
        blocked = [each for each in stall.threads if each.frames and each.wait in UNTIMED]
        has_lasted = min(map(stall.blocked_ns, blocked)) >= CERTAIN_NS
    else:
        # One lock may be held by a thread that sleeps or reads. Waits for two suggest a cycle.
        # They may also be a chain that ends at a slow load, so one that is under way gets time.
        least_ns = BUSY_NS if is_loading else ASLEEP_NS
        waiting = [each for each in waiting if stall.blocked_ns(each) >= least_ns]
        has_lasted = len({each.lock for each in waiting if runs_own_code(each)}) > 1
    if not has_lasted:
        return None
    parties = [stalled.party(each) for each in waiting]
    involved = [stalled.process, *(others if is_shared else ())]
    return Hang("deadlock", involved, parties, (), is_certain, may_end=is_loading)


def _may_be_loading(thread: StalledThread, stall: Stall) -> bool:
    is_waiting = thread.wait in ("sleep", "io", "child")
    return runs_own_code(thread) and (is_waiting or stall.is_receiving(thread))


def abandoned_queue(stalled: Stalled) -> Hang | None:
    """Finds a main thread that waits for a queue after the thread at its other end has died."""
    process, stall = stalled
    thread = stall.main_thread
    if thread is None or not stall.is_all_blocked or not _waits_for_queue(thread):
        return None
    # With no thread lost, it may be a worker that idles until a signal ends it.
    has_lost_thread = any(tid is None or stall.thread(tid) is None for tid in process.threads)
    if not has_lost_thread or min(map(stall.blocked_ns, stall.threads)) < CERTAIN_NS:
        return None
    return Hang("deadlock", [process], [stalled.party(thread)], is_certain=True)


def _waits_for_queue(thread: StalledThread) -> bool:
    return any(is_standard(each.path) and each.path.endswith("/queue.py") for each in thread.frames)


def gil_hang(stalled: Stalled) -> Hang | None:
    """Finds a thread that is blocked in native code and has kept the GIL."""
    stall = stalled.stall
    for thread in stall.threads:
        if thread.holds_gil and thread.wait not in ("running", "gpu", "stopped"):
            least_ns = CERTAIN_NS if thread.wait in UNTIMED else ASLEEP_NS
            if stall.blocked_ns(thread) >= stalled.patience_ns(least_ns):
                party = stalled.party(thread, stalled.innermost_op(thread))
                may_end = thread.wait == "child" and stall.are_children_busy
                return Hang("gil-held", [stalled.process], [party], may_end=may_end)
    return None


def _may_release(process: Process, waiter: Stalled) -> bool:
    """Returns whether another process may be holding a shared lock, and go on to release it."""
    if process.host != waiter.process.host or process.end_ns < waiter.stall.seen_ns - CERTAIN_NS:
        return False
    stall: Stall | None = process.stall
    if stall is None or stall.is_busy or not any(each.frames for each in stall.threads):
        return True
    return any(_is_under_way(each) for each in stall.threads)


def _is_under_way(thread: StalledThread) -> bool:
    is_joining = thread.wait == "child" or any(
        each.function.endswith("join") and "multiprocessing" in each.path for each in thread.frames
    )
    return can_wake_others(thread) and runs_own_code(thread) and not is_joining

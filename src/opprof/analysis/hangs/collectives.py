"""Finds ranks that wait in a collective for others that do not come."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from opprof.analysis.hangs.parties import (
    ASLEEP_NS,
    BUSY_NS,
    CERTAIN_NS,
    Hang,
    Party,
    Stalled,
    party_of,
)
from opprof.analysis.ranks import LAUNCHING_SPANS, ranks_of
from opprof.model.process import Process
from opprof.model.stalls import UNTIMED, BegunCall, Stall, StalledThread

_C10D_FILE = "torch/distributed/distributed_c10d.py"
_GLOO_WORKER = "pt_gloo_runloop"
_SOME_COLLECTIVE = "a collective"
_SET_UP = ("init_process_group", "new_group")
# A rank that serves requests waits in one of these while it has nothing to do.
_RECEIVING = ("broadcast", "recv", "scatter")
_PAIRWISE = ("send", "recv")
_BLOCKED = (*UNTIMED, "timed", "unknown")


class _Waiter(NamedTuple):
    stalled: Stalled
    thread: StalledThread
    call: BegunCall

    @property
    def waited_ns(self) -> int:
        stall = self.stalled.stall
        return min(stall.seen_ns - self.call.start_ns, stall.length_ns)

    @property
    def operation(self) -> str:
        return self.call.name.rpartition(":")[2]

    @property
    def is_receiving(self) -> bool:
        return self.operation.startswith(_RECEIVING)


def collective_hang(stalled: Sequence[Stalled], processes: Sequence[Process]) -> Hang | None:
    ranks = _ranks(_of_this_attempt(processes))
    made = [each.collectives_made for each in ranks if each.collectives_made is not None]
    found = (_waiter(each, min(made, default=None)) for each in stalled)
    waiters = sorted(filter(None, found), key=_in_order_of_rank)
    if not waiters:
        return None
    waiting = {each.stalled.process.id for each in waiters}
    others = [each for each in ranks if each.id not in waiting]
    longest = max(waiters, key=lambda each: each.waited_ns)
    least_ns = _patience_for(others, waiters) if others else _patience_among(waiters)
    if least_ns is None:
        return None
    if longest.operation in _SET_UP:
        least_ns = BUSY_NS  # ranks start at different times
    quiet_ns = [each.stall.length_ns for each in others if each.stall and not _left(each, longest)]
    waited_ns = min([*(each.waited_ns for each in waiters), *quiet_ns])
    if waited_ns < longest.stalled.patience_ns(least_ns):
        return None
    return Hang(
        "stuck-in-collective",
        [*(each.stalled.process for each in waiters), *others],
        [_waiting_party(each) for each in waiters],
        [_awaited_party(each, longest) for each in others],
        may_end=_may_end(others, waiters, least_ns),
    )


def collective_in_stack(stalled: Stalled, thread: StalledThread) -> BegunCall | None:
    """Returns a collective that the agent did not see begin, if the thread is blocked in one."""
    stall, frames = stalled.stall, thread.frames
    if not frames or thread.wait in ("running", "stopped"):
        return None
    called = (each.function for each in frames if each.path.endswith(_C10D_FILE))
    name = next((each for each in called if not each.startswith("_")), None)
    if name in _SET_UP:
        return BegunCall(name, "collective", thread.tid, stall.start_ns)
    if not stall.began_unseen or thread.wait not in _BLOCKED:
        return None
    if name is not None:
        number = stalled.process.collectives_made or None
        return BegunCall(name, "collective", thread.tid, stall.start_ns, None, number)
    # Gloo's workers wait with no timeout for work, and with one for another rank.
    is_at_work = any(each.name == _GLOO_WORKER and each.wait == "timed" for each in stall.threads)
    if is_at_work and thread.is_main:
        return BegunCall(_SOME_COLLECTIVE, "collective", thread.tid, stall.start_ns)
    return None


def _of_this_attempt(processes: Sequence[Process]) -> list[Process]:
    """Leaves out the ranks of an earlier attempt, as in a sweep or after an elastic restart."""
    began_ns: dict[int | None, int] = {}
    for each in processes:
        if each.collectives_made and each.rank is not None:
            ns = each.start_ns - each.startup_ns + each.wall_offset_ns
            began_ns[each.rank] = max(ns, began_ns.get(each.rank, ns))
    return [
        each
        for each in processes
        if each.end_ns + each.wall_offset_ns >= began_ns.get(each.rank, -math.inf)
    ]


def _ranks(processes: Sequence[Process]) -> list[Process]:
    """Returns the processes that take part in collectives. Not all have a RANK variable."""
    taking_part = [each for each in processes if each.collectives_made]
    numbers = {each.rank for each in taking_part}
    return taking_part + [each for each in ranks_of(processes) if each.rank not in numbers]


def _waiter(stalled: Stalled, fewest_made: int | None) -> _Waiter | None:
    stall = stalled.stall
    if on_gpu := next((each for each in stall.threads if each.wait == "gpu"), None):
        launch = _unfinished_launch(stall, fewest_made)
        return (
            _Waiter(stalled, on_gpu, launch._replace(start_ns=on_gpu.since_ns)) if launch else None
        )
    for call in (each for each in stall.calls if each.kind == "collective"):
        for thread in filter(None, (stall.thread(call.tid), stall.main_thread)):
            # NCCL spins while it connects. With gloo, a busy process is moving the data.
            is_blocked = thread.wait in _BLOCKED and not stall.is_busy
            if is_blocked or call.name.startswith(LAUNCHING_SPANS):
                return _Waiter(stalled, thread, call)
    for thread in () if stall.is_busy else stall.threads:
        if unseen := collective_in_stack(stalled, thread):
            return _Waiter(stalled, thread, unseen)
    return None


def _unfinished_launch(stall: Stall, fewest_made: int | None) -> BegunCall | None:
    """Returns the first collective on the GPU that another rank has not made, or else the last."""
    launched = [each for each in stall.calls if each.kind == "launched"]
    ahead = (
        each for each in launched if fewest_made is not None and (each.number or 0) > fewest_made
    )
    return next(ahead, launched[-1] if launched else None)


def _patience_among(waiters: Sequence[_Waiter]) -> int | None:
    """Returns how long to wait where every rank that is recorded is in a collective."""
    if any(each.call.name.startswith(LAUNCHING_SPANS) for each in waiters):
        return BUSY_NS  # a long kernel looks the same
    has_first_rank = any(each.stalled.process.rank == 0 for each in waiters)
    # Ranks that have made different numbers of collectives may be in different process groups,
    # which each wait for a rank on another node.
    may_differ = not has_first_rank and len({each.call.number for each in waiters}) > 1
    # The stages of a pipeline rightly wait in different sends and receives.
    if len({each.operation for each in waiters if not each.operation.startswith(_PAIRWISE)}) > 1:
        return BUSY_NS if may_differ else CERTAIN_NS
    if all(each.is_receiving for each in waiters) and not has_first_rank:
        return None
    return BUSY_NS  # a rank on another node may be at work, or the network may be slow


def _patience_for(others: Sequence[Process], waiters: Sequence[_Waiter]) -> int | None:
    """Returns how long to wait for the other ranks, or None if they will come or have no work."""
    patience_ns = ASLEEP_NS
    for process in others:
        if all(_left(process, each) for each in waiters):
            continue
        if (stall := process.stall) is None:
            return None  # it runs ops
        threads = [each for each in stall.threads if each.frames or each.is_main]
        is_computing = stall.is_busy and any(call.kind == "op" for call in stall.calls)
        has_no_request = all(each.is_receiving for each in waiters) and any(
            each.wait == "input" for each in threads
        )
        if is_computing or has_no_request:
            return None
        if stall.is_busy or _is_at_work(stall):
            patience_ns = BUSY_NS
    if any(_is_unsure(each, others) for each in waiters):
        return BUSY_NS
    return patience_ns


def _may_end(others: Sequence[Process], waiters: Sequence[_Waiter], patience_ns: int) -> bool:
    """Returns whether a rank that the others wait for is at work, or may be so out of sight."""
    if any(_left(process, waiter) for process in others for waiter in waiters):
        return False
    if any(each.stall and _is_at_work(each.stall) for each in others):
        return True
    is_nobody_elsewhere = not others and patience_ns == BUSY_NS
    return is_nobody_elsewhere and _lacks_ranks([each.stalled.process for each in waiters])


def _lacks_ranks(processes: Sequence[Process]) -> bool:
    """Returns whether the job has further ranks than these, as on other nodes."""
    ranks = {each.rank for each in processes}
    if None in ranks:
        return False
    return 0 not in ranks or len(ranks) < max(each.world_size or 0 for each in processes)


def _is_at_work(stall: Stall) -> bool:
    # A moment's rest between two parts of its work does not make a rank stuck.
    has_just_worked = stall.worked_ns > 0 and stall.seen_ns - stall.worked_ns < CERTAIN_NS
    return stall.is_at_work or has_just_worked


def _is_unsure(waiter: _Waiter, others: Sequence[Process]) -> bool:
    """Returns whether a rank may be waiting for its own kernels, or for NCCL to connect."""
    if not waiter.call.name.startswith(LAUNCHING_SPANS):
        return False
    number = waiter.call.number or 0
    made = (each.collectives_made for each in others)
    return not any(count is not None and count < number for count in made)


def _left(process: Process, waiter: _Waiter) -> bool:
    """Returns whether a rank's recording ended well before the wait was last seen."""
    seen_ns = waiter.stalled.stall.seen_ns + waiter.stalled.process.wall_offset_ns
    is_over = process.stall is None or process.stall.outcome != "ongoing"
    return is_over and process.end_ns + process.wall_offset_ns < seen_ns - CERTAIN_NS


def _waiting_party(waiter: _Waiter) -> Party:
    party = waiter.stalled.party(waiter.thread, waiter.call)
    return party._replace(call=waiter.operation)


def _awaited_party(process: Process, waiter: _Waiter) -> Party:
    if process.stall is None or _left(process, waiter):
        return party_of(process)._replace(wait="ended", exit_code=process.exit_code)
    stalled, thread = Stalled(process, process.stall), process.stall.main_thread
    return stalled.party(thread, stalled.innermost_op(thread) if thread else None)


def _in_order_of_rank(waiter: _Waiter) -> tuple[bool, int, int]:
    process = waiter.stalled.process
    return process.rank is None, process.rank or 0, process.pid

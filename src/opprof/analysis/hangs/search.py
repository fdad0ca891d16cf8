"""Applies the rules for hangs to a job, and leaves out the stalls that have ended."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from opprof.analysis.hangs.collectives import collective_hang
from opprof.analysis.hangs.loaders import loader_hang
from opprof.analysis.hangs.parties import CERTAIN_NS, Hang, Stalled
from opprof.analysis.hangs.threads import abandoned_queue, deadlock, gil_hang, op_hang
from opprof.model.process import Process


def find_hang(processes: Sequence[Process], exit_code: int | None) -> Hang | None:
    """Returns the hang that the job is in or has ended in. `exit_code` is the command's."""
    newest = newest_epochs(processes)
    stalled = [Stalled(each, each.stall) for each in newest if each.stall]
    last_op_ns = max(map(_last_op_ns, newest), default=0)
    stalled = [each for each in stalled if not _was_left_behind(each, last_op_ns)]
    hangs = (each for each in _hangs(stalled, newest) if each and _holds(each, exit_code))
    return min(hangs, key=lambda each: each.may_end, default=None)


def newest_epochs(processes: Sequence[Process]) -> list[Process]:
    return list({each.id: each for each in sorted(processes, key=lambda e: e.epoch)}.values())


def processes_in_doubt(processes: Sequence[Process], exit_code: int | None) -> set[str]:
    """Returns the ids of the processes that `find_hang` needs, even if they have run no op."""
    hang = find_hang(processes, exit_code)
    needed = {each.id for each in hang.processes} if hang else set()
    threads = (thread for each in processes if each.stall for thread in each.stall.threads)
    has_shared_lock = any(each.wait == "lock" and each.is_lock_shared for each in threads)
    # A rank may be one that a rank on another node waits for.
    return needed | {
        each.id for each in processes if each.stall and (has_shared_lock or each.collectives_made)
    }


def _hangs(stalled: Sequence[Stalled], processes: Sequence[Process]) -> Iterator[Hang | None]:
    yield collective_hang(stalled, processes)
    for each in (each for each in stalled if not each.stall.is_busy):
        yield op_hang(each)
        yield gil_hang(each)
        yield deadlock(each, processes)
        yield abandoned_queue(each)
        yield loader_hang(each, processes)


def _holds(hang: Hang, exit_code: int | None) -> bool:
    """Returns whether a hang goes on, or ended only because its process was interrupted."""
    process = hang.processes[0]
    assert process.stall is not None
    if process.stall.outcome == "ongoing" or exit_code:
        return True
    if process.stall.outcome == "moved":
        return hang.is_certain and exit_code is None
    # It was seen waiting until a moment before it ended. It may have finished in that moment.
    return hang.is_certain or bool(process.open_calls) or exit_code is None


def _was_left_behind(stalled: Stalled, last_op_ns: int) -> bool:
    """Returns whether the process has ended, and the job has gone on without it."""
    process = stalled.process
    has_ended = stalled.stall.outcome != "ongoing"
    return has_ended and last_op_ns > process.end_ns + process.wall_offset_ns + CERTAIN_NS


def _last_op_ns(process: Process) -> int:
    ends_ns = (each.end_ns for each in process.thread_times.values())
    return max((ns + process.wall_offset_ns for ns in ends_ns), default=0)

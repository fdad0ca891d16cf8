"""Lists the ops and collectives that had begun and not ended when a profile was taken."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opprof.analysis.hangs.collectives import collective_in_stack
from opprof.analysis.hangs.parties import Stalled, short_site
from opprof.analysis.hangs.search import newest_epochs
from opprof.analysis.stacks.files import calling_frame
from opprof.model.process import Process
from opprof.model.stalls import BegunCall, Stall


@dataclass(frozen=True, slots=True)
class OpenCall:
    pid: int
    host: str
    rank: int | None
    thread: int | None  # the OS id of the thread that made the call
    name: str
    age_ns: int
    site: str | None  # such as "train.py:52"
    number: int | None  # of a collective, in its rank's sequence
    is_lower_bound: bool  # whether it began before opprof attached, so that it is older than that


def open_calls(processes: Sequence[Process]) -> list[OpenCall]:
    """Returns the open calls, the oldest first."""
    # Processes are read at slightly different times, so ages would not give a steady order.
    calls = [
        (_read_at_ns(process) + process.wall_offset_ns - call.age_ns, call)
        for process in newest_epochs(processes)
        for call in _calls_of(process)
    ]
    return [call for _, call in sorted(calls, key=lambda each: each[0])]


def _interrupted_stall(process: Process) -> Stall | None:
    """Returns the stall whose calls a shutdown broke off, which say more than what was left."""
    stall = process.stall
    if stall is None or stall.outcome != "moved" or process.open_calls or process.exit_code == 0:
        return None
    return stall


def _read_at_ns(process: Process) -> int:
    return stall.seen_ns if (stall := _interrupted_stall(process)) else process.end_ns


def _calls_of(process: Process) -> Iterator[OpenCall]:
    stall, calls, end_ns = process.stall, process.open_calls, _read_at_ns(process)
    if interrupted := _interrupted_stall(process):
        calls = tuple(each for each in interrupted.calls if each.kind != "launched")
    for call in calls:
        yield _described(process, call, end_ns, is_lower_bound=False)
    if stall is not None and stall.outcome != "moved" and stall.began_unseen and not calls:
        for thread in stall.threads:
            if unseen := collective_in_stack(Stalled(process, stall), thread):
                yield _described(process, unseen, end_ns, is_lower_bound=True)


def _described(process: Process, call: BegunCall, end_ns: int, *, is_lower_bound: bool) -> OpenCall:
    site = call.site
    if (site is None and process.stall and call.kind != "collective") or is_lower_bound:
        thread = process.stall.thread(call.tid) if process.stall else None
        frame = calling_frame(thread.frames) if thread else None
        site = frame.site if frame else None
    age_ns = max(end_ns - call.start_ns, 0)
    where = process.pid, process.host, process.rank, call.tid
    return OpenCall(*where, call.name, age_ns, short_site(site), call.number, is_lower_bound)

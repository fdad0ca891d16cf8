"""Lists the ops and collectives that had begun and not ended when a profile was taken."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opprof.analysis.hangs.collectives import collective_in_stack
from opprof.analysis.hangs.parties import Stalled, short_site
from opprof.analysis.hangs.search import newest_epochs
from opprof.analysis.stacks.files import calling_frame
from opprof.model.process import Process
from opprof.model.stalls import BegunCall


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
    calls = (call for process in newest_epochs(processes) for call in _calls_of(process))
    return sorted(calls, key=lambda each: -each.age_ns)


def _calls_of(process: Process) -> Iterator[OpenCall]:
    stall = process.stall
    if stall is not None and stall.outcome == "moved":
        # What its shutdown broke off is of more use than the nothing that was left.
        calls, end_ns = [each for each in stall.calls if each.kind != "launched"], stall.seen_ns
        if process.open_calls or process.exit_code == 0:
            calls, end_ns = list(process.open_calls), process.end_ns
    else:
        calls, end_ns = list(process.open_calls), process.end_ns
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

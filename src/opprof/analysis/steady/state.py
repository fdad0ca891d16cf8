"""Cuts processes down to their steady state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from opprof.analysis.ranks import ranks_of
from opprof.analysis.steady.bounds import awaits_first_request, last_op_ns
from opprof.analysis.steady.events import steady_by_events
from opprof.analysis.verdict.driver import find_driver
from opprof.model.process import Checkpoints, Process


def steady_parts(processes: Sequence[Process], *, with_tail: bool = False) -> tuple[Process, ...]:
    """Returns each process's steady state, or the process itself if none can be told apart."""
    driver = find_driver(processes)
    # Going by events is slow, so it is kept for the processes that conclusions are about.
    judged = {each.id for each in (*ranks_of(processes), *([driver.process] if driver else []))}
    return tuple(
        _steady_part(each, may_use_events=each.id in judged, with_tail=with_tail)
        for each in processes
    )


def _steady_part(process: Process, *, may_use_events: bool, with_tail: bool) -> Process:
    start, end, _, is_steady = process.checkpoints
    if is_steady or awaits_first_request(process):
        return process
    if end and (with_tail or _is_mostly_idle_after(end, start, process)):
        end = None
    part = _between_checkpoints(process, start, end) if start or end else process
    # Events do not tell when a server was idle.
    if start is None and may_use_events and not process.main_thread.is_serving:
        part = steady_by_events(part, with_tail=with_tail) or part
    return process if part is process else replace(part, checkpoints=Checkpoints(is_steady=True))


def _is_mostly_idle_after(end: Process, start: Process | None, process: Process) -> bool:
    """Returns whether a server has since waited for longer than its burst of requests took."""
    main = process.main_thread
    idle_ns = main.idle_ns + main.idle_after_ns - end.main_thread.idle_ns
    return idle_ns > end.end_ns - (start.end_ns if start else process.start_ns)


def _between_checkpoints(process: Process, start: Process | None, end: Process | None) -> Process:
    part = process if end is None else process.until(end)
    part = part if start is None else part.since(start)
    # A program's exit takes a while, but GPU work can go on after the last op.
    if not part.gpu:
        part = replace(part, end_ns=max(min(last_op_ns(part), part.end_ns), part.start_ns))
    idle_ns = start.main_thread.idle_ns if start else 0
    left_out_ns = max(part.start_ns - process.start_ns - idle_ns, 0)
    return replace(part, startup_ns=process.startup_ns + left_out_ns)

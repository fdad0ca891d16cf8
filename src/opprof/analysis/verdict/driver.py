"""Chooses the thread that drives the program, which is the one that the verdict judges."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from opprof.analysis.ranks import LOADER_RANGE
from opprof.analysis.verdict.executors import is_executor
from opprof.model.process import Process
from opprof.model.steps import STEP_KINDS

# A thread with this share of the op time of all but the main thread is not one of a pool.
_SOLE_SHARE = 0.9


class Driver(NamedTuple):
    process: Process
    thread: int  # an index into Process.threads
    # The main thread drives but runs no ops. `thread` is then the busiest of those that do.
    is_stand_in: bool = False


def find_driver(processes: Iterable[Process]) -> Driver | None:
    if not (candidates := [each for each in processes if _in_ops_by_thread(each)]):
        return None
    return _driver_in(max(candidates, key=_claim))


def _claim(process: Process) -> tuple[bool, int, bool, int]:
    """Sorts a loader's workers last: they read no loader, and have no steps but calls of layers."""
    kind = STEP_KINDS.index(process.steps.kind) if process.steps else -1
    has_loader = bool(process.loaders) or any(
        key.name.startswith(LOADER_RANGE) for key in process.ranges
    )
    leads = has_loader or kind > STEP_KINDS.index("model")
    # The parent that loaded a server's model may have spent longer in ops than its workers.
    serves = process.main_thread.is_serving and process.main_thread.idle_ns > 0
    return leads, kind if leads else 0, serves, _in_ops_by_thread(process).total()


def _driver_in(process: Process) -> Driver:
    in_ops = _in_ops_by_thread(process)
    [(busiest, _)] = in_ops.most_common(1)
    main = main_thread(process)
    others_ns = sum(ns for thread, ns in in_ops.items() if thread != main)

    def works_alone(thread: int) -> bool:
        is_sole = in_ops[thread] >= _SOLE_SHARE * others_ns
        return is_sole and not process.main_thread.is_serving and not is_executor(process, thread)

    stepping = process.steps.thread if process.steps else None
    if stepping is not None and stepping in in_ops:
        has_loader = any(each.thread == stepping for each in process.loaders)
        if stepping == main or has_loader or works_alone(stepping):
            return Driver(process, stepping)
    if main is not None and main in in_ops and _span(process, main) * 2 >= _span(process, busiest):
        return Driver(process, main)
    is_main_known = process.main_thread.watched_ns * 2 >= _span(process, busiest) > 0
    return Driver(process, busiest, is_stand_in=is_main_known and not works_alone(busiest))


def main_thread(process: Process) -> int | None:
    """Returns the main thread's index, if it is among the threads that ran ops or ranges."""
    return process.threads.index(process.pid) if process.pid in process.threads else None


def _span(process: Process, thread: int) -> int:
    time = process.thread_times.get(thread, process)
    return time.end_ns - time.start_ns


def _in_ops_by_thread(process: Process) -> Counter[int]:
    sums: Counter[int] = Counter()
    for key, totals in process.ops.items():
        if key.thread in process.thread_times or not process.thread_times:
            sums[key.thread] += totals.self_ns
    return +sums

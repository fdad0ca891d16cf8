"""Shares a run's wall time out among its ops, although they may run on many threads at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.diff.run import Span, TimedRun, active_span, covered_ns
from opprof.model.keys import OpName
from opprof.model.process import Process

_MIN_SIMILARITY = 0.5
_MIN_RELATIVE_LOAD = 0.25
_MAX_OVERLAP = 0.1


class WallShares(NamedTuple):
    wall_ns: Mapping[OpName, float]  # each op's part of the wall time
    counted: Mapping[OpName, float]  # the share of each op's Self that is on the threads that count
    parallelism: float  # how many threads share the work, on average


@dataclass(eq=False)
class _Thread:
    process: Process
    index: int
    ops_ns: Counter[OpName] = field(default_factory=Counter)

    @property
    def span(self) -> Span:
        if (time := self.process.thread_times.get(self.index)) is None:
            return active_span(self.process)
        offset_ns = self.process.wall_offset_ns
        return time.start_ns + offset_ns, time.end_ns + offset_ns

    @property
    def length_ns(self) -> int:
        start_ns, end_ns = self.span
        return max(end_ns - start_ns, self.ops_ns.total(), 1)

    def edges_ns(self, origin_ns: int) -> NDArray[np.float64]:
        """Returns the start and the end of each outermost op in turn, counted from the origin."""
        timeline = self.process.timeline
        is_op = np.array([label.kind == "op" for label in timeline.labels], np.bool_)
        events = timeline.events.compress(timeline.events["thread"] == self.index)
        events = events.compress(is_op[events["label"]] & (events["depth"] == 0))
        starts_ns = events["start_ns"] + (self.process.wall_offset_ns - origin_ns)
        return np.sort(np.append(starts_ns, starts_ns + events["duration_ns"])).astype(np.float64)


def wall_shares(run: TimedRun) -> WallShares:
    """Counts the ops that the program waits for.

    Those are the ops of the driving thread, averaged with the threads that do the same work beside
    it, as ranks do, and the ops of threads that take turns with it, as autograd's do. Ops that run
    in the background, as in a loader's workers, get no share.
    """
    threads = _threads(run.steady.processes)
    if not threads:
        return WallShares({}, {}, 1)
    driver = _driver(run, threads)
    peers = [thread for thread in threads if _does_the_same(thread, driver)]
    helpers = _taking_turns([thread for thread in threads if thread not in peers], driver)
    longest_ns = max(covered_ns(each.span for each in peers), *(each.length_ns for each in peers))
    parallelism = sum(thread.length_ns for thread in peers) / longest_ns
    of_peers, of_helpers, of_all = _summed(peers), _summed(helpers), _summed(threads)
    free_ns = max(run.wall_ns - of_peers.total() / parallelism, 0)
    fitting = min(free_ns / (of_helpers.total() or 1), 1)
    counted = of_peers + of_helpers
    return WallShares(
        {op: of_peers[op] / parallelism + of_helpers[op] * fitting for op in counted},
        {op: ns / of_all[op] for op, ns in counted.items()},
        parallelism,
    )


def _threads(processes: Iterable[Process]) -> list[_Thread]:
    threads: dict[tuple[str, int, int], _Thread] = {}
    for process in processes:
        for key, totals in process.ops.items():
            if totals.self_ns > 0:
                place = process.id, process.epoch, key.thread
                thread = threads.setdefault(place, _Thread(process, key.thread))
                thread.ops_ns[key.op] += totals.self_ns
    return list(threads.values())


def _driver(run: TimedRun, threads: list[_Thread]) -> _Thread:
    process, index = run.driver or (None, None)
    judged = [each for each in threads if each.process is process and each.index == index]
    return max(judged or threads, key=lambda thread: thread.ops_ns.total())


def _does_the_same(thread: _Thread, driver: _Thread) -> bool:
    own_ns, drivers_ns = thread.ops_ns.total(), driver.ops_ns.total()
    similarity = sum(
        min(ns / own_ns, driver.ops_ns[op] / drivers_ns) for op, ns in thread.ops_ns.items()
    )
    relative_load = (own_ns / thread.length_ns) / (drivers_ns / driver.length_ns)
    is_as_busy = _MIN_RELATIVE_LOAD <= relative_load <= 1 / _MIN_RELATIVE_LOAD
    return similarity >= _MIN_SIMILARITY and is_as_busy


def _taking_turns(threads: list[_Thread], driver: _Thread) -> list[_Thread]:
    """Returns the threads whose ops hardly ever run while the driver's do."""
    origin_ns = driver.span[0]
    edges_ns = driver.edges_ns(origin_ns) if threads else np.zeros(0)
    if not len(edges_ns):
        return threads
    is_in_op = np.arange(len(edges_ns)) % 2
    busy_ns = np.cumsum(np.diff(edges_ns, prepend=edges_ns[0]) * is_in_op)

    def takes_turns(thread: _Thread) -> bool:
        own_ns = thread.edges_ns(origin_ns)
        overlap_ns = np.diff(np.interp(own_ns, edges_ns, busy_ns))[::2].sum()
        return bool(overlap_ns <= _MAX_OVERLAP * min(busy_ns[-1], np.diff(own_ns)[::2].sum()))

    return list(filter(takes_turns, threads))


def _summed(threads: Iterable[_Thread]) -> Counter[OpName]:
    return sum((thread.ops_ns for thread in threads), Counter())

"""Estimates how far the ratio of two runs' times could be off by chance.

All results are logarithms of ratios. docs/reference/diff.md explains the method.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.diff.run import TimedRun, active_span
from opprof.analysis.diff.student import Error, bound
from opprof.instrument.frameworks import MARKS
from opprof.model.process import Process

# Two runs of a program differ in memory layout, clock speed and neighbours, which no part of
# either run shows. That matters less for time asleep. `scripts/bench diff` checks these figures.
BETWEEN_IDLE_RUNS = math.log(1.03)
_BETWEEN_BUSY_RUNS = math.log(1.10)

_CONFIDENCE = 0.95
_BLOCKS = 8
_ALWAYS_BELIEVED = math.log(1.15)
_MOST_BELIEVED = math.log(1.4)


class _Progress(NamedTuple):
    """Running sums at some moments of the steady state."""

    work: NDArray[np.float64]  # each call counts as the average time of its op
    wall_ns: NDArray[np.float64]
    in_ops_ns: NDArray[np.float64]


def between_runs(*runs: TimedRun) -> float:
    """Returns the allowance for what varies from run to run but not within a run."""
    busy = max(map(_busy_share, runs))
    return BETWEEN_IDLE_RUNS + busy * (_BETWEEN_BUSY_RUNS - BETWEEN_IDLE_RUNS)


def within_runs(before: TimedRun, after: TimedRun, *, in_ops_only: bool) -> float:
    """Cuts both runs into blocks of equal work, and returns a bound from the blocks' ratios.

    Comparing block with block cancels what the program does alike in both runs, such as steps that
    grow longer. The result is 0 for runs that are too short to be cut.
    """
    before_ns, after_ns = (_blocks_ns(run, in_ops_only) for run in (before, after))
    if before_ns is None or after_ns is None:
        return 0
    # Blocks also differ in ratio if only a part of the program has changed. So a large figure is
    # believed only as far as both runs are that uneven by themselves.
    uneven = math.sqrt(2 * math.prod(_bound_of_mean(np.log(ns)) for ns in (before_ns, after_ns)))
    believed = min(max(uneven, _ALWAYS_BELIEVED), _MOST_BELIEVED)
    return min(_bound_of_mean(np.log(after_ns / before_ns)), believed)


def from_other_programs(before: TimedRun, after: TimedRun) -> float:
    """Returns by how much other programs slowed the second run more, by taking its CPU.

    The result is 0 if the program may have brought that on itself, with more threads or processes.
    """
    old, new = before.waiting_for_cpu, after.waiting_for_cpu
    demand = _demand(before)
    if old is None or new is None or demand is None or demand != _demand(after):
        return 0
    return math.log(max(1 - old, 0.01) / max(1 - new, 0.01))


def _demand(run: TimedRun) -> object:
    """Returns what decides how many CPUs the program wants and has, or None if that is unknown."""
    environment = run.driving_process.environment
    busiest = max(run.steady_rows.values(), key=lambda row: row.self_ns, default=None)
    if busiest is None or busiest.framework not in (MARKS, *environment.thread_counts):
        return None
    threads = sorted(len(process.thread_times) for process in run.steady.processes)
    count = environment.thread_counts.get(busiest.framework)
    return threads, count, environment.usable_cpus, environment.variables


def _bound_of_mean(blocks: NDArray[np.float64]) -> float:
    """Uses Yuen's error, which the block at each extreme does not affect."""
    ordered, kept = np.sort(blocks), _BLOCKS - 2
    squares = _BLOCKS * float(ordered.clip(ordered[1], ordered[-2]).var())
    return bound([Error(math.sqrt(squares / (kept * (kept - 1))), kept - 1)], _CONFIDENCE)


def _busy_share(run: TimedRun) -> float:
    """Returns the largest share of its time that a thread was awake, or 1 if that is not known."""
    shares = [
        (time.on_cpu_ns + (time.runnable_ns or 0)) / time.watched_ns
        for process in run.steady.processes
        for time in process.thread_times.values()
        if time.watched_ns > 0
    ]
    # A thread that sleeps may be waiting for a GPU, whose speed varies too.
    has_gpu = any(process.gpu for process in run.steady.processes)
    return 1 if has_gpu else min(max(shares, default=1), 1)


def _blocks_ns(run: TimedRun, in_ops_only: bool) -> NDArray[np.float64] | None:
    part = run.driving_process
    start_ns, end_ns = (ns - part.wall_offset_ns for ns in active_span(part))
    has_all_events = len(part.timeline.events) and not part.timeline.missing
    if has_all_events:
        progress = _from_events(part)
    else:
        progress = _from_slices(run.whole_of(part), start_ns, end_ns)
    has_advanced = np.diff(progress.work, prepend=-1) > 0
    if has_advanced.sum() <= _BLOCKS:
        return None
    work = progress.work[has_advanced]
    times_ns = (progress.in_ops_ns if in_ops_only else progress.wall_ns)[has_advanced]
    edges_ns = np.interp(np.linspace(work[0], work[-1], _BLOCKS + 1), work, times_ns)
    return np.maximum(np.diff(edges_ns), 1)


def _from_events(process: Process) -> _Progress:
    timeline = process.timeline
    is_op = np.array([label.kind == "op" for label in timeline.labels], np.bool_)
    events = timeline.events
    events = events.compress(is_op[events["label"]] & (events["depth"] == 0))
    ends_ns = events["start_ns"] + events["duration_ns"] - process.start_ns
    order = ends_ns.argsort()
    labels, durations_ns = events["label"][order], events["duration_ns"][order].astype(np.float64)
    aves_ns = np.bincount(labels, durations_ns) / np.maximum(np.bincount(labels), 1)
    wall_ns = ends_ns[order].astype(np.float64)
    return _Progress(aves_ns[labels].cumsum(), wall_ns, durations_ns.cumsum())


def _from_slices(process: Process, start_ns: int, end_ns: int) -> _Progress:
    ends_ns = np.array(process.slices.ends_ns, np.int64)
    is_steady = (ends_ns > start_ns) & (ends_ns <= end_ns)
    work, in_ops_ns = np.zeros((2, int(is_steady.sum())))
    for sums in process.slices.ops.values():
        calls, _, self_ns = np.array(sums, np.float64)[:, is_steady]
        work += calls * self_ns.sum() / max(calls.sum(), 1)
        in_ops_ns += self_ns
    wall_ns = (ends_ns[is_steady] - start_ns).astype(np.float64)
    return _Progress(work.cumsum(), wall_ns, in_ops_ns.cumsum())

"""Divides the judged thread's wall time among causes. The verdict quotes and prints these shares.

The time starts out as the phases of the thread's ops, "python" and "asleep". Each function in
_EXPLANATIONS then moves some of it to a more exact cause. To add a cause, add it to Cause, write
such a function, and give it a name in formats/text/causes.py.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, get_args

import numpy as np

from opprof.analysis.compiles import JAX_WAIT
from opprof.analysis.ranks import LOADER_RANGE, waiting_spans
from opprof.analysis.spans.index import Track
from opprof.analysis.verdict.between_ops import time_of
from opprof.analysis.verdict.executors import RUN_RANGES, is_executor
from opprof.analysis.verdict.op_time import OpTime, op_time, rows_of
from opprof.analysis.verdict.wall_time import WallTime, scheduling_of
from opprof.analysis.verdict.xla_pool import xla_threads
from opprof.model.keys import OpKey
from opprof.model.loaders import input_wait_ns
from opprof.model.process import Process
from opprof.model.thread_time import PAUSE_KINDS, ThreadTime

Cause = Literal[
    "compute",
    "infershape",
    "alloc",
    "dispatch",
    "launches",
    "tiny_ops",
    "executor",
    "python",
    "gc",
    "gil",
    "import",
    "compile",
    "input",
    "requests",
    "ranks",
    "device",
    "asleep",
    "unclassified",
]
CAUSES: tuple[Cause, ...] = get_args(Cause)
FRAMEWORK_CAUSES: tuple[Cause, ...] = (
    *("infershape", "alloc", "dispatch"),
    *("launches", "tiny_ops", "executor"),
)


class Split:
    """Shares of the wall time, which always add up to 1."""

    def __init__(self, wall: WallTime) -> None:
        self.wall = wall
        self.shares: dict[Cause, float] = defaultdict(float)
        self.in_other_threads = 0.0  # the share in which it slept while other threads worked
        # The share in which it, or the threads that worked for it, had no core.
        self.waiting_for_cpu = (wall.scheduling.waiting_for_cpu or 0) if wall.scheduling else 0

    def move(self, share: float, to: Cause, sources: Iterable[Cause]) -> None:
        """Takes as much of the share as they have from the sources, in their order."""
        for source in sources:
            taken = min(max(share, 0), self.shares[source])
            self.shares[source] -= taken
            self.shares[to] += taken
            share -= taken

    def of(self, *causes: Cause) -> float:
        return sum(self.shares[cause] for cause in causes)

    def as_mapping(self) -> Mapping[Cause, float]:
        return {cause: self.shares[cause] for cause in CAUSES if self.shares[cause] > 1e-9}


def split_of(wall: WallTime) -> Split:
    split = Split(wall)
    rows = rows_of(wall.process, wall.own_thread).items()
    in_loader = sum(totals.self_ns for key, totals in rows if _is_in_loader(key))
    own = op_time(wall.process, (row for row in rows if not _is_in_loader(row[0])))
    split.shares.update({cause: ns / wall.wall_ns for cause, ns in _in_ops(own).items()})
    split.shares["input"] = in_loader / wall.wall_ns
    split.shares["python"] = wall.share("between_ops")
    for explain in _EXPLANATIONS:
        explain(split)
    return split


def _pauses(split: Split) -> None:
    """Pauses are in no op's Self, so even those within an op are in the time between ops."""
    time = _own_time(split.wall)
    for kind in PAUSE_KINDS:
        split.move((time.paused_ns(kind) or 0) / split.wall.wall_ns, kind, ["python"])


def _sleep(split: Split) -> None:
    """Sleep is most likely between ops. In a kernel it is a wait for other threads: compute."""
    scheduling = split.wall.scheduling
    asleep = (scheduling.asleep or 0) if scheduling else 0
    asleep -= _asleep_in_pauses_ns(_own_time(split.wall)) / split.wall.wall_ns
    asleep -= split.of("compile")  # it may sleep all through that, while g++ or a pool works
    split.move(asleep - split.of("device"), "asleep", ("python", "unclassified"))


def _input(split: Split) -> None:
    process, thread = split.wall.process, split.wall.own_thread
    # A snapshot of opprof 0.1 has only the loader's range.
    wait_ns = input_wait_ns(process.loaders, thread) or _in_ranges(process, thread, (LOADER_RANGE,))
    outside_ops = wait_ns / split.wall.wall_ns - split.of("input")
    split.move(outside_ops, "input", ("asleep", "python", *PAUSE_KINDS, "unclassified", "compute"))


def _other_ranks(split: Split) -> None:
    waits_ns = sum(totals.whole.total_ns for _, totals in waiting_spans(split.wall.process))
    split.move(waits_ns / split.wall.wall_ns, "ranks", ("asleep",))


def _own_executor(split: Split) -> None:
    process, thread = split.wall.process, split.wall.own_thread
    rows = rows_of(process, thread).items()
    for framework, names in RUN_RANGES.items():
        runs = [
            (key.name, totals.whole.total_ns)
            for key, totals in process.ranges.items()
            if key.thread == thread and key.name in names
        ]
        in_ops_ns = sum(totals.self_ns for key, totals in rows if key.op.framework == framework)
        if runs and in_ops_ns:
            # These ranges nest, so the longest stands for all.
            outside_ops_ns = max(ns for _, ns in runs) - in_ops_ns
            split.move(outside_ops_ns / split.wall.wall_ns, "executor", ("python",))


def _xla_pool(split: Split) -> None:
    """Counts a wait for JAX's results on the CPU as XLA's ops, as far as those can fill it."""
    wall, process = split.wall, split.wall.process
    if not (pool := xla_threads(wall)):
        return
    rows = rows_of(process, wall.own_thread).items()
    waited_ns = sum(totals.self_ns for key, totals in rows if key.op == JAX_WAIT)
    in_pool = (row for row in process.ops.items() if row[0].thread in pool)
    in_ops_ns = op_time(process, in_pool).parts["compute"]
    waited = min(waited_ns / wall.wall_ns, split.of("device"))
    compute = min(waited, in_ops_ns / wall.wall_ns)
    split.move(compute, "compute", ("device",))
    split.move(waited - compute, "executor", ("device",))
    split.in_other_threads += waited


def _other_threads(split: Split) -> None:
    """Counts the sleep during other threads' work as that work, in its proportions."""
    wall, process = split.wall, split.wall.process
    work_ns: dict[Cause, float] = defaultdict(float)
    without_cpu_ns = 0.0
    threads = {key.thread for key in process.ops} - {wall.own_thread}
    pool = xla_threads(wall)
    do_others_wait = any(key.op == JAX_WAIT and key.thread in threads for key in process.ops)
    if not (wall.is_stand_in or do_others_wait):
        threads -= pool
    for thread in threads:
        # The pool's work stands for the waits for it, however many threads wait at once.
        rows = rows_of(process, thread).items()
        in_ops = _in_ops(op_time(process, (r for r in rows if not pool or r[0].op != JAX_WAIT)))
        for cause, ns in in_ops.items():
            work_ns[cause] += ns
        if (time := process.thread_times.get(thread)) and time.watched_ns > 0:
            on_cpu, waiting_for_cpu, _ = scheduling_of(time)
            awake_ns = (on_cpu + (waiting_for_cpu or 0)) * (time.end_ns - time.start_ns)
            between: Cause = "executor" if is_executor(process, thread) else "python"
            paused_ns = 0
            if wall.is_stand_in:  # these threads do all the work, so what holds them up counts
                for pause, ns in time.pauses_ns.items():
                    work_ns[pause.kind] += ns
                paused_ns = sum(time.pauses_ns.values()) - _asleep_in_pauses_ns(time)
            work_ns[between] += max(awake_ns - sum(in_ops.values()) - paused_ns, 0)
            without_cpu_ns += (waiting_for_cpu or 0) * (time.end_ns - time.start_ns)
    if not (all_ns := sum(work_ns.values())):
        return
    # A trace does not say when a thread slept. It does so while autograd's threads work.
    source: Cause = "asleep" if wall.scheduling else "python"
    # A thread that only hands out work delays nothing by waiting for a CPU while that work goes on.
    own_wait = (wall.scheduling.waiting_for_cpu or 0) if wall.scheduling and wall.is_stand_in else 0
    # Threads that work at the same time add up to more than the wall time, but fill no idle time.
    asleep = max(split.of(source) - _surely_idle(wall), 0)
    if not (wall.scheduling or process.main_thread.watched_ns):
        asleep = min(asleep, _only_others_in_ops(wall))
    share = min(asleep + min(own_wait, split.of("python")), all_ns / wall.wall_ns)
    split.move(share - asleep, source, ("python",))
    for cause, work in work_ns.items():
        split.move(share * work / all_ns, cause, (source,))
    split.in_other_threads += share
    split.waiting_for_cpu += share * min(without_cpu_ns / all_ns, 1) - max(share - asleep, 0)


def _requests(split: Split) -> None:
    """Divides a server's remaining sleep as the samples of its threads do."""
    wall, main = split.wall, split.wall.process.main_thread
    blocked_ns = main.blocked_ns + wall.idle_after_ns
    if not (main.is_serving and blocked_ns):
        return
    # A thread that lives for one request is too brief to be timed, but the samples see it run.
    at_most = (blocked_ns + main.sampling_error_ns) / wall.wall_ns
    split.move(split.of("asleep") - at_most, "python", ("asleep",))
    idle_ns = main.idle_ns + wall.idle_after_ns
    split.move(split.of("asleep") * idle_ns / blocked_ns, "requests", ("asleep",))


def _only_others_in_ops(wall: WallTime) -> float:
    """Returns the share of time in which only other threads ran ops, or 1 if events do not tell."""
    process, timeline = wall.process, wall.process.timeline
    is_op = np.array([label.kind == "op" for label in timeline.labels], np.bool_)
    ops = timeline.events[is_op[timeline.events["label"]]]
    if not len(ops):
        return 1
    ops = ops[ops["start_ns"].argsort(kind="stable")]
    gaps = Track.of(each[:2] for each in timeline.missing)
    edges_ns = process.start_ns, process.end_ns
    held_ns = process.end_ns - process.start_ns - gaps.covered_between(*edges_ns)
    anywhere_ns, own_ns = (
        Track(each["start_ns"], each["start_ns"] + each["duration_ns"]).covered_between(*edges_ns)
        for each in (ops, ops[ops["thread"] == wall.own_thread])
    )
    return (anywhere_ns - own_ns) / min(held_ns, wall.wall_ns) if held_ns > 0 else 1


def _surely_idle(wall: WallTime) -> float:
    main = wall.process.main_thread
    between_requests_ns = max(main.idle_ns - main.sampling_error_ns, 0)
    return (between_requests_ns + wall.idle_after_ns) / wall.wall_ns


def _own_time(wall: WallTime) -> ThreadTime:
    """A main thread that runs no ops has no record of its pauses."""
    return ThreadTime(0, 0) if wall.is_stand_in else time_of(wall)


def _asleep_in_pauses_ns(time: ThreadTime) -> int:
    pauses_ns = time.pauses_ns.items()
    return sum(ns for cause, ns in pauses_ns if cause.kind == "gil" or cause.other_thread)


def _in_ops(time: OpTime) -> dict[Cause, float]:
    parts, not_compute = time.parts, time.not_compute
    return {
        "compute": parts["compute"] - not_compute.total(),
        "infershape": parts["infershape"],
        "alloc": parts["alloc"],
        "dispatch": parts["dispatch"],
        "launches": not_compute["launches"],
        "tiny_ops": not_compute["tiny_ops"],
        "executor": not_compute["executor"],
        "device": parts["wait"],
        "unclassified": parts["unclassified"],
    }


def _is_in_loader(key: OpKey) -> bool:
    return key.range is not None and key.range.startswith(LOADER_RANGE)


def _in_ranges(process: Process, thread: int | None, prefixes: tuple[str, ...]) -> int:
    return sum(
        totals.whole.total_ns
        for key, totals in process.ranges.items()
        if key.thread == thread and key.name.startswith(prefixes)
    )


# An earlier one has the first claim on the time.
_EXPLANATIONS: tuple[Callable[[Split], None], ...] = (
    _pauses,
    _sleep,
    _input,
    _other_ranks,
    _own_executor,
    _xla_pool,
    _other_threads,
    _requests,
)

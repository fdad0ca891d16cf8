"""Which processes are the ranks of a job, and whether one of them holds the others up."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from opprof.model.process import Process
from opprof.model.totals import Totals, combined_by_key

# A difference counts if it is this large against the run, against the other ranks' figure, and
# against the spread of the single calls. The last keeps one stall from accusing a rank.
_MIN_SHARE_OF_RUN = 0.1
_MIN_FACTOR = 1.33
_STANDARD_ERRORS = 4
_MIN_COLLECTIVES = 10
_MIN_CALLS = 100

_WAITING_SPANS = ("gloo:", "mpi:", "ucc:")
LAUNCHING_SPANS = ("nccl:", "xccl:")  # the wait is inside their kernels
_COLLECTIVE_SPANS = _WAITING_SPANS + LAUNCHING_SPANS
# Calls that only hand a collective to its backend are neither waiting nor the rank's own work.
_COLLECTIVE_CALLS = ("c10d::", "_c10d_functional::", "record_param_comms")
LOADER_RANGE = "enumerate(DataLoader)"

Sign = Literal["waits least", "slower ops", "fewer calls"]


class Comparison(NamedTuple):
    own: float
    others: float  # their median


class SlowestPart(NamedTuple):
    """The op or range in which a rank spends the most time beyond what the others do."""

    name: str
    ave_ns: Comparison


@dataclass(frozen=True, slots=True)
class Lag:
    process: Process
    rank_count: int
    sign: Sign
    figures: Comparison  # ns in collectives, ns in the same ops, or calls a second
    on_gpu: bool  # whether the times are the GPU's
    excess: SlowestPart | None


def is_collective_kernel(name: str) -> bool:
    return name.removeprefix("void ").startswith(("nccl", "rccl", "mscclKernel"))


def collective_ns(process: Process) -> int | None:
    """Returns the process's time in collectives, or None if none was seen."""
    collectives = _collectives(process)
    return _total_ns(collectives) if collectives else None


def waits_unseen(process: Process) -> bool:
    """Returns whether the process waits for other ranks on a GPU that was not recorded.

    The wait then inflates whichever op next needs the GPU, so the fastest rank would look slowest.
    """
    return not process.gpu and any(name.startswith(LAUNCHING_SPANS) for name in _names(process))


def ranks_of(processes: Iterable[Process]) -> list[Process]:
    """Returns one process for each rank. Others with its number are children that inherited it."""
    by_rank: dict[int, list[Process]] = {}
    for process in processes:
        if process.rank is not None:
            by_rank.setdefault(process.rank, []).append(process)
    return [
        candidates[0] if len(candidates) == 1 else min(candidates, key=_rank_first)
        for _, candidates in sorted(by_rank.items())
    ]


def find_lag(ranks: Sequence[Process]) -> Lag | None:
    figures = [_Rank(process) for process in ranks if process.ops]
    if len(figures) < 2 or any(map(waits_unseen, ranks)):
        return None
    if any(rank.collectives for rank in figures):
        # Collectives keep ranks in step. If they wait alike, none is holding up another.
        return _waits_least([rank for rank in figures if rank.collectives])
    shared = set.intersection(*(set(rank.work) for rank in figures))
    return _makes_fewer_calls(figures, shared) or _has_slower_ops(figures, shared)


class _Rank:
    def __init__(self, process: Process) -> None:
        self.process = process
        self.duration_ns = process.end_ns - process.start_ns
        self.collectives = _collectives(process)

    @cached_property
    def work(self) -> Mapping[str, Totals]:
        """Totals by op. With a GPU they are GPU time, as CPU time includes waiting for it."""
        if gpu := self.process.gpu:
            return _by_name(
                (op.name, totals)
                for key, totals in gpu.totals.items()
                if (op := key.origin.op_name) and not is_collective_kernel(key.work.name)
            )
        return _by_name((key.op.name, totals) for key, totals in self.process.ops.items())

    @cached_property
    def ranges(self) -> Mapping[str, Totals]:
        return _by_name((key.name, totals) for key, totals in self.process.ranges.items())

    def calls(self, names: Iterable[str]) -> int:
        return sum(self.work[name].whole.calls for name in names)


def _waits_least(ranks: Sequence[_Rank]) -> Lag | None:
    counts = [sum(each.whole.calls for each in rank.collectives) for rank in ranks]
    if len(ranks) < 2 or min(counts) < _MIN_COLLECTIVES:
        return None
    # Waits are compared per call, as a rank that was seen for a shorter time has waited less.
    by_wait = sorted(
        zip(ranks, counts, strict=True), key=lambda e: _total_ns(e[0].collectives) / e[1]
    )
    (least, count), (typical, typical_count) = by_wait[0], by_wait[max(len(ranks) // 2, 1)]
    own_ns, typical_ns = _total_ns(least.collectives), _total_ns(typical.collectives)
    spread = [*least.collectives, *typical.collectives]
    if not _stands_out(typical_ns * count / typical_count, own_ns, least.duration_ns, spread):
        return None
    return _lag(least, ranks, "waits least", Comparison(own_ns, typical_ns))


def _makes_fewer_calls(ranks: Sequence[_Rank], shared: set[str]) -> Lag | None:
    rates = {rank: rank.calls(shared) * 1e9 / max(rank.duration_ns, 1) for rank in ranks}
    slowest = min(ranks, key=rates.__getitem__)
    others = [rank for rank in ranks if rank is not slowest]
    typical = statistics.median(rates[rank] for rank in others)
    enough = min(rank.calls(shared) for rank in others) >= _MIN_CALLS
    if not enough or typical < rates[slowest] * _MIN_FACTOR:
        return None
    return _lag(slowest, ranks, "fewer calls", Comparison(rates[slowest], typical))


def _has_slower_ops(ranks: Sequence[_Rank], shared: set[str]) -> Lag | None:
    def time_ns(rank: _Rank) -> int:
        rows = (rank.work[name] for name in shared)
        return sum(row.whole.total_ns if rank.process.gpu else row.self_ns for row in rows)

    if min(rank.calls(shared) for rank in ranks) < _MIN_CALLS:
        return None
    by_time = sorted(ranks, key=lambda rank: -time_ns(rank) / rank.calls(shared))
    slowest, typical = by_time[0], by_time[max(len(ranks) // 2, 1)]
    expected_ns = time_ns(typical) * slowest.calls(shared) / typical.calls(shared)
    spread = [rank.work[name] for rank in (slowest, typical) for name in shared]
    if not _stands_out(time_ns(slowest), expected_ns, slowest.duration_ns, spread):
        return None
    return _lag(slowest, ranks, "slower ops", Comparison(time_ns(slowest), time_ns(typical)))


def _lag(rank: _Rank, ranks: Sequence[_Rank], sign: Sign, figures: Comparison) -> Lag:
    others = [other for other in ranks if other is not rank]
    excess = _excess(rank.work, [other.work for other in others], rank.duration_ns) or _excess(
        rank.ranges, [other.ranges for other in others], rank.duration_ns
    )
    return Lag(
        rank.process, len(ranks), sign, figures, on_gpu=bool(rank.process.gpu), excess=excess
    )


def _excess(
    own: Mapping[str, Totals], others: Sequence[Mapping[str, Totals]], duration_ns: int
) -> SlowestPart | None:
    found: dict[SlowestPart, float] = {}
    for name, totals in own.items():
        if all(name in other for other in others):
            ave_ns = statistics.median(other[name].whole.ave_ns for other in others)
            expected_ns = ave_ns * totals.whole.calls
            if _stands_out(totals.whole.total_ns, expected_ns, duration_ns, [totals]):
                excess = SlowestPart(name, Comparison(totals.whole.ave_ns, ave_ns))
                found[excess] = totals.whole.total_ns - expected_ns
    return max(found, key=found.__getitem__, default=None)


def _stands_out(more_ns: float, less_ns: float, duration_ns: int, spread: Iterable[Totals]) -> bool:
    difference = more_ns - less_ns
    return (
        difference >= duration_ns * _MIN_SHARE_OF_RUN
        and more_ns >= less_ns * _MIN_FACTOR
        and difference > _STANDARD_ERRORS * math.sqrt(sum(map(_variance_of_total, spread)))
    )


def _variance_of_total(totals: Totals) -> float:
    counts, middles = totals.histogram.counts, totals.histogram.middles_ns
    # A lone call has no spread to show, so one call's worth is always in doubt.
    return float(counts @ (middles - totals.whole.ave_ns) ** 2) + totals.whole.ave_ns**2


def _collectives(process: Process) -> list[Totals]:
    if process.gpu:
        rows = process.gpu.totals.items()
        if kernels := [totals for key, totals in rows if is_collective_kernel(key.work.name)]:
            return kernels
    return [totals for _, totals in waiting_spans(process)]


def waiting_spans(process: Process) -> list[tuple[str, Totals]]:
    """Returns the collectives of back ends that work on the CPU, which have a span for each."""
    spans = [(key.name, totals) for key, totals in process.ranges.items()]
    spans += ((key.op.name, totals) for key, totals in process.ops.items())
    return [(name, totals) for name, totals in spans if name.startswith(_WAITING_SPANS)]


def _rank_first(process: Process) -> tuple[bool, bool, int, int]:
    """Sorts a rank before its workers: it has collectives and a loader, and began first."""
    names = _names(process)
    has_collectives = any(name.startswith(_COLLECTIVE_SPANS + _COLLECTIVE_CALLS) for name in names)
    has_loader = any(name.startswith(LOADER_RANGE) for name in names)
    return (
        not has_collectives,
        not has_loader,
        process.start_ns + process.wall_offset_ns,
        process.pid,
    )


def _names(process: Process) -> list[str]:
    return [*(key.name for key in process.ranges), *(key.op.name for key in process.ops)]


def _by_name(rows: Iterable[tuple[str, Totals]]) -> dict[str, Totals]:
    """Sums the rows by name, without the collectives."""
    collectives = _COLLECTIVE_SPANS + _COLLECTIVE_CALLS
    return combined_by_key(row for row in rows if not row[0].startswith(collectives))


def _total_ns(rows: Iterable[Totals]) -> int:
    return sum(totals.whole.total_ns for totals in rows)

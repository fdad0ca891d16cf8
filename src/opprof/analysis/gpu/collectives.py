"""Computes the bytes, time and bandwidth of a job's collectives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from opprof.analysis.epochs import summed
from opprof.analysis.ranks import LAUNCHING_SPANS, is_collective_kernel, waiting_spans
from opprof.model.gpu import Collective, Origin
from opprof.model.process import Process
from opprof.model.totals import Timing

UNNAMED = "(unknown)"

# torch spells these names in several ways, such as "_allgather_base". Each is listed before any
# name that is a prefix of it.
_NAMES = (
    *("all_reduce", "all_gather", "all_to_all", "reduce_scatter"),
    *("reduce", "broadcast", "gather", "scatter", "send", "recv", "barrier"),
)
# In these collectives a rank keeps its own share of the data, and transfers the others once.
_SHARDED = ("all_gather", "reduce_scatter", "all_to_all", "gather", "scatter")


@dataclass(frozen=True, slots=True)
class CollectiveStats:
    """One row of the table. Calls, bytes and time are summed over the processes."""

    name: str
    ranks: int | None
    calls: int
    bytes: int | None
    total_ns: int
    bus_bytes_per_second: float | None


class _Part(NamedTuple):
    """One process's share of a row."""

    timing: Timing
    bytes: int | None


def canonical_name(written: str) -> str:
    letters = written.replace("_", "").lower()
    return next((name for name in _NAMES if letters.startswith(name.replace("_", ""))), written)


def bus_bytes_per_second(collective: Collective, size: int, duration_ns: int) -> float | None:
    """Returns the bus bandwidth as nccl-tests defines it: the rate on each rank's link."""
    name, ranks = collective
    if ranks is None or ranks < 2 or not duration_ns:
        return None
    others_share = (ranks - 1) / ranks
    factor = 2 * others_share if name == "all_reduce" else others_share if name in _SHARDED else 1
    return size * factor * 1e9 / duration_ns


def collective_stats(processes: Iterable[Process]) -> list[CollectiveStats]:
    """Returns one row for each name and number of ranks, the longest first."""
    parts: defaultdict[tuple[str, int | None], list[_Part]] = defaultdict(list)
    for process in summed(processes):
        timings: defaultdict[tuple[str, int | None], list[Timing]] = defaultdict(list)
        for key, timing in _timings(process):
            timings[key].append(timing)
        sizes = process.gpu.collective_bytes if process.gpu else {}
        for (name, ranks), each in timings.items():
            size = None if ranks is None else sizes.get(Collective(name, ranks))
            parts[name, ranks].append(_Part(Timing.combined(each), size))
    rows = (_row(name, ranks, each) for (name, ranks), each in parts.items())
    return sorted(rows, key=lambda row: (-row.total_ns, row.name))


def _timings(process: Process) -> Iterator[tuple[tuple[str, int | None], Timing]]:
    for (work, origin, _), totals in process.gpu.totals.items() if process.gpu else ():
        if origin.collective:
            yield origin.collective, totals.whole
        elif is_collective_kernel(work.name):
            yield (_name_from_range(origin), None), totals.whole
    for name, totals in waiting_spans(process):
        yield (canonical_name(name.partition(":")[2]), None), totals.whole


def _name_from_range(origin: Origin) -> str:
    """Names a collective after its range, since NCCL uses one kernel for many kinds."""
    if origin.range is None or not origin.range.startswith(LAUNCHING_SPANS):
        return UNNAMED
    return canonical_name(origin.range.partition(":")[2])


def _row(name: str, ranks: int | None, parts: list[_Part]) -> CollectiveStats:
    timing = Timing.combined([part.timing for part in parts])
    sizes = [(part.bytes, part.timing.total_ns) for part in parts if part.bytes is not None]
    if ranks is None or len(sizes) < len(parts):
        return CollectiveStats(name, ranks, timing.calls, None, timing.total_ns, None)
    # A kernel's time includes waiting for other ranks, so the fastest rank is the most accurate.
    rates = (bus_bytes_per_second(Collective(name, ranks), *each) for each in sizes)
    fastest = max((rate for rate in rates if rate is not None), default=None)
    all_bytes = sum(size for size, _ in sizes)
    return CollectiveStats(name, ranks, timing.calls, all_bytes, timing.total_ns, fastest)

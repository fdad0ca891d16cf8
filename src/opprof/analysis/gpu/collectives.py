"""What a job's processes sent each other, and how fast."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from opprof.analysis.epochs import summed
from opprof.analysis.ranks import LAUNCHING_SPANS, WAITING_SPANS, is_collective_kernel
from opprof.model.gpu import Collective, Origin
from opprof.model.process import Process
from opprof.model.totals import Timing

UNNAMED = "(unknown)"

# torch spells each in several ways, such as "_allgather_base". A name comes before its prefixes.
_NAMES = (
    *("all_reduce", "all_gather", "all_to_all", "reduce_scatter"),
    *("reduce", "broadcast", "gather", "scatter", "send", "recv", "barrier"),
)
# In these a rank keeps its own share of the data, and sends or receives the others' once.
_IN_SHARES = ("all_gather", "reduce_scatter", "all_to_all", "gather", "scatter")


@dataclass(frozen=True, slots=True)
class CollectiveStats:
    """Its calls, bytes and time are sums over the processes."""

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


def usual_name(written: str) -> str:
    letters = written.replace("_", "").lower()
    return next((name for name in _NAMES if letters.startswith(name.replace("_", ""))), written)


def bus_bytes_per_second(collective: Collective, size: int, duration_ns: int) -> float | None:
    """As nccl-tests defines it: the rate on each rank's link, whatever the number of ranks."""
    name, ranks = collective
    if ranks is None or ranks < 2 or not duration_ns:
        return None
    others_share = (ranks - 1) / ranks
    factor = 2 * others_share if name == "all_reduce" else others_share if name in _IN_SHARES else 1
    return size * factor * 1e9 / duration_ns


def collective_stats(processes: Iterable[Process]) -> list[CollectiveStats]:
    """One row for each name and number of ranks, the longest first."""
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
    # Back ends that work on the CPU have a span for the whole collective.
    spans = [(key.name, totals) for key, totals in process.ranges.items()]
    spans += ((key.op.name, totals) for key, totals in process.ops.items())
    for name, totals in spans:
        if name.startswith(WAITING_SPANS):
            yield (usual_name(name.partition(":")[2]), None), totals.whole


def _name_from_range(origin: Origin) -> str:
    """A kernel's own name does not tell, as NCCL runs many collectives in one kernel."""
    if origin.range is None or not origin.range.startswith(LAUNCHING_SPANS):
        return UNNAMED
    return usual_name(origin.range.partition(":")[2])


def _row(name: str, ranks: int | None, parts: list[_Part]) -> CollectiveStats:
    timing = Timing.combined([part.timing for part in parts])
    sizes = [(part.bytes, part.timing.total_ns) for part in parts if part.bytes is not None]
    if ranks is None or len(sizes) < len(parts):
        return CollectiveStats(name, ranks, timing.calls, None, timing.total_ns, None)
    # A kernel's time includes waiting for the other ranks, so the rank that waits least tells most.
    rates = (bus_bytes_per_second(Collective(name, ranks), *each) for each in sizes)
    fastest = max((rate for rate in rates if rate is not None), default=None)
    all_bytes = sum(size for size, _ in sizes)
    return CollectiveStats(name, ranks, timing.calls, all_bytes, timing.total_ns, fastest)

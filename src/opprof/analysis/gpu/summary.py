"""GPU totals summed over streams, threads and processes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opprof.model.gpu import GPU_KINDS, Allocations, GpuKey, Work
from opprof.model.keys import OpName
from opprof.model.process import Process
from opprof.model.totals import Timing, Totals


class GpuSummary(NamedTuple):
    kernels: Timing
    memcpys: Timing
    memsets: Timing
    streams: int  # each process has its own
    unattributed_ns: int  # launched outside any op, or by a call that was not seen

    @property
    def total_ns(self) -> int:
        """The time of all work. Streams overlap, so it can exceed the wall time."""
        return self.kernels.total_ns + self.memcpys.total_ns + self.memsets.total_ns


@dataclass(frozen=True, slots=True)
class KernelStats:
    """A kernel, copy or memset under one op. All its times are on the GPU."""

    op: OpName | None
    work: Work
    totals: Totals
    gpu_ratio: float
    ranges: tuple[str, ...]  # where it was launched, sorted by its time in each

    @property
    def gpu_ns(self) -> int:
        return self.totals.whole.total_ns


def gpu_summary(processes: Sequence[Process]) -> GpuSummary | None:
    if not any(process.gpu for process in processes):
        return None
    rows = list(_rows(processes))
    kernels, memcpys, memsets = (
        Timing.combined(timings) if timings else Timing(0, 0)
        for timings in (
            [totals.whole for key, totals in rows if key.work.kind == kind] for kind in GPU_KINDS
        )
    )
    streams = {(each.id, stream) for each in processes if each.gpu for stream in each.gpu.streams}
    unattributed_ns = sum(totals.whole.total_ns for key, totals in rows if not key.origin.op)
    return GpuSummary(kernels, memcpys, memsets, len(streams), unattributed_ns)


def allocation_stats(
    processes: Iterable[Process],
) -> dict[tuple[OpName | None, str | None], Allocations]:
    """Sums allocations by op and range, the most bytes first."""
    sums: dict[tuple[OpName | None, str | None], Allocations] = {}
    for gpu in filter(None, (process.gpu for process in processes)):
        for origin, allocations in gpu.allocations.items():
            key = origin.op_name, origin.range
            sums[key] = sums.get(key, Allocations()).plus(allocations)
    return dict(sorted(sums.items(), key=lambda item: -item[1].allocated_bytes))


def kernel_stats(processes: Iterable[Process]) -> list[KernelStats]:
    parts: dict[tuple[OpName | None, Work], list[tuple[str | None, Totals]]] = {}
    all_ns = 0
    for key, totals in _rows(processes):
        parts.setdefault((key.origin.op_name, key.work), []).append((key.origin.range, totals))
        all_ns += totals.whole.total_ns
    rows = []
    for (op, work), by_range in parts.items():
        range_ns: Counter[str] = Counter()
        for name, totals in by_range:
            if name is not None:
                range_ns[name] += totals.whole.total_ns
        summed = Totals.combined([totals for _, totals in by_range])
        ranges = tuple(name for name, _ in range_ns.most_common())
        rows.append(KernelStats(op, work, summed, summed.whole.total_ns / (all_ns or 1), ranges))
    return sorted(rows, key=lambda row: (-row.gpu_ns, row.work.name))


def _rows(processes: Iterable[Process]) -> Iterator[tuple[GpuKey, Totals]]:
    for process in processes:
        if process.gpu:
            yield from process.gpu.totals.items()

"""A process that was recorded in several stretches, as torch.profiler's schedule does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from opprof.model.gpu import Collective, Gpu
from opprof.model.process import Process, Slices
from opprof.model.timeline import Timeline
from opprof.model.totals import combined_by_key


def process_count(processes: Iterable[Process]) -> int:
    return len({process.id for process in processes})


def summed(processes: Iterable[Process]) -> list[Process]:
    """One for each process, for tables that look neither at threads nor at single events.

    It goes by the epoch of its newest stretch, and lasts as long as all of them together.
    """
    stretches: dict[str, list[Process]] = {}
    for process in processes:
        stretches.setdefault(process.id, []).append(process)
    return [each[0] if len(each) == 1 else _sum(each) for each in stretches.values()]


def _sum(stretches: Sequence[Process]) -> Process:
    newest = max(stretches, key=lambda each: each.end_ns + each.wall_offset_ns)
    gpus = [each.gpu for each in stretches if each.gpu]
    return replace(
        newest,
        start_ns=newest.end_ns - sum(each.end_ns - each.start_ns for each in stretches),
        ops=combined_by_key(row for each in stretches for row in each.ops.items()),
        ranges=combined_by_key(row for each in stretches for row in each.ranges.items()),
        gpu=_sum_of_gpus(gpus) if gpus else None,
        slices=Slices(),
        timeline=Timeline(),
        counters=(),
    )


def _sum_of_gpus(gpus: Sequence[Gpu]) -> Gpu:
    sizes: Counter[Collective] = Counter()
    for gpu in gpus:
        sizes.update(gpu.collective_bytes)
    totals = combined_by_key(row for gpu in gpus for row in gpu.totals.items())
    return Gpu(totals, collective_bytes=sizes)

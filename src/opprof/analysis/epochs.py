"""Sums the epochs of a process, such as the cycles of torch.profiler's schedule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from opprof.model.gpu import Collective, Gpu
from opprof.model.loaders import summed_waits
from opprof.model.op_counters import summed_counters
from opprof.model.process import Process
from opprof.model.totals import combined_by_key


def process_count(processes: Iterable[Process]) -> int:
    return len({process.id for process in processes})


def summed(processes: Iterable[Process]) -> list[Process]:
    """Returns one Process for each process, with the totals of all its epochs and no events.

    The result has the description of the newest epoch, and lasts as long as all epochs together.
    """
    epochs: dict[str, list[Process]] = {}
    for process in processes:
        epochs.setdefault(process.id, []).append(process)
    return [each[0] if len(each) == 1 else _sum(each) for each in epochs.values()]


def _sum(epochs: Sequence[Process]) -> Process:
    newest = max(epochs, key=lambda each: each.end_ns + each.wall_offset_ns)
    gpus = [each.gpu for each in epochs if each.gpu]
    return replace(
        newest.without_measurements(),
        start_ns=newest.end_ns - sum(each.end_ns - each.start_ns for each in epochs),
        ops=combined_by_key(row for each in epochs for row in each.ops.items()),
        ranges=combined_by_key(row for each in epochs for row in each.ranges.items()),
        loaders=summed_waits(row for each in epochs for row in each.loaders.items()),
        gpu=_sum_of_gpus(gpus) if gpus else None,
        gpu_is_partial=any(each.gpu_is_partial for each in epochs),
        gpu_was_interrupted=any(each.gpu_was_interrupted for each in epochs),
        op_counters=summed_counters(each.op_counters for each in epochs),
    )


def _sum_of_gpus(gpus: Sequence[Gpu]) -> Gpu:
    sizes: Counter[Collective] = Counter()
    for gpu in gpus:
        sizes.update(gpu.collective_bytes)
    totals = combined_by_key(row for gpu in gpus for row in gpu.totals.items())
    return Gpu(totals, collective_bytes=sizes)

"""The sections of a report as sentences and tables, which the text and the HTML both lay out."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from opprof.analysis.gpu.summary import KernelStats
from opprof.analysis.op_table import OpStats, display_names
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.report.collectives import collective_cells
from opprof.formats.report.compiles import fused_kernel_cells
from opprof.formats.report.functions import function_cells
from opprof.formats.report.hangs import open_call_cells
from opprof.formats.report.kernels import kernel_cells
from opprof.formats.report.layers import layer_cells
from opprof.formats.report.memory import memory_parts
from opprof.formats.text.steps import (
    describe_left_out,
    describe_slowness,
    describe_split,
    describe_stages,
    describe_steps,
)
from opprof.formats.text.summaries import describe_owner


class Table(NamedTuple):
    cells: Sequence[Sequence[str]]  # the titles, and then the rows
    text_columns: Collection[int] = (0,)  # the others hold figures


Block = str | Table


def _table(cells: Sequence[Sequence[str]], text_columns: Collection[int] = (0,)) -> list[Block]:
    """Returns nothing for a table without rows."""
    return [Table(cells, text_columns)] if len(cells) > 1 else []


def other_findings(profile: Profile) -> list[str]:
    return [each.text for each in profile.findings if each is not profile.verdict]


def open_calls(profile: Profile, limit: int | None) -> list[Block]:
    cells = open_call_cells(profile.open_calls[:limit])
    return _table(cells, (0, len(cells[0]) - 1)) if cells else []


def functions(profile: Profile, limit: int | None) -> list[Block]:
    return _table(list(function_cells(profile.functions or (), limit)), (0, 4))


def kernels(profile: Profile, rows: Sequence[KernelStats]) -> list[Block]:
    cells = list(kernel_cells(profile, rows))
    return [Table(cells, (0, len(cells[0]) - 1))]


def fused_kernels(profile: Profile, limit: int | None) -> list[Block]:
    return _table(fused_kernel_cells(profile, limit), (0, 1, 2))


def layers(profile: Profile, limit: int | None) -> list[Block]:
    return _table(layer_cells(profile, limit))


def collectives(profile: Profile, limit: int | None) -> list[Block]:
    return _table(collective_cells(profile.collectives[:limit]))


def step_times(profile: Profile, slowest: int) -> list[Block]:
    if (steps := profile.steps) is None or (steady := profile.steady_steps) is None:
        return []
    has_several = len({process for process, _ in steps.typicals}) > 1
    cells = [["Slowest", "Time", "Against a typical step"]]
    cells += (
        [
            f"step {each.step.number:,}"
            + (f" of {describe_owner(each.process)}" if has_several else ""),
            text.duration(each.step.duration_ns),
            describe_slowness(steps, each),
        ]
        for each in steps.slowest[:slowest]
    )
    splits = {"Each step": describe_split(steady.split_ns)}
    if lagging := profile.lagging_steps:
        splits = {
            f"Each step of rank {profile.verdict.rank}": describe_split(lagging.split_ns),
            "The average of all ranks": splits["Each step"],
        }
    return [
        describe_steps(steady),
        *(f"{title}: {split}" for title, split in splits.items() if split),
        *describe_stages(steady, steps),
        *describe_left_out(steady, steps),
        *_table(cells, (0, 2)),
    ]


def memory(profile: Profile, limit: int | None) -> Iterator[Block]:
    for line, cells in memory_parts(profile, limit):
        yield from (line, *_table(cells, (0, 1, 5)))


def allocations(profile: Profile, limit: int | None) -> list[Block]:
    if not (by_op := profile.tensor_memory):
        return []
    names = display_names(filter(None, by_op))
    cells = [["Tensor memory", "Allocations", "Allocated", "Frees", "Freed"]]
    cells += (
        [
            text.printable(names[op]) if op else "(outside ops)",
            *(f"{sums.allocations:,}", text.size(sums.allocated_bytes)),
            *(f"{sums.frees:,}", text.size(sums.freed_bytes)),
        ]
        for op, sums in sorted(by_op.items(), key=lambda item: -item[1].allocated_bytes)[:limit]
    )
    return _table(cells)


def gpu_work(profile: Profile) -> list[str]:
    if (gpu := profile.gpu) is None:
        return []
    counted = (
        (text.plural(gpu.kernels.calls, "kernel"), gpu.kernels),
        (f"{gpu.memcpys.calls:,} {'copy' if gpu.memcpys.calls == 1 else 'copies'}", gpu.memcpys),
        (text.plural(gpu.memsets.calls, "memset"), gpu.memsets),
    )
    parts = [f"{count} {text.duration(each.total_ns)}" for count, each in counted if each.calls]
    line = f"GPU, on {text.plural(gpu.streams, 'stream')}: {', '.join(parts) or 'no work'}"
    if gpu.unattributed_ns:
        line += f"; {text.duration(gpu.unattributed_ns)} of it under no op"
    return [line]


def unlisted_gpu_time(profile: Profile, rows: Sequence[OpStats]) -> list[str]:
    if (gpu := profile.gpu) is None:
        return []
    unlisted_ns = gpu.total_ns - gpu.unattributed_ns - sum(row.gpu_ns or 0 for row in rows)
    return [f"Further rows have {text.duration(unlisted_ns)} of GPU time."] if unlisted_ns else []


def ranges(profile: Profile, limit: int | None) -> list[Block]:
    cells = [["Range", "Calls", "Total", "Ave", "p50", "p99"]]
    cells += (
        [
            text.printable(name),
            f"{each.calls:,}",
            *map(text.duration, (each.total_ns, each.ave_ns, each.p50_ns, each.p99_ns)),
        ]
        for name, each in list(profile.ranges.items())[:limit]
    )
    return _table(cells)


def lost_events(profile: Profile) -> Iterator[str]:
    if profile.lost_events:
        needing = "Only the ops' GPU time" if profile.gpu else "No figure above"
        yield (
            f"{text.plural(profile.lost_events, 'timeline event')} came too fast to keep. "
            f"{needing} depends on them."
        )


def warnings(profile: Profile) -> list[str]:
    return [f"Warning: {text.printable(each)}" for each in profile.warnings]

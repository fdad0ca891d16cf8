"""A profile as a plain-text table."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

from rich.cells import cell_len

from opprof.analysis.epochs import process_count
from opprof.analysis.gpu.summary import KernelStats
from opprof.analysis.metrics import COLUMNS
from opprof.analysis.op_table import Grouping, OpStats, display_names, word_for
from opprof.analysis.places import main_places
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.report.collectives import collective_cells
from opprof.formats.report.columns import format_cell, group_label
from opprof.formats.report.compiles import compile_lines, fused_kernel_cells
from opprof.formats.report.functions import function_cells
from opprof.formats.report.hangs import open_call_cells, stack_lines
from opprof.formats.report.kernels import kernel_cells
from opprof.formats.report.layers import layer_cells
from opprof.formats.report.memory import memory_parts
from opprof.formats.report.verdict import verdict_lines
from opprof.formats.text.advice import describe_advice
from opprof.formats.text.steps import (
    describe_left_out,
    describe_slowness,
    describe_split,
    describe_stages,
    describe_steps,
)
from opprof.formats.text.summaries import (
    describe_overhead,
    describe_owner,
)
from opprof.model.steps import OpSum
from opprof.model.totals import PHASES, Phase

# Longer names push their own row out of line, rather than every row off the screen.
_MAX_ALIGNED_WIDTH = 80  # the three shapes of an attention fit
_ADVICE_WIDTH = 100
_SLOWEST_STEPS_LISTED = 3
_PROCESS_FIELDS = {"thread": ("host", "rank", "pid"), "process": ("host", "rank")}

_Columns = dict[str, Callable[[OpStats], str]]  # for each title, what makes a row's cell


def as_table(
    profile: Profile, rows: Sequence[OpStats], by: Grouping, limit: int | None = None
) -> str:
    """Formats the report. `limit` applies to the other tables, as `rows` is cut already."""
    if profile.gpu and not profile.ops:
        return as_kernel_table(profile, profile.kernels[:limit], limit)
    table = [*_op_lines(profile, rows, by), *_unlisted_gpu_time(profile, rows)] if rows else []
    return _page(profile, table, limit)


def as_kernel_table(
    profile: Profile, kernels: Sequence[KernelStats], limit: int | None = None
) -> str:
    cells = list(kernel_cells(profile, kernels))
    return _page(profile, aligned(cells, (0, len(cells[0]) - 1)), limit)


def _page(profile: Profile, table: list[str], limit: int | None) -> str:
    sections = [
        _heading(profile) + _gpu_lines(profile),
        verdict_lines(profile),
        [each.text for each in profile.findings if each is not profile.verdict],
        _open_call_lines(profile, limit),
        stack_lines(profile.hang.processes) if profile.hang else [],
        _advice_lines(profile),
        aligned(list(function_cells(profile.functions, limit)), (0, 4))
        if profile.functions
        else [],
        table,
        aligned(fused_kernel_cells(profile, limit), (0, 1, 2)),
        list(compile_lines(profile, limit)),
        aligned(layer_cells(profile, limit)),
        aligned(collective_cells(profile.collectives[:limit])) if profile.collectives else [],
        _step_lines(profile),
        list(_memory_lines(profile, limit)),
        _allocation_lines(profile, limit),
        _range_lines(profile, limit),
        list(_footnotes(profile)),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def aligned(cells: Sequence[Sequence[str]], text_columns: Collection[int] = (0,)) -> list[str]:
    """Pads the cells into lines, with text aligned to the left and figures to the right."""
    widths = [
        max((width for width in map(cell_len, column) if width <= _MAX_ALIGNED_WIDTH), default=0)
        for column in zip(*cells, strict=True)
    ]

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - cell_len(cell))
        return cell + gap if index in text_columns else gap + cell

    return ["  ".join(map(padded, range(len(row)), row)).rstrip() for row in cells]


def phase_shares(rows: Collection[OpStats]) -> dict[Phase, float]:
    """Returns each observed phase's share of the rows' time."""
    all_self_ns = sum(row.self_ns for row in rows) or 1
    return {
        phase: sum(times) / all_self_ns
        for phase in PHASES
        if (times := [ns for row in rows if (ns := row.phase_ns(phase)) is not None])
    }


def describe_processes(profile: Profile) -> list[str]:
    """Returns the command, the pid or number of processes, and the frameworks."""
    if not profile.processes:
        return []
    first = profile.processes[0]
    count = process_count(profile.processes)
    versions = {
        f"{name} {version}".strip(): None
        for process in profile.processes
        for name, version in process.frameworks.items()
        # Nearly every program imports NumPy.
        if name != "numpy" or any(op.framework == name for op in profile.ops.values())
    }
    return [
        text.command_line(first.command),
        f"pid {first.pid}" if count == 1 else f"{count} processes",
        *map(text.printable, versions),
    ]


def _heading(profile: Profile) -> list[str]:
    facts = [*describe_processes(profile), *(["nested"] if profile.nested else [])]
    if profile.overhead is not None:
        facts.append(describe_overhead(profile.overhead))
    if profile.complete is False:
        facts.append("partial recording")
    if profile.exit_code:
        facts.append(f"exit status {profile.exit_code}")
    ops = profile.ops.values()
    if not any(op.calls for op in ops):
        return ["   ".join(facts)] if facts else []
    in_ops_ns = sum(op.self_ns for op in ops)
    # Times, because percentages would have another base than the verdict's.
    phases = (
        f"{name} {text.duration(part * in_ops_ns)}" for name, part in phase_shares(ops).items()
    )
    calls = text.plural(sum(op.calls for op in ops), "call")
    wall, in_ops = map(text.duration, (profile.duration_ns, in_ops_ns))
    return ["   ".join(facts), f"{calls} in {wall}, {in_ops} inside ops: {', '.join(phases)}"]


def _open_call_lines(profile: Profile, limit: int | None) -> list[str]:
    cells = open_call_cells(profile.open_calls[:limit])
    return aligned(cells, (0, len(cells[0]) - 1)) if cells else []


def _advice_lines(profile: Profile) -> list[str]:
    return [line for advice in profile.advice for line in describe_advice(advice, _ADVICE_WIDTH)]


def _step_lines(profile: Profile) -> list[str]:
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
        for each in steps.slowest[:_SLOWEST_STEPS_LISTED]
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
        *(aligned(cells, (0, 2)) if steps.slowest else ()),
    ]


def _memory_lines(profile: Profile, limit: int | None) -> Iterator[str]:
    for line, cells in memory_parts(profile, limit):
        yield from (line, *aligned(cells, (0, 1, 5)))


def _allocation_lines(profile: Profile, limit: int | None) -> list[str]:
    if not (memory := profile.tensor_memory):
        return []
    names = display_names(filter(None, memory))
    cells = [["Tensor memory", "Allocations", "Allocated", "Frees", "Freed"]]
    cells += (
        [
            text.printable(names[op]) if op else "(outside ops)",
            *(f"{sums.allocations:,}", text.size(sums.allocated_bytes)),
            *(f"{sums.frees:,}", text.size(sums.freed_bytes)),
        ]
        for op, sums in sorted(memory.items(), key=lambda item: -item[1].allocated_bytes)[:limit]
    )
    return aligned(cells)


def _gpu_lines(profile: Profile) -> list[str]:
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


def _group_columns(profile: Profile, by: Grouping) -> _Columns:
    """Returns the group's column, after those that tell several processes apart."""
    processes = {process.id: process for process in profile.processes}

    def process_cell(field: str, row: OpStats) -> str:
        value = getattr(processes[row.process_id], field)
        return text.MISSING if value in (None, "") else text.printable(str(value))

    def group_cell(row: OpStats) -> str:
        site = profile.sites.get(str(row.group)) if by == "site" else None
        return group_label(by, site.label if site else row.group)

    columns: _Columns = {}
    for field in _PROCESS_FIELDS.get(by, ()) if len(processes) > 1 else ():
        if any(getattr(each, field) not in (None, "") for each in processes.values()):
            columns["Process" if field == "pid" else field.title()] = partial(process_cell, field)
    if by != "op":
        columns[word_for(by).title()] = group_cell
    return columns


def _op_lines(profile: Profile, rows: Sequence[OpStats], by: Grouping) -> list[str]:
    # A line's or a layer's row can be read an instant before its op has one.
    names = display_names(row.op for row in (*profile.ops.values(), *rows))
    metrics = [
        metric
        for key, metric in COLUMNS.items()
        if key not in ("name", "calls") and metric.is_shown(profile, rows)
    ]
    labels = {"Op": lambda row: text.printable(names[row.op])} | _group_columns(profile, by)
    remarks = _remarks(profile, by)
    columns = [
        *labels.items(),
        ("Calls", lambda row: f"{'≈' * row.sampled}{row.calls:,}"),
        *((metric.title, partial(format_cell, metric)) for metric in metrics),
        *(_step_columns(profile) if by == "op" else {}).items(),
        *remarks.items(),
    ]
    cells = [[title for title, _ in columns]]
    cells += ([cell(row) for _, cell in columns] for row in rows)
    return aligned(cells, [*range(len(labels)), *range(len(columns) - len(remarks), len(columns))])


def _unlisted_gpu_time(profile: Profile, rows: Sequence[OpStats]) -> list[str]:
    if (gpu := profile.gpu) is None:
        return []
    unlisted_ns = gpu.total_ns - gpu.unattributed_ns - sum(row.gpu_ns or 0 for row in rows)
    return [f"Further rows have {text.duration(unlisted_ns)} of GPU time."] if unlisted_ns else []


def _remarks(profile: Profile, by: Grouping) -> _Columns:
    """Returns the column of text that ends each row, if there is one."""
    if by == "site":
        sources = {key: site.source or "" for key, site in profile.sites.items()}
        return {"Source": lambda row: text.printable(sources.get(str(row.group), ""))}
    if by == "op" and (places := main_places(profile.processes, profile.sites)):
        return {"Mostly in": lambda row: text.printable(places.get(row.op, ""))}
    return {}


def _step_columns(profile: Profile) -> _Columns:
    if profile.steady_steps is None:
        return {}
    per_step = profile.steady_steps.per_step

    def column(show: Callable[[OpSum], str]) -> Callable[[OpStats], str]:
        # A 0 would read as free for an op that runs between the steps, such as sampling.
        return lambda row: show(per_step[row.op]) if row.op in per_step else text.MISSING

    return {
        "Calls/step": column(lambda sums: text.amount(sums.calls)),
        "Self/step": column(lambda sums: text.duration(sums.self_ns)),
    }


def _range_lines(profile: Profile, limit: int | None) -> list[str]:
    cells = [["Range", "Calls", "Total", "Ave", "p50", "p99"]]
    cells += (
        [
            text.printable(name),
            f"{each.calls:,}",
            *map(text.duration, (each.total_ns, each.ave_ns, each.p50_ns, each.p99_ns)),
        ]
        for name, each in list(profile.ranges.items())[:limit]
    )
    return aligned(cells) if profile.ranges else []


def _footnotes(profile: Profile) -> Iterator[str]:
    if profile.lost_events:
        needing = "Only the ops' GPU time" if profile.gpu else "No figure above"
        yield (
            f"{text.plural(profile.lost_events, 'timeline event')} came too fast to keep. "
            f"{needing} depends on them."
        )
    for warning in profile.warnings:
        yield f"Warning: {text.printable(warning)}"

"""A profile as a plain-text table."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from rich.cells import cell_len

from opprof.analysis.epochs import process_count
from opprof.analysis.gpu.summary import KernelStats
from opprof.analysis.op_table import Grouping, OpStats
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.report import sections
from opprof.formats.report.compiles import compile_lines
from opprof.formats.report.fitting import Terminal, fitted
from opprof.formats.report.hangs import stack_lines
from opprof.formats.report.op_columns import Column, op_columns
from opprof.formats.report.sections import Block, Table
from opprof.formats.report.verdict import verdict_lines
from opprof.formats.text.advice import describe_advice
from opprof.formats.text.summaries import (
    describe_overhead,
)
from opprof.model.totals import PHASES, Phase

# Longer names push their own row out of line, rather than every row off the screen.
_MAX_ALIGNED_WIDTH = 80  # the three shapes of an attention fit
_ADVICE_WIDTH = 100
_SLOWEST_STEPS_LISTED = 3


def as_table(
    profile: Profile,
    rows: Sequence[OpStats],
    by: Grouping,
    limit: int | None = None,
    terminal: Terminal | None = None,
) -> str:
    """Formats the report. `limit` applies to the other tables, as `rows` is cut already."""
    if profile.gpu and not profile.ops:
        return as_kernel_table(profile, profile.kernels[:limit], limit, terminal)
    if not rows:
        return _page(profile, [], limit, terminal)
    table = op_table(op_columns(profile, rows, by), rows)
    return _page(profile, [table, *sections.unlisted_gpu_time(profile, rows)], limit, terminal)


def as_kernel_table(
    profile: Profile,
    kernels: Sequence[KernelStats],
    limit: int | None = None,
    terminal: Terminal | None = None,
) -> str:
    return _page(profile, sections.kernels(profile, kernels), limit, terminal)


def op_table(columns: Sequence[Column], rows: Sequence[OpStats]) -> Table:
    cells = [[each.title for each in columns]]
    cells += ([each.cell(row) for each in columns] for row in rows)
    return Table(cells, [index for index, each in enumerate(columns) if each.figure is None])


def _page(
    profile: Profile, table: Sequence[Block], limit: int | None, terminal: Terminal | None
) -> str:
    facts = describe_run(profile)
    heading = [*describe_calls(profile), *sections.gpu_work(profile)]
    parts: list[Iterable[Block]] = [
        ["   ".join(facts), *heading] if facts else heading,
        verdict_lines(profile),
        sections.other_findings(profile),
        sections.open_calls(profile, limit),
        stack_lines(profile.hang.processes) if profile.hang else [],
        _advice_lines(profile, min(terminal.width, _ADVICE_WIDTH) if terminal else _ADVICE_WIDTH),
        sections.functions(profile, limit),
        table,
        sections.fused_kernels(profile, limit),
        compile_lines(profile, limit),
        sections.layers(profile, limit),
        sections.collectives(profile, limit),
        sections.step_times(profile, _SLOWEST_STEPS_LISTED),
        sections.memory(profile, limit),
        sections.allocations(profile, limit),
        sections.ranges(profile, limit),
        [*sections.lost_events(profile), *sections.warnings(profile)],
    ]
    if terminal:
        parts = [fitted(part, terminal) for part in parts]
    return "\n\n".join("\n".join(lines) for part in parts if (lines := _lines(part))) + "\n"


def _lines(blocks: Iterable[Block]) -> list[str]:
    return [
        line for each in blocks for line in ([each] if isinstance(each, str) else aligned(*each))
    ]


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


def describe_run(profile: Profile) -> list[str]:
    """Returns what `describe_processes` does, and how the recording went."""
    facts = [*describe_processes(profile), *(["nested"] if profile.nested else [])]
    if profile.overhead is not None:
        facts.append(describe_overhead(profile.overhead))
    if profile.complete is False:
        facts.append("partial recording")
    if profile.exit_code:
        facts.append(f"exit status {profile.exit_code}")
    return facts


def describe_calls(profile: Profile) -> list[str]:
    """Returns a line on all ops together, or nothing if none was called."""
    ops = profile.ops.values()
    if not any(op.calls for op in ops):
        return []
    in_ops_ns = sum(op.self_ns for op in ops)
    # Times, because percentages would have another base than the verdict's.
    phases = (
        f"{name} {text.duration(part * in_ops_ns)}" for name, part in phase_shares(ops).items()
    )
    calls = text.plural(sum(op.calls for op in ops), "call")
    wall, in_ops = map(text.duration, (profile.duration_ns, in_ops_ns))
    return [f"{calls} in {wall}, {in_ops} inside ops: {', '.join(phases)}"]


def _advice_lines(profile: Profile, width: int) -> list[str]:
    return [line for advice in profile.advice for line in describe_advice(advice, width)]

"""A profile as a plain-text table."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from rich.cells import cell_len

from opprof.formats import text
from opprof.formats.columns import COLUMNS, group_label
from opprof.model.profile import Profile
from opprof.model.stats import Grouping, OpStats, display_names
from opprof.model.totals import PHASES, Phase

# Longer names push their own row out of line, rather than every row off the screen.
_WIDEST_ALIGNED_CELL = 64


def as_table(profile: Profile, rows: Sequence[OpStats], by: Grouping) -> str:
    sections = [_heading(profile)]
    if rows:
        sections.append(_op_lines(profile, rows, by))
    if profile.ranges:
        sections.append(_range_lines(profile))
    sections.append(list(_footnotes(profile)))
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def aligned(cells: Sequence[Sequence[str]], text_columns: Collection[int] = (0,)) -> list[str]:
    """Text to the left and figures to the right."""
    widths = [
        max((width for width in map(cell_len, column) if width <= _WIDEST_ALIGNED_CELL), default=0)
        for column in zip(*cells, strict=True)
    ]

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - cell_len(cell))
        return cell + gap if index in text_columns else gap + cell

    return ["  ".join(map(padded, range(len(row)), row)).rstrip() for row in cells]


def phase_shares(rows: Collection[OpStats]) -> dict[Phase, float]:
    """Each observed phase's share of the rows' time."""
    all_self_ns = sum(row.self_ns for row in rows) or 1
    return {
        phase: sum(times) / all_self_ns
        for phase in PHASES
        if (times := [ns for row in rows if (ns := row.phase_ns(phase)) is not None])
    }


def describe_processes(profile: Profile) -> list[str]:
    """What ran: its command, its pid or number of processes, and its frameworks."""
    if not profile.processes:
        return []
    first, count = profile.processes[0], len(profile.processes)
    versions = {
        f"{name} {version}".strip(): None
        for process in profile.processes
        for name, version in process.frameworks.items()
    }
    return [
        text.command_line(first.command),
        f"pid {first.pid}" if count == 1 else f"{count} processes",
        *map(text.printable, versions),
    ]


def _heading(profile: Profile) -> list[str]:
    facts = [*describe_processes(profile), *(["nested"] if profile.nested else [])]
    if profile.exit_code:
        facts.append(f"exit status {profile.exit_code}")
    ops = profile.ops.values()
    if not ops:
        return ["   ".join(facts)]
    shares = (f"{phase} {text.percent(share)}" for phase, share in phase_shares(ops).items())
    calls = text.plural(sum(op.calls for op in ops), "call")
    wall, in_ops = map(text.duration, (profile.duration_ns, sum(op.self_ns for op in ops)))
    return ["   ".join(facts), f"{calls} in {wall}, {in_ops} inside ops: {', '.join(shares)}"]


def _op_lines(profile: Profile, rows: Sequence[OpStats], by: Grouping) -> list[str]:
    names = display_names(op.op for op in profile.ops.values())
    has_children = any(row.self_ns != row.total_ns for row in rows)
    hidden = {"name", "calls"} | (set() if has_children else {"self"})
    if profile.gpu is None:
        hidden |= {"gpu", "gpu_ratio"}
    figures = [column for key, column in COLUMNS.items() if key not in hidden]
    grouped = by != "op"
    cells = [["Op", *[by.title()] * grouped, "Calls", *(column.title for column in figures)]]
    cells += (
        [
            text.printable(names[row.op]),
            *[group_label(by, row.group)] * grouped,
            f"{row.calls:,}",
            *(column.show(row) for column in figures),
        ]
        for row in rows
    )
    return aligned(cells, (0, 1) if grouped else (0,))


def _range_lines(profile: Profile) -> list[str]:
    cells = [["Range", "Calls", "Total", "Ave"]]
    cells += (
        [text.printable(name), f"{each.calls:,}", *map(text.duration, (each.total_ns, each.ave_ns))]
        for name, each in profile.ranges.items()
    )
    return aligned(cells)


def _footnotes(profile: Profile) -> Iterator[str]:
    if profile.lost_events:
        yield (
            f"{text.plural(profile.lost_events, 'timeline event')} came too fast to keep. "
            "No figure above depends on them."
        )
    for warning in profile.warnings:
        yield f"Warning: {text.printable(warning)}"

"""The fixed-width table of Paddle's first profiler, in milliseconds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from opprof.analysis.op_table import OpStats, display_names
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.model.totals import Phase, Timing

_TITLES = ("Calls", "Total", "Min.", "Max.", "Ave.", "Ratio.")
_FIGURE_WIDTH = 12
_GAP_AFTER_NAMES = 4


class _Event(NamedTuple):
    thread: int
    name: str
    timing: Timing
    ratio: float


def as_classic(
    profile: Profile, rows: Sequence[OpStats], phases: Sequence[Phase], *, by_ratio: bool
) -> str:
    """Formats rows that are by thread. A phase follows its op, unless sorted `by_ratio`."""
    events = sorted(
        _events(profile, rows, phases),
        key=lambda event: (event.thread, -event.ratio if by_ratio else 0),
    )
    lines: list[tuple[str, tuple[str, ...]]] = [("Event", _TITLES)]
    lines += ((f"thread{event.thread}::{event.name}", _figures(event)) for event in events)
    width = max(cell_len(name) for name, _ in lines) + _GAP_AFTER_NAMES
    return "".join(
        text.fit(name, width)
        + " ".join(figure.ljust(_FIGURE_WIDTH - 1) for figure in figures).rstrip()
        + "\n"
        for name, figures in lines
    )


def _events(profile: Profile, rows: Sequence[OpStats], phases: Sequence[Phase]) -> Iterator[_Event]:
    names = display_names(op.op for op in profile.ops.values())
    all_self_ns = sum(op.self_ns for op in profile.ops.values()) or 1
    threads = dict.fromkeys(
        (process.id, process.threads[index])
        for process in profile.processes
        for index in sorted({key.thread for key in process.ops})
    )
    numbers: dict[object, int] = {thread: number for number, thread in enumerate(threads)}
    for row in (row for row in rows if row.calls):  # the others have GPU time alone
        thread = numbers[row.process_id, row.group]
        name = text.printable(names[row.op])
        yield _Event(thread, name, row.totals.whole, row.ratio)
        for phase in phases:
            if timing := row.phases.get(phase):
                yield _Event(thread, f"{name}_{phase}", timing, timing.total_ns / all_self_ns)


def _figures(event: _Event) -> tuple[str, ...]:
    timing = event.timing
    times = (timing.total_ns, timing.min_ns, timing.max_ns, timing.ave_ns)
    in_ms = (text.MISSING if ns is None else f"{ns / 1e6:g}" for ns in times)
    return (str(timing.calls), *in_ms, f"{event.ratio:g}")

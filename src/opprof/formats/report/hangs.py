"""Open calls and the stacks of a stuck job, for the report, JSON and the screen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from opprof.analysis.hangs.open_calls import OpenCall
from opprof.analysis.stacks.files import calling_frame, is_standard
from opprof.formats import text
from opprof.formats.text.hangs import describe_wait, seconds
from opprof.model.process import Process
from opprof.model.stacks import Frame
from opprof.model.stalls import StalledThread

# A healthy program is always in some op, which is not worth a line.
_MIN_LISTED_AGE_NS = 10**9
_MAX_FRAMES = 10
_MAX_GROUPS = 12


def open_call_cells(calls: Sequence[OpenCall]) -> list[list[str]]:
    """Returns the titles and a row for each call that has lasted, or nothing if none has."""
    rows = [
        [
            text.printable(each.name),
            "" if each.number is None else f"{each.number:,}",
            ("≥ " if each.is_lower_bound else "") + text.duration(each.age_ns),
            "" if each.rank is None else str(each.rank),
            str(each.pid),
            str(each.thread or text.MISSING),
            text.printable(each.site or text.MISSING),
        ]
        for each in calls
        if each.age_ns >= _MIN_LISTED_AGE_NS
    ]
    titles = ["Open call", "Number", "Age", "Rank", "PID", "Thread", "Line"]
    used = [index for index in range(len(titles)) if any(row[index] for row in rows)]
    return [[row[index] for index in used] for row in (titles, *rows)] if rows else []


def stack_lines(processes: Sequence[Process]) -> list[str]:
    """Lists each Python thread's stack, innermost first. Threads with equal stacks share one."""
    groups: dict[tuple[Frame, ...], list[str]] = {}
    for process, thread in _threads(processes):
        if not _is_idle_helper(thread):
            groups.setdefault(thread.frames, []).append(_heading(process, thread))
    lines = []
    for frames, (heading, *others) in list(groups.items())[:_MAX_GROUPS]:
        lines.append(heading + (f" (and {text.plural(len(others), 'more thread')})" * bool(others)))
        lines += (f"    {label}" for label in _labels(frames))
    if (left_out := len(groups) - _MAX_GROUPS) > 0:
        lines.append(f"{text.plural(left_out, 'more stack')} in `--format json`.")
    return list(map(text.printable, lines))


def stack_records(processes: Sequence[Process]) -> list[dict[str, object]]:
    return [
        {"pid": process.pid, "host": process.host, "rank": process.rank, "thread": thread.tid}
        | {"name": thread.name, "wait": thread.wait, "holds_gil": thread.holds_gil}
        | {"frames": list(map(_frame_record, reversed(thread.frames)))}
        for process, thread in _threads(processes)
    ]


def _frame_record(frame: Frame) -> dict[str, object]:
    return {"function": frame.function, "path": frame.path, "line": frame.line}


def _threads(processes: Sequence[Process]) -> Iterator[tuple[Process, StalledThread]]:
    for process in processes:
        threads = process.stall.threads if process.stall else ()
        yield from ((process, each) for each in threads if each.frames)


def _is_idle_helper(thread: StalledThread) -> bool:
    """Returns whether it is one that the standard library keeps, such as a queue's feeder."""
    is_idle = thread.wait in ("event", "input") and not thread.is_main and not thread.holds_gil
    return is_idle and all(is_standard(frame.path) for frame in thread.frames)


def _heading(process: Process, thread: StalledThread) -> str:
    assert process.stall is not None
    owner = f"pid {process.pid}" + ("" if process.rank is None else f" (rank {process.rank})")
    blocked_ns = process.stall.blocked_ns(thread)
    still = f", and has not run for {seconds(blocked_ns)}" if blocked_ns >= 10**9 else ""
    gil = ", with the GIL" if thread.holds_gil else ""
    return (
        f"Thread {thread.tid} ({thread.name}) of {owner} {describe_wait(thread.wait)}{gil}{still}"
    )


def _labels(frames: Sequence[Frame]) -> list[str]:
    """Shortens a deep stack, and keeps the user's own frame in it."""
    labels = [frame.label() for frame in reversed(frames)]
    if len(labels) <= _MAX_FRAMES:
        return labels
    own = list(reversed(frames)).index(calling_frame(frames) or frames[-1])
    kept = _MAX_FRAMES // 2
    shown = (
        labels[:_MAX_FRAMES] if own < _MAX_FRAMES else [*labels[:kept], "…", *labels[own:][:kept]]
    )
    return shown if shown[-1] == labels[-1] else [*shown, "…"]

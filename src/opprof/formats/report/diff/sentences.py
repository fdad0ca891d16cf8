"""The sentences at the head of a diff."""

from __future__ import annotations

from collections.abc import Iterator

from opprof.analysis.diff.compare import Diff, Times
from opprof.analysis.diff.total import MIN_CHANGE, Basis, Total
from opprof.formats import text

SUBJECTS: dict[Basis, str] = {
    "step": "time per step",
    "wall": "wall time",
    "rate": "time per call",
    "work": "wall time for equal work",
}
_GPU_SUBJECTS: dict[Basis, str] = {"step": " per step", "work": " for equal work"}
_VERDICTS = {"faster": "Faster", "slower": "Slower", "same": "The same", "inconclusive": "Unclear"}

_SHORTEST_START_UP_NS = 100_000_000  # it is known only to within a poll or two
_MIN_SHARE_OF_MOVES = 0.2
_MIN_TAIL_SHARE = 0.1
_MIN_TAIL_NS = 100_000_000
_MIN_CHANGE_IN_WAITING = 0.1
_MIN_CHANGE_IN_THREADS = 0.5
_FULL_COVERAGE = 0.95


def pair(before: str, after: str) -> str:
    """Joins two figures with an arrow. A unit that both share is written once."""
    figure, _, unit = before.partition(" ")
    return f"{figure if unit and after.endswith(f' {unit}') else before} → {after}"


def durations(before_ns: float | None, after_ns: float | None) -> str:
    return pair(text.duration(before_ns), text.duration(after_ns))


def size_of(change: float) -> str:
    """Formats a change, as a factor too where a percentage would hide how large it is."""
    if -1 < change <= -0.5:
        return f"{text.signed_percent(change)} ({text.amount(1 / (1 + change))}× as fast)"
    return text.signed_percent(change)


def describe_noise(noise: float, change: float) -> str:
    """Gives the bound on the change's own side. Noise that could double a time could halve it."""
    return f"noise ±{text.percent(noise / (1 + noise) if change < 0 else noise, 0)}"


def figures(total: Total) -> str:
    times = durations(total.before_ns, total.after_ns)
    return f"{times}, {size_of(total.change)}, {describe_noise(total.noise, total.change)}"


def summary(diff: Diff) -> Iterator[str]:
    """Yields the total, and then whatever else is needed to read it rightly."""
    if (total := diff.total) is None:
        yield "The runs have nothing in common that could tell which is faster."
    else:
        yield f"{_VERDICTS[total.verdict]}: {SUBJECTS[total.basis]} {figures(total)}."
    if total and total.basis == "rate" and diff.coverage < _FULL_COVERAGE:
        yield f"That covers only {text.percent(diff.coverage, 0)} of one run's time in ops."
    if total and (second := diff.second_total):
        times = durations(second.before_ns, second.after_ns)
        change = text.signed_percent(second.change)
        opening = "The" if second.verdict == total.verdict else "But"
        yield f"{opening} {SUBJECTS[second.basis]} is {times}, {change}{_amounts(diff, second)}."
    if parts := _moved_parts(diff):
        yield f"In each step: {', '.join(parts)}."
    if gpu := diff.gpu_total:
        yield f"GPU time{_GPU_SUBJECTS.get(gpu.basis, '')}: {figures(gpu)}: {gpu.verdict}."
    if diff.startup:
        yield f"Start-up: {_startup(diff.startup)}."
    if tails_ns := next(
        (each.tails_ns for each in (total, diff.second_total) if each and each.tails_ns), None
    ):
        yield f"The wall time includes what follows the steady state: {durations(*tails_ns)}."
    elif _is_tail_notable(diff):
        yield f"After the steady state: {_times(diff.tail)}."
    yield from _conditions(diff)


def environment(diff: Diff) -> str:
    changes = (
        f"{name} {_setting(before)} → {_setting(after)}" for name, before, after in diff.environment
    )
    return f"Changed: {'; '.join(changes)}." if diff.environment else ""


def _setting(value: str | None) -> str:
    return "unset" if value is None else value or '""'


def _startup(times: Times) -> str:
    if min(times) >= _SHORTEST_START_UP_NS:
        return _times(times)
    short = f"under {text.duration(_SHORTEST_START_UP_NS)}"
    before, after = (short if ns < _SHORTEST_START_UP_NS else text.duration(ns) for ns in times)
    return f"{short} in both runs" if before == after else f"{before} → {after}"


def _times(times: Times) -> str:
    change = "" if times.change is None else f", {text.signed_percent(times.change)}"
    return durations(*times) + change


def _amounts(diff: Diff, second: Total) -> str:
    """Says how the amount of work differs, which is the usual reason for another story."""
    if second.basis == "work":
        return ""
    if diff.steps and diff.steps[0] != diff.steps[1]:
        return f", with {pair(*map(text.count, diff.steps))} steps"
    if diff.steps or (ratio := diff.work_ratio) == 1:
        return ""
    if ratio > 1:
        return f", with {text.amount(ratio)} times as many calls"
    return f", with one call for every {text.amount(1 / ratio)}"


def _moved_parts(diff: Diff) -> list[str]:
    """Words the parts of a step that explain most of a clear change."""
    if diff.total is None or diff.total.verdict not in ("faster", "slower"):
        return []
    moves_ns = {part: abs(after - before) for part, (before, after) in diff.step_parts.items()}
    step_ns = sum(before for before, _ in diff.step_parts.values())
    least_ns = max(MIN_CHANGE * step_ns, _MIN_SHARE_OF_MOVES * sum(moves_ns.values()))
    moved = [part for part, ns in moves_ns.items() if ns >= least_ns]
    return [f"{part} {durations(*diff.step_parts[part])}" for part in moved]


def _is_tail_notable(diff: Diff) -> bool:
    difference_ns = min(
        abs(after - before) for before, after in (diff.tail, diff.tail_beyond_total)
    )
    return difference_ns > max(_MIN_TAIL_NS, _MIN_TAIL_SHARE * max(diff.tail))


def _conditions(diff: Diff) -> Iterator[str]:
    # Where the work is cut into other pieces, as with larger batches, calls are not comparable.
    is_recut = diff.total and diff.total.basis == "wall" and diff.work_ratio != 1
    if diff.drift is not None and abs(diff.drift) >= MIN_CHANGE and not is_recut:
        yield f"Drift: the median op's time per call moved by {text.signed_percent(diff.drift)}."
    before, after = diff.waiting_for_cpu
    if before is not None and after is not None and abs(after - before) >= _MIN_CHANGE_IN_WAITING:
        shares = pair(text.percent(before, 0), text.percent(after, 0))
        yield f"Waiting for a free CPU: {shares} of the time."
    if max(diff.parallelism) - min(diff.parallelism) >= _MIN_CHANGE_IN_THREADS:
        counts = pair(*(f"{each:.1f}" for each in diff.parallelism))
        yield f"Threads that share the work: {counts}."

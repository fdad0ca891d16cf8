"""The Python functions that took the most sampled time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from opprof.analysis.stacks.flame import Detail, times_of
from opprof.analysis.stacks.placement import calling_lines
from opprof.model.process import Process
from opprof.model.stacks import BETWEEN, ROOT


class FunctionTime(NamedTuple):
    """A function of the user's, or a library function that one calls. Times are estimates.

    They include the ops and libraries under it, but no other listed function.
    """

    function: str
    path: str
    time_ns: int
    share: float  # of the sampled time of all threads that were not idle
    between_ops_ns: int
    site: str  # the hottest line of the user's function, or the line that calls a library's


def top_functions(processes: Iterable[Process]) -> list[FunctionTime]:
    """Sums the innermost frames of the flame graph's first view, the longest first."""
    times_ns: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    between_ns: Counter[tuple[str, str]] = Counter()
    for stacks in filter(None, (process.stacks for process in processes)):
        line_of = calling_lines(stacks)
        for key, ns in times_of(stacks, Detail(frames="none")).items():
            if key.stack != ROOT:
                function = stacks.frames[stacks.nodes[key.stack].frame][:2]
                times_ns[function][line_of(key.stack)] += ns
                between_ns[function] += ns * (key.activity == BETWEEN)
    all_ns = sum(by_line.total() for by_line in times_ns.values())
    found = (
        FunctionTime(
            *function,
            time_ns=by_line.total(),
            share=by_line.total() / all_ns,
            between_ops_ns=between_ns[function],
            site=by_line.most_common(1)[0][0],
        )
        for function, by_line in times_ns.items()
        if by_line.total() > 0
    )
    return sorted(found, key=lambda each: (-each.time_ns, each.function))

"""malloc gives large blocks back to the kernel, which has to clear fresh pages for the next."""

from __future__ import annotations

from collections import Counter

from opprof.advice.measures import judged, judged_process
from opprof.advice.proposal import Place, Proposal, as_export
from opprof.analysis.op_table import op_stats
from opprof.analysis.profile import Profile
from opprof.analysis.verdict.between_ops import between_ops_of, faulting_share, faults_per_second
from opprof.formats import text
from opprof.model.breakdowns import OVERFLOW
from opprof.model.process import Process

_MIN_SYSTEM_SHARE = 0.1
_MIN_SYSTEM_NS = 50_000_000  # it is counted in ticks of 10 ms
_PAGE_BYTES = 4096
_MAX_MAJOR_SHARE = 0.001  # one that reads a file takes as long as a thousand others
_KEEP_FREED = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(4 << 30)}
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", "THP_MEM_ALLOC_ENABLE": "1"}
_REUSE = "add(a, b, out=result)  # allocate `result` once, before the loop"
_KEEP = (
    f"{as_export(_KEEP_FREED)}\n"
    "# The peak of memory may rise. Or reuse a buffer: add(a, b, out=result)"
)


def find(profile: Profile) -> Proposal | None:
    wall = judged(profile)
    figures, share = between_ops_of(wall), faulting_share(wall)
    faults = figures.page_faults or 0
    # Among busy neighbours, the thread would also wait less for a CPU if it needed less of one.
    on_cpu, waiting_for_cpu, _ = wall.scheduling or (0, 0, 0)
    cost = min(share * (on_cpu + (waiting_for_cpu or 0)) / on_cpu, 1) if on_cpu else 0
    if cost < _MIN_SYSTEM_SHARE or (figures.system_ns or 0) < _MIN_SYSTEM_NS:
        return None
    # No setting avoids the first touch of memory that stays, or reading a file.
    if _growth_bytes(wall.process) * 2 > faults * _PAGE_BYTES:
        return None
    if (figures.major_page_faults or 0) > faults * _MAX_MAJOR_SHARE:
        return None
    variables = wall.process.environment.variables or {}
    settings = tuple(each for each in (_KEEP_FREED, _HUGE_PAGES) if not each.keys() & variables)
    is_tuned = _KEEP_FREED not in settings
    return Proposal(
        evidence=(
            f"The thread takes {text.count(faults_per_second(wall))} page faults a second, though "
            f"its memory does not grow by as much. {text.percent(share / on_cpu, 0)} of its CPU "
            "time is in the system."
        ),
        action="Reuse large buffers." if is_tuned else "Let malloc keep freed memory.",
        fix=_REUSE if is_tuned else _KEEP,
        line=_line_with_faults(profile, cost),
        costs_ns={Place("thread"): _with_cold_caches(cost) * wall.wall_ns},
        settings=settings,
    )


def _with_cold_caches(cost: float) -> float:
    """Fresh pages also slow the program's own code, by up to a sixth of their time in the system.

    That was measured for NumPy and torch. A bound needs a margin, and so allows a quarter.
    """
    return cost + min(cost / 4, (1 - cost) / 2)


def _growth_bytes(process: Process) -> int:
    levels = process.memory.held if process.memory else ()
    within = [each for each in levels if process.start_ns <= each.time_ns <= process.end_ns]
    return within[-1].low_bytes - within[0].low_bytes if within else 0


def _line_with_faults(profile: Profile, cost: float) -> str | None:
    """Faults are not counted by line. But some must be in a line if all others are too short."""
    times_ns: Counter[str] = Counter()
    for row in op_stats([judged_process(profile)], "line"):
        if isinstance(row.group, str) and row.group != OVERFLOW["site"]:
            times_ns[row.group] += row.self_ns
    for line, ns in times_ns.most_common(1):
        if ns > (1 - cost) * judged(profile).wall_ns:
            return line
    return None

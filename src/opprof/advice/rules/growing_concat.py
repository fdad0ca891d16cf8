"""A loop joins each new piece to all the earlier ones, and so copies them again and again."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opprof.advice.measures import (
    judged,
    judged_process,
    main_line,
    share_of_time,
    with_cold_caches,
)
from opprof.advice.proposal import Place, Proposal
from opprof.advice.rows import judged_ops, judged_shares, rows_by
from opprof.analysis.gpu.attribution import Spans
from opprof.analysis.op_table import OpStats
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.model.keys import OpName

_JOINS = {
    "torch": "cat concat concatenate stack hstack vstack row_stack dstack column_stack",
    "numpy": "concatenate append stack hstack vstack dstack column_stack",
}
_JOINING_ONCE = {"torch": "torch.cat", "numpy": "np.concatenate", "paddle": "paddle.concat"}
_FIX = "pieces.append(piece)  # in the loop\nresult = {}(pieces)  # once, after it"
_MIN_RISES = 8
_MIN_RISES_PER_FALL = 2  # sizes fall where the loop starts again, and as often as not if random
_MIN_GROWTH = 2
_MAX_READING_SHARE = 0.1  # of the time that the joining takes
PADDLE_JOIN = OpName("concat", "paddle")
_MIN_TIMED_CALLS = 200
# A call is compared with the one so many later, by when its growth exceeds the clock's noise.
_LAG = 12
# Page faults and busy neighbours only lengthen a call, so the fastest of a few stands for them.
_WINDOW = 4


def find(profile: Profile) -> Proposal | None:
    return _by_shapes(profile) or _by_durations(profile)


def _by_shapes(profile: Profile) -> Proposal | None:
    shares = judged_shares(profile)
    growing = [
        row
        for op in shares
        if _is_join(op.name, op.framework)
        for row in rows_by(profile, "shape", op)
        if _grows(row)
    ]
    worst = max(growing, key=lambda row: row.self_ns * shares[row.op], default=None)
    if worst is None or worst.size_range is None or _is_read_as_it_grows(profile, worst):
        return None
    # The line's row also has the calls whose shapes were not read.
    row = _row_of_line(profile, worst.op, worst.size_range.line) or worst
    seen = f"The input of {worst.name} grows from call to call: {worst.group}."
    return _proposal(profile, row, worst.size_range.line, seen)


def _by_durations(profile: Profile) -> Proposal | None:
    """Paddle's shapes are not recorded, but a call that copies more also takes longer."""
    if PADDLE_JOIN not in judged_ops(profile):
        return None
    process = judged_process(profile)
    spans = Spans(process.timeline, judged(profile).thread, "op")
    labels = process.timeline.labels
    joins = [at for at, each in enumerate(labels) if (each.name, each.framework) == PADDLE_JOIN]
    all_ns = spans.ends_ns - spans.starts_ns
    is_join = np.isin(spans.labels, joins) & (spans.starts_ns >= process.start_ns)
    if np.count_nonzero(is_join) < _MIN_TIMED_CALLS:
        return None
    # Each call, and the other ops between it and the next
    joining_ns, others_ns = all_ns[is_join][:-1], np.diff(np.cumsum(all_ns * ~is_join)[is_join])
    fastest_ns = sliding_window_view(joining_ns, _WINDOW).min(axis=1)
    rises = np.count_nonzero(fastest_ns[_LAG:] > fastest_ns[:-_LAG])
    short_ns, long_ns = np.percentile(joining_ns, (20, 80))
    if rises < _MIN_RISES_PER_FALL * (len(fastest_ns) - _LAG - rises):
        return None
    if long_ns < _MIN_GROWTH * short_ns:
        return None
    beside_short_ns = np.median(others_ns[joining_ns <= short_ns])
    reading_ns = np.median(others_ns[joining_ns >= long_ns]) - beside_short_ns
    line = main_line(profile, PADDLE_JOIN)
    row = _row_of_line(profile, PADDLE_JOIN, line)
    if row is None or reading_ns > _MAX_READING_SHARE * (long_ns - short_ns):
        return None
    seen = (
        f"concat takes longer from call to call, from {text.duration(float(short_ns))} to "
        f"{text.duration(float(long_ns))}, as it does when its input grows."
    )
    return _proposal(profile, row, line, seen)


def _row_of_line(profile: Profile, op: OpName, line: str | None) -> OpStats | None:
    return next((row for row in rows_by(profile, "line", op) if row.group == line), None)


def _proposal(profile: Profile, row: OpStats, line: str | None, seen: str) -> Proposal:
    share = judged_shares(profile)[row.op]
    joining_ns = row.self_ns * share
    freeing_ns = min(row.lead_ns * share, joining_ns)  # results are freed between ops
    costs_ns = {Place(row.op, line): joining_ns, Place("python", line): freeing_ns}
    return Proposal(
        evidence=f"{seen} Copying it takes {share_of_time(profile, joining_ns)} of the time.",
        action="Collect the pieces, and join them once.",
        fix=_FIX.format(_JOINING_ONCE[row.framework]),
        line=line,
        costs_ns=with_cold_caches(profile, costs_ns),
    )


def _is_join(name: str, framework: str) -> bool:
    return name.removeprefix("aten::").removeprefix("numpy.") in _JOINS.get(framework, "").split()


def _grows(row: OpStats) -> bool:
    sizes = row.size_range
    return (
        sizes is not None
        and sizes.rises >= max(_MIN_RISES, _MIN_RISES_PER_FALL * sizes.falls)
        and any(size.highest >= _MIN_GROWTH * size.lowest for size in sizes.bounds)
    )


def _is_read_as_it_grows(profile: Profile, join: OpStats) -> bool:
    """A result that is used on every turn, as attention uses a KV cache, cannot be joined later."""
    reading_ns = sum(
        row.self_ns
        for row in rows_by(profile, "shape")
        if row.size_range is not None
        and row.size_range.rises > row.size_range.falls
        and not _is_join(row.name, row.framework)
        and _does_work(row)
    )
    return reading_ns > _MAX_READING_SHARE * join.self_ns


def _does_work(row: OpStats) -> bool:
    """A view, such as the last row of the result, has no kernel."""
    return bool(row.phase_ns("compute"))

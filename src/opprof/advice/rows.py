"""The judged thread's steady state by line, layer and shape."""

from __future__ import annotations

from collections import Counter

from opprof.advice.measures import judged, judged_process
from opprof.analysis.op_table import OpStats, op_stats
from opprof.analysis.profile import Profile
from opprof.analysis.verdict.op_time import rows_of
from opprof.model.breakdowns import OVERFLOW, UNREAD
from opprof.model.keys import OpName
from opprof.model.totals import Totals, combined_by_key

_NO_VALUES = {None, UNREAD, *OVERFLOW.values()}


def judged_ops(profile: Profile) -> dict[OpName, Totals]:
    rows = rows_of(judged_process(profile), judged(profile).thread)
    return combined_by_key((key.op, totals) for key, totals in rows.items())


def rows_by(profile: Profile, by: str, op: OpName | None = None) -> list[OpStats]:
    """Returns the rows that have a line, a layer or a shape. They cover all threads."""
    rows = op_stats([judged_process(profile)], by, only=op)
    return [row for row in rows if row.group not in _NO_VALUES and row.calls]


def judged_shares(profile: Profile) -> dict[OpName, float]:
    """Returns the part of each op's calls that the judged thread made, to scale those rows by."""
    all_calls: Counter[OpName] = Counter()
    for key, totals in judged_process(profile).ops.items():
        all_calls[key.op] += totals.whole.calls
    return {
        op: totals.whole.calls / (all_calls[op] or 1) for op, totals in judged_ops(profile).items()
    }

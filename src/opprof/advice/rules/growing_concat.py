"""A loop joins each new piece to all the earlier ones, and so copies them again and again."""

from __future__ import annotations

from opprof.advice.measures import share_of_time
from opprof.advice.proposal import Place, Proposal
from opprof.advice.rows import judged_shares, rows_by
from opprof.analysis.op_table import OpStats
from opprof.analysis.profile import Profile

_JOINS = {
    "torch": "cat concat concatenate stack hstack vstack row_stack dstack column_stack",
    "numpy": "concatenate append stack hstack vstack dstack column_stack",
}
_FIXES = {
    "torch": "pieces.append(piece)  # in the loop\nresult = torch.cat(pieces)  # once, after it",
    "numpy": (
        "pieces.append(piece)  # in the loop\nresult = np.concatenate(pieces)  # once, after it"
    ),
}
_MIN_RISES = 8
_MIN_RISES_PER_FALL = 2  # sizes fall where the loop starts again, and as often as not if random
_MIN_GROWTH = 2
_MAX_READING_SHARE = 0.1  # of the time that the joining takes


def find(profile: Profile) -> Proposal | None:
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
    line = worst.size_range.line
    # The line's row also has the calls whose shapes were not read. Results are freed between ops.
    row = next((row for row in rows_by(profile, "line", worst.op) if row.group == line), worst)
    joining_ns = row.self_ns * shares[row.op]
    return Proposal(
        evidence=(
            f"The input of {worst.name} grows from call to call: {worst.group}. "
            f"Copying it takes {share_of_time(profile, joining_ns)} of the time."
        ),
        action="Collect the pieces in a list, and join them once.",
        fix=_FIXES[worst.framework],
        line=line,
        costs_ns={
            Place(worst.op, line): joining_ns,
            Place("python", line): min(row.lead_ns * shares[row.op], joining_ns),
        },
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

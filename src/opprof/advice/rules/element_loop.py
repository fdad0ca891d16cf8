"""Python goes through a tensor or an array one element, or one row, at a time."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from opprof.advice.measures import judged, judged_process, share_of_time, wall_ns, with_cold_caches
from opprof.advice.proposal import Place, Proposal
from opprof.advice.rows import judged_ops, judged_shares, rows_by
from opprof.analysis.op_table import OpStats
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.model.keys import OpName

_INDEXING = {
    OpName(f"aten::{name}", "torch")
    for name in ("select", "item", "is_nonzero", "_local_scalar_dense", "unbind")
} | {OpName(name, "paddle") for name in ("slice", "set_value", "set_value_")}
_TINY_OP_NS = {"torch": 5_000, "numpy": 5_000, "paddle": 20_000}
_MIN_CALLS = 2000
_MIN_CALLS_PER_STEP = 200
_MIN_INDEXING_SHARE = 0.25  # of a loop's calls
_LOOP_LINES = 8  # how far the lines of a loop's body may be from its costliest one
# More time than this between a loop's ops is other work, which vectorising would not remove.
_MAX_PYTHON_PER_OP_TIME = 10
# Between these two ops of torch.tensor(), torch copies the elements.
_BEFORE_COPYING, _AFTER_COPYING = OpName("aten::empty", "torch"), OpName("aten::to", "torch")
_FROM_PYTHON_DATA = OpName("aten::lift_fresh", "torch")

_LOOP_FIX = (
    "out = a * b + 1  # in place of `for i in ...: out[i] = a[i] * b[i] + 1`\n"
    "values = a.tolist()  # if the loop must stay, run it on plain numbers"
)
_LIST_FIX = "torch.from_numpy(np.stack(arrays))  # not torch.tensor(arrays)"

_Lines = dict[str, list[OpStats]]


def find(profile: Profile) -> Proposal | None:
    lines: _Lines = defaultdict(list)
    ops = judged_ops(profile)
    for row in rows_by(profile, "line"):
        if row.op in ops:
            lines[str(row.group)].append(row)
    proposals = filter(None, (_find_loop(profile, lines), _find_list(profile, lines)))
    return max(proposals, key=lambda each: sum((each.costs_ns or {}).values()), default=None)


def _find_loop(profile: Profile, lines: _Lines) -> Proposal | None:
    tiny, shares, steps = _tiny_ops(profile), judged_shares(profile), judged_process(profile).steps
    fewest = max(_MIN_CALLS, _MIN_CALLS_PER_STEP * steps.totals.whole.calls if steps else 0)
    candidates = {line: [row for row in rows if row.op in tiny] for line, rows in lines.items()}
    times_ns = {
        line: sum((row.self_ns + row.lead_ns) * shares[row.op] for row in rows)
        for line, rows in candidates.items()
        if _calls(rows) >= fewest
    }
    for worst in sorted(times_ns, key=times_ns.__getitem__, reverse=True):
        # A line that runs far less often is not in the same loop.
        body = [
            row
            for line, rows in candidates.items()
            if _is_near(line, worst) and _calls(rows) >= _calls(candidates[worst]) / 50
            for row in rows
        ]
        if _goes_by_element(profile, body):
            return _loop_proposal(profile, lines, body, worst)
    return None


def _loop_proposal(profile: Profile, lines: _Lines, body: Sequence[OpStats], line: str) -> Proposal:
    shares = judged_shares(profile)
    costs_ns = {Place(row.op, str(row.group)): row.self_ns * shares[row.op] for row in body}
    most_python_ns = _MAX_PYTHON_PER_OP_TIME * sum(costs_ns.values())
    costs_ns[Place("python", line)] = min(_python_ns(profile, lines, body), most_python_ns)
    calls = sum(row.calls * shares[row.op] for row in body)
    steps = judged_process(profile).steps
    rate = f"{text.count(round(calls / wall_ns(profile) * 1e9))} tiny calls a second"
    if steps:
        rate = f"{text.count(round(calls / steps.totals.whole.calls))} tiny calls a step"
    return Proposal(
        evidence=(
            f"A loop makes about {rate}, most often {max(body, key=lambda row: row.calls).name}. "
            f"With the Python between them they are "
            f"{share_of_time(profile, sum(costs_ns.values()))} of the time."
        ),
        action="Replace the loop with array operations.",
        fix=_LOOP_FIX,
        line=line,
        costs_ns=with_cold_caches(profile, costs_ns),
    )


def _find_list(profile: Profile, lines: _Lines) -> Proposal | None:
    copying: dict[str, float] = {}
    for line, rows in lines.items():
        by_op = {row.op: row for row in rows}
        if _FROM_PYTHON_DATA in by_op and _AFTER_COPYING in by_op and _BEFORE_COPYING in by_op:
            after, before = by_op[_AFTER_COPYING], by_op[_BEFORE_COPYING]
            # With a few elements, the time goes on the ops, and another way would be no faster.
            if after.lead_ns > _MAX_PYTHON_PER_OP_TIME * (after.self_ns + before.self_ns):
                # Before it allocates, torch goes through the list to find the dtype.
                finding_ns = _python_ns(profile, lines, [before])
                copying_ns = _python_ns(profile, lines, [after])
                copying[line] = copying_ns + min(finding_ns, copying_ns)
    worst = max(copying, key=copying.__getitem__, default=None)
    if worst is None:
        return None
    return Proposal(
        evidence=(
            "torch.tensor() copies a list one element at a time, which is "
            f"{share_of_time(profile, copying[worst])} of the time."
        ),
        action="Keep the data in arrays, and stack them.",
        fix=_LIST_FIX,
        line=worst,
        costs_ns={Place("python", worst): copying[worst]},
    )


def _tiny_ops(profile: Profile) -> set[OpName]:
    """Returns the ops whose median call is tiny, unless an optimizer makes most of the calls."""
    in_optimizer: Counter[OpName] = Counter()
    for key, totals in judged_process(profile).ops.items():
        if (key.range or "").startswith("Optimizer."):
            in_optimizer[key.op] += totals.whole.calls
    return {
        op
        for op, totals in judged_ops(profile).items()
        if (totals.percentile(50) or 0) < _TINY_OP_NS.get(op.framework, 0)
        and in_optimizer[op] < totals.whole.calls / 2
    }


def _goes_by_element(profile: Profile, body: Sequence[OpStats]) -> bool:
    """NumPy's indexing is not an op, but it shows in calls on scalars and single rows."""
    by_element = [row for row in body if row.op in _INDEXING or _takes_rows(profile, row.op)]
    return _calls(by_element) >= _MIN_INDEXING_SHARE * _calls(body)


def _takes_rows(profile: Profile, op: OpName) -> bool:
    if op.framework != "numpy":
        return False
    rows = rows_by(profile, "shape", op)
    flat = [row for row in rows if all(len(each.sizes or ()) <= 1 for each in row.inputs)]
    return _calls(flat) > _calls(rows) / 2


def _python_ns(profile: Profile, lines: _Lines, rows: Sequence[OpStats]) -> float:
    """Returns the rows' part of the time between ops, which is known exactly in sum."""
    shares = judged_shares(profile)
    all_ns = sum(row.lead_ns * shares[row.op] for each in lines.values() for row in each)
    own_ns = sum(row.lead_ns * shares[row.op] for row in rows)
    return own_ns / (all_ns or 1) * judged(profile).share("between_ops") * wall_ns(profile)


def _calls(rows: Sequence[OpStats]) -> int:
    return sum(row.calls for row in rows)


def _is_near(line: str, other: str) -> bool:
    (path, _, number), (other_path, _, other_number) = line.rpartition(":"), other.rpartition(":")
    is_numbered = number.isdecimal() and other_number.isdecimal()
    return (
        is_numbered and path == other_path and abs(int(number) - int(other_number)) <= _LOOP_LINES
    )

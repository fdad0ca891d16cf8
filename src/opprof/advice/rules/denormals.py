"""An op is much slower where it meets denormal numbers than with the same shapes and none.

Meeting them is not enough: what they cost differs by processor and by instruction, and is often
nothing. So the rule needs calls that met none, in another layer or earlier in the run.
"""

from __future__ import annotations

from collections import Counter

from opprof.advice.measures import judged_process, share_of_time
from opprof.advice.proposal import Place, Proposal
from opprof.advice.rows import judged_ops, judged_shares, rows_by
from opprof.analysis.profile import Profile
from opprof.model.breakdowns import NO_VALUE, OVERFLOW, BreakdownKey, BreakdownKind
from opprof.model.histogram import SUB_BUCKET_BITS
from opprof.model.keys import OpName

_MIN_CALLS = 4  # with denormals, and without
_MIN_SLOWDOWN = 2
_FIXES = {
    "torch": (
        "torch.set_flush_denormal(True)  # before the first op; it is per thread\n"
        "# Or, for weights: w.data[w.abs() < torch.finfo(w.dtype).tiny] = 0"
    ),
    "numpy": "array[np.abs(array) < np.finfo(array.dtype).tiny] = 0",
}


def find(profile: Profile) -> Proposal | None:
    slowdowns = _slowdowns(profile)
    costs_ns = {key: _time_with_denormals(profile, key) for key in slowdowns}
    worst = max(costs_ns, key=costs_ns.__getitem__, default=None)
    if worst is None:
        return None
    by_op: Counter[OpName] = Counter()
    for key, ns in costs_ns.items():
        # A geometric mean is a rough figure, so the bound allows for calls that are twice as fast.
        by_op[key.op] += round(ns * (1 - 0.5 / slowdowns[key]))
    layer = _main_value(profile, worst.op, "module")
    where = f" in layer {layer}" if layer else ""
    return Proposal(
        evidence=(
            f"{worst.op.name} meets denormal numbers{where}, and then "
            f"takes {slowdowns[worst]:.0f}× as long as with the same shapes and none. Such calls "
            f"are {share_of_time(profile, sum(costs_ns.values()))} of the time."
        ),
        action="Flush denormal numbers to zero.",
        fix=_FIXES[worst.op.framework],
        line=_main_value(profile, worst.op, "site"),
        costs_ns={Place(op): ns for op, ns in by_op.items()},
        changes_results=True,
    )


def _slowdowns(profile: Profile) -> dict[BreakdownKey, float]:
    """Compares the steady state's calls that met denormals with the whole run's that met none."""
    steady, ops = judged_process(profile), judged_ops(profile)
    whole = next(
        each for each in profile.processes if (each.id, each.epoch) == (steady.id, steady.epoch)
    )
    slowdowns = {}
    for key, weights in steady.breakdowns.weights.items():
        slow = weights.denormals
        if key.kind != "shape" or slow.calls < _MIN_CALLS or key.op not in ops:
            continue
        is_one_shape = "[" in key.value and not set("*?") & set(key.value)
        fast = whole.breakdowns.weights.get(key, weights).denormals
        if is_one_shape and key.op.framework in _FIXES and fast.other_calls >= _MIN_CALLS:
            buckets = slow.bucket_sum / slow.calls - fast.other_bucket_sum / fast.other_calls
            # The limit is for a damaged file.
            slowdown = 2 ** min(buckets / 2**SUB_BUCKET_BITS, 64)
            if slowdown >= _MIN_SLOWDOWN:
                slowdowns[key] = slowdown
    return slowdowns


def _time_with_denormals(profile: Profile, key: BreakdownKey) -> float:
    weights = judged_process(profile).breakdowns.weights[key]
    share = min(weights.denormals.total_ns / (weights.total_ns or 1), 1)
    rows = rows_by(profile, "shape", key.op)
    all_ns = sum(row.self_ns for row in rows if row.group == key.value)
    return share * all_ns * judged_shares(profile)[key.op]


def _main_value(profile: Profile, op: OpName, kind: BreakdownKind) -> str | None:
    """Returns the line or the layer where most of the op's time with denormals is."""
    times_ns: Counter[str] = Counter()
    for key, weights in judged_process(profile).breakdowns.weights_of(op).items():
        if key.kind == kind and weights.denormals.total_ns:
            times_ns[key.value] += weights.denormals.total_ns
    value = max(times_ns, key=times_ns.__getitem__, default=NO_VALUE)
    return None if value in (NO_VALUE, OVERFLOW[kind]) else value

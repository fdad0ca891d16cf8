"""JAX runs a computation op by op, and much of the time goes on dispatching those."""

from __future__ import annotations

from opprof.advice.measures import judged, main_line, share_of_time, wall_ns, with_cold_caches
from opprof.advice.proposal import Place, Proposal
from opprof.advice.rows import judged_ops
from opprof.analysis.compiles import is_jitted_call
from opprof.analysis.profile import Profile
from opprof.analysis.verdict.xla_pool import least_busy_share
from opprof.formats import text

_MIN_FUNCTIONS = 3
_MIN_CALLS = 20  # of each
_MIN_DISPATCH_SHARE = 0.15
# JAX's own Python is between the calls. More time than this is the program's, and would stay.
_MAX_PYTHON_PER_DISPATCH = 4
# A call that takes longer is held back by the work before it, which jitting would not remove.
_MAX_DISPATCH_NS = 2_000_000
# These run in the background meanwhile, and no fusion takes their work away.
_PRODUCTS = ("dot", "convolution")


def find(profile: Profile) -> Proposal | None:
    ops = judged_ops(profile)
    calls = {
        op: totals
        for op, totals in ops.items()
        if is_jitted_call(op)
        and totals.whole.calls >= _MIN_CALLS
        and totals.self_ns < totals.whole.calls * _MAX_DISPATCH_NS
    }
    dispatch_ns = sum(totals.self_ns for totals in calls.values())
    if len(calls) < _MIN_FUNCTIONS or dispatch_ns < _MIN_DISPATCH_SHARE * wall_ns(profile):
        return None
    python_ns = profile.verdict.causes.get("python", 0) * judged(profile).wall_ns
    costs_ns: dict[Place, float] = {Place(op): totals.self_ns for op, totals in calls.items()}
    costs_ns[Place("python")] = min(python_ns, _MAX_PYTHON_PER_DISPATCH * dispatch_ns)
    rate = sum(totals.whole.calls for totals in calls.values()) / wall_ns(profile) * 1e9
    costliest = max(calls, key=lambda op: calls[op].self_ns)
    # Fused ops also write fewer arrays, and there are fewer results to wait for.
    saved_ns = with_cold_caches(profile, costs_ns, most_of_the_rest=0.9)
    most_ns = (1 - least_busy_share(judged(profile), _PRODUCTS)) * wall_ns(profile)
    scale = min(most_ns / sum(saved_ns.values()), 1)
    return Proposal(
        evidence=(
            f"JAX dispatches about {text.count(round(rate))} separate calls a second, such as "
            f"{costliest.name}. With the Python between them they are "
            f"{share_of_time(profile, sum(costs_ns.values()))} of the time."
        ),
        action="Put the whole step in one jitted function.",
        fix="step = jax.jit(step)  # once, outside the loop, and around jax.grad too",
        line=main_line(profile, costliest),
        costs_ns={place: ns * scale for place, ns in saved_ns.items()},
        changes_results=True,
    )

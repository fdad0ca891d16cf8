"""Ops record an autograd graph, and backward never runs."""

from __future__ import annotations

from opprof.advice.measures import (
    judged,
    judged_process,
    judged_profile,
    main_line,
    share_of_time,
    with_cold_caches,
)
from opprof.advice.proposal import Place, Proposal
from opprof.analysis.op_table import OpStats
from opprof.analysis.profile import Profile
from opprof.formats import text

# Making and freeing a node takes 2 to 3 µs, and 6 µs when large ops have emptied the caches.
_MAX_NS_PER_NODE = 8_000
_MAX_FREEING_NS = 300

SWITCH_OFF = {
    "torch": "with torch.inference_mode():  # around the loop; eval() is not enough",
    "paddle": "with paddle.no_grad():  # around the loop; eval() is not enough",
}


def find(profile: Profile) -> Proposal | None:
    process = judged_process(profile)
    wholes = (each for each in profile.processes if each.id == process.id)
    if any(each.op_counters.get("nodes_run") for each in wholes):
        return None
    rows = [
        row
        for row in judged_profile(profile).ops.values()
        if row.counters.get("nodes_made") and row.framework in SWITCH_OFF
    ]
    if not rows:
        return None
    costs_ns = {Place(row.op): _most_cost_ns(row) for row in rows}
    worst = max(rows, key=_most_cost_ns)
    nodes = sum(row.counters["nodes_made"] for row in rows)
    # The graph is freed between ops, when its last tensor goes.
    between_ns = judged(profile).share("between_ops") * judged(profile).wall_ns
    costs_ns[Place("python")] = min(nodes * _MAX_FREEING_NS, between_ns / 2)
    return Proposal(
        evidence=(
            f"Ops record an autograd graph of {text.plural(nodes, 'node')}, and backward never "
            f"runs. Up to {share_of_time(profile, sum(costs_ns.values()))} of the time goes to "
            "that, outside their kernels."
        ),
        action="Switch autograd off.",
        fix=SWITCH_OFF[worst.framework],
        line=main_line(profile, worst.op),
        costs_ns=with_cold_caches(profile, costs_ns),
    )


def _most_cost_ns(row: OpStats) -> float:
    """Returns the op's time outside its kernels, as far as its nodes can account for that."""
    outside_ns = (row.phase_ns("other") or 0) + (row.phase_ns("alloc") or 0)
    return min(outside_ns, row.counters["nodes_made"] * _MAX_NS_PER_NODE)

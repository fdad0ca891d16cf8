"""Runs the rules, and keeps the proposals that are worth the user's time."""

from __future__ import annotations

import math
from collections.abc import Mapping

from opprof.advice.gpu_time import while_gpu_is_idle
from opprof.advice.measures import judged_process, wall_ns
from opprof.advice.proposal import Place, Proposal
from opprof.advice.rules import RULES
from opprof.advice.rules.growing_concat import PADDLE_JOIN
from opprof.analysis.advice import Advice
from opprof.analysis.profile import Profile
from opprof.model.lines import line_label

_MIN_COST_SHARE = 0.05
_MIN_STEADY_NS = 50_000_000  # in less time, one disturbance is a large share
_MAX_GAIN = 1000  # a larger bound would rest on a remainder that is too small to measure


def advise(profile: Profile) -> list[Advice]:
    """Returns the advice for a profile: memory that will run out, and then the largest gain."""
    if profile.verdict.wall_time is None or wall_ns(profile) < _MIN_STEADY_NS:
        return []
    advice: list[Advice] = []
    claimed_ns: list[tuple[Place, float]] = []
    for rule, find in RULES.items():
        if (proposal := find(profile)) is None:
            continue
        if proposal.costs_ns is None:
            advice.append(_as_advice(profile, rule, proposal, None))
            continue
        costs_ns = while_gpu_is_idle(profile, proposal.costs_ns)
        own_ns = _unclaimed(costs_ns, claimed_ns)
        cost_ns = sum(own_ns.values())
        # If an earlier rule explains most of the time, this one sees only a symptom of that.
        if cost_ns >= max(_MIN_COST_SHARE * wall_ns(profile), sum(costs_ns.values()) / 2):
            claimed_ns += own_ns.items()
            advice.append(_as_advice(profile, rule, proposal, cost_ns))
    return sorted(advice, key=lambda each: -math.inf if each.cost_ns is None else -each.cost_ns)


def needs_single_events(profile: Profile) -> bool:
    """Whether a rule could find more than the totals show. Those about GPUs always can."""
    for process in profile.processes:
        times_ns = [(key.op, totals.self_ns) for key, totals in process.ops.items()]
        joining_ns = sum(ns for op, ns in times_ns if op == PADDLE_JOIN)
        if process.gpu or joining_ns > _MIN_COST_SHARE * sum(ns for _, ns in times_ns):
            return True
    return False


def _unclaimed(
    costs_ns: Mapping[Place, float], claimed_ns: list[tuple[Place, float]]
) -> dict[Place, float]:
    """Takes off the costs all that earlier advice may have claimed already."""
    own_ns = {place: max(ns, 0) for place, ns in costs_ns.items()}
    for earlier, remaining_ns in claimed_ns:
        for place in filter(earlier.overlaps, own_ns):
            shared_ns = min(own_ns[place], remaining_ns)
            own_ns[place] -= shared_ns
            remaining_ns -= shared_ns
    return own_ns


def _as_advice(profile: Profile, rule: str, proposal: Proposal, cost_ns: float | None) -> Advice:
    whole_ns = wall_ns(profile)
    most_gain = None
    if cost_ns is not None and whole_ns - cost_ns > whole_ns / _MAX_GAIN:
        most_gain = whole_ns / (whole_ns - cost_ns)
    site, source = None, None
    if proposal.line is not None:
        known = profile.sites.get(proposal.line)
        site = known.label if known else line_label(proposal.line)
        source_lines = judged_process(profile).breakdowns.source_lines
        source = known.source if known else proposal.source or source_lines.get(proposal.line)
    caution = " This can change the results." if proposal.changes_results else ""
    return Advice(
        rule=rule,
        text=f"{proposal.evidence} {proposal.action}{caution}",
        evidence=proposal.evidence,
        action=proposal.action,
        fix=proposal.fix,
        site=site,
        source=source,
        cost_ns=None if cost_ns is None else round(min(cost_ns, whole_ns)),
        most_gain=most_gain,
        changes_results=proposal.changes_results,
        settings=proposal.settings,
    )

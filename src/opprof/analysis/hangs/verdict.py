"""Turns a hang into the verdict `stuck`, or `waiting` if what it waits for may be at work."""

from __future__ import annotations

from opprof.analysis.hangs.parties import Hang
from opprof.analysis.verdict.rules import Verdict


def stuck_verdict(hang: Hang) -> Verdict:
    stalls = [each.stall for each in hang.processes if each.stall]
    evidence = {
        "waiters": list(hang.waiters),
        "awaited": list(hang.awaited),
        "is_certain": hang.is_certain,
        "has_ended": stalls[0].outcome != "ongoing",
        "threads": len(stalls[0].threads),
        "why_no_stacks": next(filter(None, (each.why_no_stacks for each in stalls)), None),
    }
    if hang.may_end:
        evidence["hang"] = hang.code
        return Verdict("held-up", evidence, "waiting", rank=_rank_at_fault(hang))
    return Verdict(hang.code, evidence, "stuck", rank=_rank_at_fault(hang))


def _rank_at_fault(hang: Hang) -> int | None:
    if hang.code != "stuck-in-collective":
        return hang.waiters[0].rank
    return hang.awaited[0].rank if hang.awaited else None

"""Finds where a thread is blocked, from the time between ops that precedes each line's ops."""

from __future__ import annotations

from collections import Counter

from opprof.analysis.verdict.wall_time import WallTime
from opprof.model.breakdowns import NO_VALUE, OVERFLOW, UNREAD


def line_after_sleep(wall: WallTime, asleep: float) -> str | None:
    """Returns the line whose ops follow over half of the sleep. `asleep` is a share."""
    process, thread = wall.process, wall.own_thread
    # Lines are not kept by thread, so the gaps of an op that others call too may be theirs.
    of_others = {key.op for key in process.ops if key.thread != thread}
    leads_ns: Counter[str] = Counter()
    for key, weights in process.breakdowns.weights.items():
        if key.kind == "site" and key.op not in of_others:
            leads_ns[key.value] += weights.lead_ns
    awake = max(wall.share("between_ops") - asleep, 0)
    for line, ns in leads_ns.most_common(1):
        is_line = line not in (NO_VALUE, UNREAD, OVERFLOW["site"])
        if is_line and ns / wall.wall_ns - awake > asleep / 2:
            return line
    return None

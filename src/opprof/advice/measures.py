"""Figures that several rules need. Rules run only for a profile with a judged thread."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from opprof.advice.proposal import Place
from opprof.analysis.op_table import op_stats
from opprof.analysis.profile import Profile
from opprof.analysis.verdict.wall_time import WallTime
from opprof.formats import text
from opprof.model.breakdowns import OVERFLOW, UNREAD
from opprof.model.keys import OpName
from opprof.model.process import Process
from opprof.model.totals import Phase

_MOST_COOLING = 0.12


def judged(profile: Profile) -> WallTime:
    """Returns the steady state of the thread that the verdict is about."""
    assert profile.verdict.wall_time is not None
    return profile.verdict.wall_time


def judged_process(profile: Profile) -> Process:
    return judged(profile).process


def judged_profile(profile: Profile) -> Profile:
    """Returns the steady state of that thread's process alone, so that ranks are not added up."""
    return replace(profile, processes=(judged_process(profile),))


def wall_ns(profile: Profile) -> int:
    return judged(profile).wall_ns


def share_of_time(profile: Profile, ns: float) -> str:
    """Formats a time as a percentage of the steady state."""
    return text.percent(min(ns / wall_ns(profile), 1), 0)


def with_cold_caches(
    profile: Profile, costs_ns: Mapping[Place, float], most_of_the_rest: float = 0.5
) -> dict[Place, float]:
    """Adds what a mistake costs the rest of the program, whose caches it empties again and again.

    That was measured at up to 8% of the mistake's own time. It decides the gain where little else
    is left, so a bound has to allow for it.
    """
    own_ns = sum(costs_ns.values())
    extra_ns = min(_MOST_COOLING * own_ns, most_of_the_rest * max(wall_ns(profile) - own_ns, 0))
    return {place: ns * (1 + extra_ns / (own_ns or 1)) for place, ns in costs_ns.items()}


def main_line(profile: Profile, op: OpName | None, phase: Phase | None = None) -> str | None:
    """Returns the line with most of an op's time, or of its time in one phase."""
    if op is None:
        return None
    times_ns = {
        row.group: (row.phase_ns(phase) or 0) if phase else row.self_ns
        for row in op_stats([judged_process(profile)], "line", only=op)
        if isinstance(row.group, str) and row.group not in (OVERFLOW["site"], UNREAD)
    }
    return max(times_ns, key=times_ns.__getitem__, default=None)

"""The verdict and its evidence, for the top of the report."""

from __future__ import annotations

from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.text import causes
from opprof.formats.text.summaries import (
    describe_judged,
    describe_other_threads,
    describe_scheduling,
    has_startup,
    has_tail,
)


def verdict_lines(profile: Profile) -> list[str]:
    if profile.hang:
        return [profile.verdict.text]
    verdict = profile.verdict
    if not verdict.is_worth_stating:
        return []
    lines = [text.printable(verdict.text)]
    if wall := verdict.wall_time:
        who = describe_judged(profile).capitalize()
        shares = ", ".join(causes.describe_shares(verdict.causes, with_details=True))
        lines.append(f"{who}, over {text.duration(wall.wall_ns)}: {shares}")
        own = f"It was {describe_scheduling(wall)}." if wall.scheduling else ""
        lines.append(f"{own} {describe_other_threads(verdict)}".strip())
    if has_startup(verdict):
        lines.append(
            f"Start-up took {text.duration(verdict.startup_ns)} ({_in_startup(profile)}), "
            f"and is not part of the verdict.{_before_first_op(profile)}"
        )
    if has_tail(verdict):
        lines.append(
            f"The last {text.duration(verdict.tail_ns)} came after the main loop, and are not part "
            "of the verdict."
        )
    return list(filter(None, lines))


def _before_first_op(profile: Profile) -> str:
    """Explains why start-up and the loop add up to more than the duration in the heading."""
    wall = profile.verdict.wall_time
    judged = (wall.process.id, wall.process.epoch) if wall else None
    ns = sum(each.startup_ns for each in profile.processes if (each.id, each.epoch) == judged)
    if not 0 < ns <= profile.verdict.startup_ns:
        return ""
    part = "it" if ns > 0.99 * profile.verdict.startup_ns else f"its first {text.duration(ns)}"
    return f" The time in the heading leaves {part} out."


def _in_startup(profile: Profile) -> str:
    verdict, usual = profile.verdict, "imports, loading, first calls"
    functions = verdict.wall_time.process.compiled.functions if verdict.wall_time else ()
    # A compile after the loop would be counted too, so there must be little time after it.
    compiling_ns = sum(each.total_ns for each in functions) - (verdict.between_ops.compile_ns or 0)
    if verdict.tail_ns > compiling_ns / 10 or not 0.1 < compiling_ns / verdict.startup_ns <= 1:
        return usual
    return f"{text.duration(compiling_ns)} of compiling; {usual}"

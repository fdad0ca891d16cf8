"""Answers "is it faster?" as a stopwatch would. See docs/reference/diff.md."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from opprof.analysis.diff.run import TimedRun
from opprof.analysis.diff.total_noise import between_runs, from_other_programs, within_runs
from opprof.analysis.op_table import OpStats
from opprof.model.keys import OpName

# "work" is the wall time for equal work. It is only ever a second basis.
Basis = Literal["step", "wall", "rate", "work"]
TotalVerdict = Literal["faster", "slower", "same", "inconclusive"]

MIN_CHANGE = 0.05

_CALL_RATIO_TOLERANCE = 0.02
_OTHER_STORY = math.log(1.1)
# Two recordings that --duration has ended are this close in length.
_SAME_DURATION_NS = 150_000_000
_MIN_TAIL_CHANGE_NS = 100_000_000  # a process's end is known only to within a poll or two
_MIN_TAIL_EFFECT = 0.02
# On a busy machine the interpreter's own exit can take twice as long, and more if it is short.
_SLOW_EXIT_NS, _LONGEST_EXIT_NS = 400_000_000, 1_000_000_000


@dataclass(frozen=True, slots=True)
class Total:
    """A time in both runs, with no drift taken out."""

    basis: Basis
    before_ns: float
    after_ns: float
    noise: float  # the largest slowdown that chance could explain, as a fraction
    # Each run's time from its steady state to its end, if the total includes that
    tails_ns: tuple[int, int] | None = None

    @property
    def change(self) -> float:
        return self.after_ns / self.before_ns - 1

    @property
    def verdict(self) -> TotalVerdict:
        return verdict_of(self.change, self.noise)


class Headline(NamedTuple):
    total: Total | None  # None if the runs have nothing in common
    second: Total | None = None  # on another basis, if that tells another story


def exceeds(change: float, noise: float) -> bool:
    """Returns whether a change is beyond the noise. Halving counts as much as doubling."""
    return change <= -1 or abs(math.log1p(change)) > math.log1p(noise)


def verdict_of(change: float, noise: float) -> TotalVerdict:
    if exceeds(change, noise):
        return "slower" if change > 0 else "faster"
    return "same" if abs(change) < MIN_CHANGE else "inconclusive"


def headline(before: TimedRun, after: TimedRun) -> Headline:
    known = [total for basis in bases([before, after]) if (total := _total(basis, before, after))]
    if not known:
        return Headline(None)
    first, *others = (_with_tails(each, before, after) for each in known)
    if before.is_often_idle or after.is_often_idle:
        others = [each for each in others if each.basis != "work"]
    return Headline(first, next((each for each in others[:1] if _disagree(first, each)), None))


def as_compared(total: Total | None, runs: Sequence[TimedRun]) -> Sequence[TimedRun]:
    """Returns the parts of the runs that the total covers."""
    return [run.with_tail for run in runs] if total and total.tails_ns else runs


def bases(runs: Sequence[TimedRun]) -> list[Basis]:
    """Returns the bases that apply to all these runs, the best first."""
    steps = [run.steady.steps for run in runs]
    kinds = {each.kind if each else None for each in steps}
    has_steps = len(kinds) == 1 and None not in kinds
    if _ran_to_their_ends(runs):
        if has_steps:
            return ["step", "wall"] if kinds == {"marked"} else ["wall", "step"]
        # With equal work, the time per call says nothing that the rows of the ops do not.
        is_equal_work = all(work_ratio(runs[0], run) == 1 for run in runs)
        return ["wall"] if is_equal_work else ["wall", "rate"]
    return ["step", "work"] if has_steps else ["rate", "work"]


def times_ns(basis: Basis, runs: Sequence[TimedRun]) -> list[float]:
    """Returns each run's time on a basis, or 0. The first run gives the mix of ops, or the work."""
    if basis == "step" and (counts := steps_in_a_row(runs)):
        return [run.wall_ns / count for run, count in zip(runs, counts, strict=True)]
    if basis == "step":
        return [run.steady.steps.totals.whole.ave_ns if run.steady.steps else 0 for run in runs]
    if basis == "rate":
        mix = mix_of(runs)
        return [sum(per_call_ns(run, mix).values()) for run in runs]
    return [run.wall_ns / each for run, each in zip(runs, units_of(basis, runs), strict=True)]


def steps_in_a_row(runs: Sequence[TimedRun]) -> list[int] | None:
    """Returns the runs' numbers of steps if a step's time is to include the work until the next.

    A stopwatch round a loop also times what is done with a model's result. A server's wait for the
    next request is no part of a step.
    """
    counts = [count for run in runs if (count := run.steps_in_a_row)]
    return counts if len(counts) == len(runs) else None


def units_of(basis: Basis, runs: Sequence[TimedRun]) -> list[float]:
    """Returns how many steps, whole runs or first runs' worth of work each steady state holds."""
    if basis == "step":
        return [run.steady.steps.count if run.steady.steps else math.inf for run in runs]
    if basis == "wall":
        return [run.steady_share for run in runs]
    return [_call_ratio(runs[0].steady_rows, run.steady_rows) or math.inf for run in runs]


def mix_of(runs: Sequence[TimedRun]) -> dict[OpName, float]:
    """Returns each op's share of the first run's calls, for the ops that all the runs have."""
    rows = runs[0].steady_rows
    shared = [op for op in rows if all(op in run.steady_rows for run in runs)]
    calls = sum(rows[op].calls for op in shared)
    return {op: rows[op].calls / calls for op in shared}


def per_call_ns(run: TimedRun, mix: Mapping[OpName, float]) -> dict[OpName, float]:
    """Returns what each op adds to the time of an average call in this mix."""
    rows = run.steady_rows
    return {op: share * rows[op].self_ns / rows[op].calls for op, share in mix.items()}


def work_ratio(before: TimedRun, after: TimedRun) -> float:
    """Returns how many times the first run's work the second did, judged by the calls."""
    return _call_ratio(before.rows, after.rows) or 1


def _total(basis: Basis, before: TimedRun, after: TimedRun) -> Total | None:
    before_ns, after_ns = times_ns(basis, [before, after])
    if before_ns <= 0 or after_ns <= 0:
        return None
    covers_wall_time = basis != "rate" and (basis != "step" or _steps_fill(before, after))
    within = within_runs(before, after, in_ops_only=not covers_wall_time)
    crowding = from_other_programs(before, after) * (1 if after_ns > before_ns else -1)
    from_cuts = [run.steady_share_error for run in (before, after) if basis == "wall"]
    log_noise = math.hypot(within, between_runs(before, after), *from_cuts) + max(crowding, 0)
    return Total(basis, before_ns, after_ns, math.expm1(log_noise))


def _with_tails(total: Total, before: TimedRun, after: TimedRun) -> Total:
    """Adds what follows the steady state to a wall time, if that has changed.

    A tail that is the same in both runs would only dilute the change of the main loop.
    """
    if total.basis != "wall":
        return total
    tails_ns = before.until_exit_ns, after.until_exit_ns
    shorter_ns, longer_ns = sorted((before.after_last_op_ns, after.after_last_op_ns))
    exit_ns = min(longer_ns - shorter_ns, max(shorter_ns, _SLOW_EXIT_NS), _LONGEST_EXIT_NS)
    by_chance_ns = _MIN_TAIL_CHANGE_NS + exit_ns + total.noise * min(tails_ns)
    least_ns = max(by_chance_ns, _MIN_TAIL_EFFECT * total.before_ns)
    if abs(tails_ns[1] - tails_ns[0]) <= least_ns:
        return total
    # One steady state may only have ended sooner, which the total allows for already.
    before_ns, after_ns = before.wall_with_tail_ns, after.wall_with_tail_ns
    if abs((after_ns - before_ns) - (total.after_ns - total.before_ns)) <= least_ns:
        return total
    return replace(total, before_ns=before_ns, after_ns=after_ns, tails_ns=tails_ns)


def _steps_fill(*runs: TimedRun) -> bool:
    """Returns whether the runs are in a step nearly all the time, unlike a server that idles."""
    steps = ((run.steady.steps, run.wall_ns) for run in runs)
    return bool(steps_in_a_row(runs)) or all(
        each and each.totals.whole.total_ns >= 0.8 * wall_ns for each, wall_ns in steps
    )


def _disagree(first: Total, second: Total) -> bool:
    if second.tails_ns and second.verdict in ("faster", "slower"):
        return True
    distance = abs(math.log1p(first.change) - math.log1p(second.change))
    has_moved = {first.verdict, second.verdict} & {"faster", "slower"}
    return bool(has_moved) and distance > max(_OTHER_STORY, math.log1p(second.noise))


def _ran_to_their_ends(runs: Sequence[TimedRun]) -> bool:
    # A run that failed has not done the other's work, unless that one always ends so too.
    exit_codes = {run.profile.exit_code or 0 for run in runs}
    was_signalled = max(exit_codes) > 128
    if not all(run.is_whole for run in runs) or len(exit_codes) > 1 or was_signalled:
        return False
    if not any(run.is_from_older_version for run in runs):
        return True
    # Such a snapshot does not say whether --duration ended it. Equal lengths give that away.
    durations_ns = [run.profile.duration_ns for run in runs]
    are_equally_long = max(durations_ns) - min(durations_ns) < _SAME_DURATION_NS
    return not are_equally_long or all(work_ratio(runs[0], run) == 1 for run in runs)


def _call_ratio(before: Mapping[OpName, OpStats], after: Mapping[OpName, OpStats]) -> float | None:
    """Returns the ratio of calls that most ops share. Ops with many calls weigh more."""
    pairs = [(before[op].calls, after[op].calls) for op in before if op in after]
    if not pairs:
        return None
    votes = [(new / old, math.log1p(min(old, new))) for old, new in pairs]

    def support(ratio: float) -> tuple[float, float]:
        near = sum(
            weight for other, weight in votes if abs(other / ratio - 1) <= _CALL_RATIO_TOLERANCE
        )
        return near, -abs(math.log(ratio))

    best = max({ratio for ratio, _ in votes}, key=support)
    agreeing = [
        (old, new) for old, new in pairs if abs(new / old / best - 1) <= _CALL_RATIO_TOLERANCE
    ]
    return sum(new for _, new in agreeing) / sum(old for old, _ in agreeing)

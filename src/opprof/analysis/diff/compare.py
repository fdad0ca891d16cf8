"""Compares two profiles: the total, and the ops that explain it. See docs/reference/diff.md."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opprof.analysis.diff.costs import costs
from opprof.analysis.diff.environment import Difference, differences
from opprof.analysis.diff.gpu import GpuWork, gpu_total
from opprof.analysis.diff.memory import MemoryChange, memory_change
from opprof.analysis.diff.ops import OpChange, OpJudge
from opprof.analysis.diff.run import TimedRun
from opprof.analysis.diff.total import Total, headline, work_ratio
from opprof.analysis.diff.total_noise import between_runs
from opprof.analysis.profile import Profile, Readers
from opprof.errors import OpprofError
from opprof.model.reprs import ShortTuple
from opprof.model.steps import STEP_PARTS, StepPart


class Times(NamedTuple):
    before_ns: float
    after_ns: float

    @property
    def change(self) -> float | None:
        return self.after_ns / self.before_ns - 1 if self.before_ns else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Diff:
    """What `opprof.diff` returns. Pairs hold the first run's figure, then the second's."""

    total: Total | None  # None if the runs have nothing in common
    second_total: Total | None  # on another basis, if that tells another story
    gpu_total: Total | None
    startup: Times | None  # None unless both runs were watched from their start
    tail: Times  # from the end of the steady state to the last op
    tail_beyond_total: Times  # less what the total may hold, as it is scaled to all the loop
    between_ops: Times | None  # the part of the total that is in no op
    step_parts: Mapping[StepPart, Times]  # empty unless both runs have steps alike, with parts
    ops: tuple[OpChange, ...]  # the largest effect first
    environment: tuple[Difference, ...]
    memory: MemoryChange | None  # None unless it was read in both runs
    drift: float | None  # None with too few ops to tell
    between_runs: float  # the part of the noise that no single run shows, as a logarithm
    work_ratio: float  # how many times the first run's work the second did
    steps: tuple[int, ...] | None  # how many each run has
    parallelism: tuple[float, ...]  # how many threads share the wall time's work, on average
    waiting_for_cpu: tuple[float | None, ...]  # as a share of the driving thread's time
    coverage: float  # the lesser share of a run's time in ops that is in ops that both have
    warnings: tuple[str, ...]
    complete: tuple[bool | None, bool | None]
    sources: frozenset[Readers]  # who may read the files of both runs

    @property
    def between_ops_effect(self) -> float | None:
        if self.total is None or self.between_ops is None:
            return None
        return (self.between_ops.after_ns - self.between_ops.before_ns) / self.total.before_ns

    def op(self, name: str) -> OpChange:
        """Returns an op by its name, or by "framework:name"."""
        found = [each for each in self.ops if name in (each.name, ":".join(each.op[::-1]))]
        if len(found) == 1:
            return found[0]
        if found:
            names = " or ".join(":".join(each.op[::-1]) for each in found)
            raise OpprofError(f"several frameworks have an op called {name}. Write {names}.")
        similar = [each.name for each in self.ops if name.lower() in each.name.lower()]
        remedy = f"Did you mean {similar[0]}?" if similar else "`opprof report` lists their ops."
        raise OpprofError(f"neither run has an op called {name}. {remedy}")

    # The formats import this module, so these methods import them only when they are called.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page of `opprof diff --format html`."""
        from opprof.formats.html import pages

        pages.save_diff_page(self, os.path.expanduser(path))

    def _repr_html_(self) -> str | None:
        from opprof.formats.html import fragments

        return None if self.total is None else fragments.diff_fragment(self)

    def _repr_mimebundle_(self, **_filters: object) -> dict[str, str]:
        from opprof.formats import display

        return {"text/plain": display.diff_text(self)}

    def __repr__(self) -> str:
        if self.total is None:
            return "<Diff: nothing in common>"
        return f"<Diff: {self.total.verdict}, {self.total.change:+.1%} by {self.total.basis}>"


def require_comparable(before_nested: bool, after_nested: bool) -> None:
    if before_nested != after_nested:
        raise OpprofError(
            "cannot compare profiles recorded with and without --nested, because their rows mean "
            "different things. Record them alike. A trace is nested if it is opened with --nested."
        )


def compare(before: Profile, after: Profile) -> Diff:
    require_comparable(before.nested, after.nested)
    for side, profile in (("first", before), ("second", after)):
        if not profile.ops:
            raise OpprofError(f"the {side} profile has no ops to compare. Record it again.")
    old, new = runs = _timed_alike(before, after)
    total, second_total = headline(old, new)
    steps = tuple(each.steps.count for each in (before, after) if each.steps)
    is_by_step = total is not None and total.basis == "step"
    is_by_wall = total is not None and total.basis == "wall"
    work = steps[1] / steps[0] if is_by_step else work_ratio(old, new)
    split = costs(total, runs)
    gpus = [GpuWork(run) for run in runs]
    judge = OpJudge(runs, total, split, gpus, work)
    changes = map(judge.judge, sorted({*old.rows, *new.rows}))
    return Diff(
        total=total,
        second_total=second_total,
        gpu_total=gpu_total(total, runs, gpus) if total else None,
        startup=_times(old.startup_ns, new.startup_ns),
        tail=Times(old.tail_ns, new.tail_ns),
        tail_beyond_total=Times(
            *(run.tail_beyond_loop_ns if is_by_wall else run.tail_ns for run in runs)
        ),
        between_ops=_times(*(each.between_ns for each in split)),
        step_parts=_step_parts(old, new) if is_by_step or work == 1 else {},
        ops=ShortTuple(sorted(changes, key=_importance, reverse=True)),
        environment=differences(old, new),
        memory=memory_change(before, after),
        drift=judge.drift,
        between_runs=between_runs(old, new),
        work_ratio=work,
        steps=steps if len(steps) == len(runs) else None,
        parallelism=tuple(each.parallelism for each in split),
        waiting_for_cpu=(old.waiting_for_cpu, new.waiting_for_cpu),
        coverage=min(_coverage(old, new), _coverage(new, old)),
        warnings=_warnings(before, after),
        complete=(before.complete, after.complete),
        sources=before.sources | after.sources,
    )


def _timed_alike(*profiles: Profile) -> Sequence[TimedRun]:
    """Leaves start-up in both runs if one is too old to tell it from the steady state."""
    runs = [TimedRun(profile) for profile in profiles]
    if any(run.is_from_older_version and run.steady is run.profile for run in runs):
        return [TimedRun(profile, has_steady_state=False) for profile in profiles]
    return runs


def _step_parts(before: TimedRun, after: TimedRun) -> dict[StepPart, Times]:
    old, new = before.steady.steps, after.steady.steps
    if old is None or new is None or old.kind != new.kind:
        return {}
    if old.split_ns["other"] is None or new.split_ns["other"] is None:  # it was not split
        return {}
    parts = {part: Times(old.split_ns[part] or 0, new.split_ns[part] or 0) for part in STEP_PARTS}
    parts = {part: times for part, times in parts.items() if any(times)}
    return {} if parts.keys() <= {"forward", "other"} else parts


def _importance(change: OpChange) -> tuple[float, int]:
    return abs(change.effect), max(row.self_ns for row in change.steady if row)


def _times(before_ns: float | None, after_ns: float | None) -> Times | None:
    return None if before_ns is None or after_ns is None else Times(before_ns, after_ns)


def _coverage(run: TimedRun, other: TimedRun) -> float:
    rows = run.steady_rows
    shared_ns = sum(row.self_ns for op, row in rows.items() if op in other.steady_rows)
    return shared_ns / (sum(row.self_ns for row in rows.values()) or 1)


def _warnings(before: Profile, after: Profile) -> tuple[str, ...]:
    sides = {"before": before, "after": after}
    failures = [
        f"{side}: The program ended with exit status {profile.exit_code}."
        for side, profile in sides.items()
        if profile.exit_code
    ]
    shared = [each for each in before.warnings if each in after.warnings]
    own = [
        f"{side}: {each}"
        for side, profile in sides.items()
        for each in profile.warnings
        if each not in shared
    ]
    return (*failures, *own, *(f"both: {each}" for each in shared))

"""One side of a comparison: the part of a profile that is compared, and how long it took."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from opprof.analysis.op_table import OpStats
from opprof.analysis.profile import Profile
from opprof.analysis.steady.state import steady_parts
from opprof.model.keys import OpName
from opprof.model.process import Process

Span = tuple[int, int]  # a start and an end in Unix time

# A process with less than this share of the busiest one's time in ops does not set the wall time.
_MIN_SHARE_OF_OPS = 0.2
_MIN_AWAKE = 0.9
_MIN_IDLE = 0.1
_MIN_STEPS = 20  # so that a part of a step at each end hardly matters


class _Share(NamedTuple):
    share: float
    calls: int  # in the steady state


class TimedRun:
    def __init__(
        self, profile: Profile, *, has_steady_state: bool = True, part: Profile | None = None
    ) -> None:
        """`part` is compared in place of the steady state."""
        self.profile = profile
        steady = part or (profile.steady if has_steady_state else profile)
        self.steady = steady if steady.ops else profile
        self.rows = by_op(profile)
        self.steady_rows = by_op(self.steady)

    @property
    def is_whole(self) -> bool:
        """Whether the recording holds the program from its first op to its own end."""
        profile = self.profile
        known = {process.is_whole_run for process in profile.processes}
        # Older snapshots do not say. Those of an attached process have no exit code.
        is_launched = profile.exit_code is not None or None not in known
        return is_launched and False not in known and profile.complete is not False

    @property
    def is_from_older_version(self) -> bool:
        return self.profile.exit_code is not None and any(
            process.is_whole_run is None for process in self.profile.processes
        )

    @cached_property
    def driver(self) -> tuple[Process, int] | None:
        """The steady part of the process that drives the program, and that process's thread."""
        if (judged := self.profile.verdict.wall_time) is None:
            return None
        return _same(self.steady, judged.process), judged.thread

    @cached_property
    def driving_process(self) -> Process:
        return self.driver[0] if self.driver else max(self.steady.processes, key=_in_ops_ns)

    @cached_property
    def wall_ns(self) -> int:
        """The time from the steady state's first op to its last, over the main processes."""
        return covered_ns(self._main_spans)

    @cached_property
    def _main_spans(self) -> list[Span]:
        enough_ns = _MIN_SHARE_OF_OPS * max(map(_in_ops_ns, self.steady.processes))
        return [
            active_span(process)
            for process in self.steady.processes
            if process.id == self.driving_process.id or _in_ops_ns(process) >= max(enough_ns, 1)
        ]

    @property
    def steady_share(self) -> float:
        """The share of the main loop's calls that the steady state holds.

        Its bounds fall on polls, so they leave out more steps in one run than in another.
        """
        return self._share_of_run.share

    @property
    def steady_share_error(self) -> float:
        """How far that share may be off, relatively. A poll can fall anywhere between two calls."""
        share, calls = self._share_of_run
        return 1 / calls if share < 1 else 0

    @cached_property
    def _share_of_run(self) -> _Share:
        return self._share_of({op: row.calls for op, row in self.rows.items()})

    def _share_of(self, calls: Mapping[OpName, int]) -> _Share:
        """Returns the steady state's share of these calls, for the median op by time."""
        shares = sorted(
            (_Share(row.calls / calls[op], row.calls), row.self_ns)
            for op, row in self.steady_rows.items()
        )
        remaining_ns = sum(ns for _, ns in shares) / 2
        for share, ns in shares:
            if (remaining_ns := remaining_ns - ns) <= 0:
                return share
        return _Share(1.0, 0)

    def steady_share_of(self, op: OpName) -> float:
        """The same for one op. A last validation that is left out has none of backward's calls."""
        row = self.steady_rows.get(op)
        return max(self.steady_share, row.calls / self.rows[op].calls if row else 0)

    @cached_property
    def steps_in_a_row(self) -> int | None:
        """How many calls of its model the driving thread made, if it never rests between them."""
        process, thread = self.driver or (self.driving_process, -1)
        steps, time = process.steps, process.thread_times.get(thread)
        if steps is None or time is None or steps.kind not in ("model", "backward"):
            return None
        whole = steps.totals.whole
        is_awake = time.on_cpu_ns + (time.runnable_ns or 0) >= _MIN_AWAKE * time.watched_ns > 0
        do_overlap = whole.total_ns > self.wall_ns * 1.05  # as on several threads
        return whole.calls if is_awake and not do_overlap and whole.calls >= _MIN_STEPS else None

    @property
    def startup_ns(self) -> int | None:
        """The time from the process's start to the steady state; None if it was not watched."""
        process = self.driving_process
        is_launched = self.profile.exit_code is not None and not self.is_from_older_version
        return process.startup_ns if is_launched or self.whole_of(process).startup_ns else None

    @property
    def tail_ns(self) -> int:
        """The time from the end of the steady state to the last op."""
        process = self.driving_process
        return max(active_span(self.whole_of(process))[1] - active_span(process)[1], 0)

    @property
    def tail_beyond_loop_ns(self) -> float:
        """What is left of the tail without the time that the loop's other calls may have taken."""
        return max(self.tail_ns - self.wall_ns * (1 / self.steady_share - 1), 0)

    @cached_property
    def with_tail(self) -> TimedRun:
        """The same run, compared from the start of its steady state to its last op."""
        if self.steady is self.profile:
            return self
        parts = steady_parts(self.profile.processes, with_tail=True)
        return TimedRun(self.profile, part=replace(self.profile, processes=parts))

    @property
    def until_exit_ns(self) -> int:
        """The time from the end of the steady state until the job's last process ended."""
        return max(self._exit_ns - max(end_ns for _, end_ns in self._main_spans), 0)

    @property
    def after_last_op_ns(self) -> int:
        return max(self._exit_ns - max(active_span(each)[1] for each in self.profile.processes), 0)

    @property
    def _exit_ns(self) -> int:
        return max(each.end_ns + each.wall_offset_ns for each in self.profile.processes)

    @property
    def wall_with_tail_ns(self) -> float:
        """The time from the steady state to the exit, scaled for the loop's calls in start-up."""
        later = self.with_tail.steady_rows
        until_tail = {
            op: row.calls + self.rows[op].calls - later.get(op, row).calls
            for op, row in self.steady_rows.items()
        }
        return self.wall_ns / self._share_of(until_tail).share + self.until_exit_ns

    @property
    def is_often_idle(self) -> bool:
        """Whether it is a server whose wall time depends on how often it is asked."""
        return self.profile.verdict.causes.get("requests", 0) >= _MIN_IDLE

    @property
    def waiting_for_cpu(self) -> float | None:
        """The share of its time in which the driving thread was ready to run but had no CPU."""
        judged = self.profile.verdict.wall_time
        return judged.scheduling.waiting_for_cpu if judged and judged.scheduling else None

    def whole_of(self, part: Process) -> Process:
        return _same(self.profile, part)


def by_op(profile: Profile) -> dict[OpName, OpStats]:
    return {row.op: row for row in profile.ops.values() if row.calls}


def active_span(process: Process) -> Span:
    """Returns when the process's first op began, and when its last op or GPU work ended."""
    # A steady state also lists the threads that ended before it, such as those that load weights.
    with_ops = {key.thread for key in process.ops}
    times = [time for thread, time in process.thread_times.items() if thread in with_ops]
    start_ns = min((time.start_ns for time in times), default=process.start_ns)
    end_ns = max((time.end_ns for time in times), default=process.end_ns)
    if process.gpu and len(process.gpu.events):
        end_ns = max(end_ns, int(process.gpu.ends_ns.max()))
    return start_ns + process.wall_offset_ns, max(end_ns, start_ns) + process.wall_offset_ns


def covered_ns(spans: Iterable[Span]) -> int:
    total_ns, covered_until = 0, -(2**63)
    for start_ns, end_ns in sorted(spans):
        total_ns += max(end_ns - max(start_ns, covered_until), 0)
        covered_until = max(covered_until, end_ns)
    return total_ns


def _in_ops_ns(process: Process) -> int:
    return sum(totals.self_ns for totals in process.ops.values())


def _same(profile: Profile, process: Process) -> Process:
    key = process.id, process.epoch
    return next(each for each in profile.processes if (each.id, each.epoch) == key)

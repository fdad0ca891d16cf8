"""Decides how often a process is read.

A glance reads a few counters, and a poll reads everything. The program keeps its own totals, so a
rare poll loses no call. Polls only set how finely the run's history is known, and that needs to be
fine only in proportion to the length of the run.
"""

from __future__ import annotations

from opprof.sampler.checkpoints import Activity

SHORTEST_PERIOD_NS = 40_000_000
_LONGEST_GLANCE_PERIOD_NS = 250_000_000
_LONGEST_POLL_PERIOD_NS = 2_000_000_000
# Each glance delays a step of a model that uses every core. At four a second, they would set the
# p99 of steps of a few milliseconds. So a long run without a break gets fewer.
_LONGEST_GLANCE_PERIOD_IN_A_LOOP_NS = 1_000_000_000
# The periods are these shares of the time for which the present phase of the program has run.
_GLANCE_SHARE, _POLL_SHARE = 1 / 100, 1 / 32
# More time without ops is not counted, so that a short loop after a long wait is seen in detail.
_LONGEST_GAP_NS = 500_000_000
_NEW_PHASE_GROWTH = 1.1  # in the number of rows


class Schedule:
    def __init__(self, now_ns: int) -> None:
        self._at_phase_start = Activity(0, 0, 0, 0)
        self._phase_start_ns = now_ns
        self._busy_ns = 0
        self._last_op_ns = now_ns
        self._last_break_ns = now_ns
        self._polled_ns = 0
        self._polled_with_ops_ns = 0
        self._long_steps_ns = 0
        self._has_new_long_step = False

    def note_ops(self, now_ns: int, activity: Activity) -> None:
        """Takes note that ops have ended. New kinds of op, or of step, begin a new phase."""
        start = self._at_phase_start
        has_new_steps = activity.first_step_ns != start.first_step_ns
        if has_new_steps or activity.rows > start.rows * _NEW_PHASE_GROWTH:
            self._at_phase_start = activity
            self._phase_start_ns = now_ns
            self._busy_ns = 0
        else:
            self._busy_ns += min(now_ns - self._last_op_ns, _LONGEST_GAP_NS)
        self._last_op_ns = now_ns

    def note_break(self, now_ns: int) -> None:
        """Takes note that the program is not in an unbroken loop on the CPU."""
        self._last_break_ns = now_ns

    def note_long_steps(self, total_ns: int) -> None:
        """Takes the time in the long steps that are kept.

        A poll follows each new one, so that the kernel's counts can be told apart by step.
        """
        self._has_new_long_step |= total_ns != self._long_steps_ns
        self._long_steps_ns = total_ns

    def note_poll(self, now_ns: int, *, has_run_ops: bool) -> None:
        self._polled_ns = now_ns
        if has_run_ops:
            self._polled_with_ops_ns = now_ns
            self._has_new_long_step = False

    def glance_period_ns(self, now_ns: int) -> float:
        unbroken_ns = self._last_op_ns - max(self._phase_start_ns, self._last_break_ns)
        if unbroken_ns * _POLL_SHARE > _LONGEST_GLANCE_PERIOD_NS:
            return min(unbroken_ns * _POLL_SHARE, _LONGEST_GLANCE_PERIOD_IN_A_LOOP_NS)
        period_ns = (now_ns - self._phase_start_ns) * _GLANCE_SHARE
        return min(max(period_ns, SHORTEST_PERIOD_NS), _LONGEST_GLANCE_PERIOD_NS)

    def is_poll_due(self, now_ns: int, *, has_run_ops: bool) -> bool:
        """Prefers a moment just after an op, as only then are the threads' CPU times read."""
        if not has_run_ops:
            return now_ns - self._polled_ns >= _LONGEST_POLL_PERIOD_NS
        period_ns = min(self._busy_ns * _POLL_SHARE, _LONGEST_POLL_PERIOD_NS)
        return self._has_new_long_step or now_ns - self._polled_with_ops_ns >= period_ns

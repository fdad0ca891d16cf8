"""Finds where a process's main loop begins and ends. See docs/reference/verdict.md."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from opprof.model.keys import OpName
from opprof.model.process import Process

# So many first steps may be slow because they compile, tune or fill caches.
MAX_FIRST_STEPS = 4
# With more of the work after the last step, what follows is no tail.
MAX_WORK_AFTER_STEPS = 1 / 3

_MIN_STEPS = 3
_MIN_CALLS = 3
_MIN_WORK_IN_STEPS = 0.1
_MAX_WORK_IN_START_UP = 0.05
_MAX_WORK_IN_TAIL = 0.02
_MIN_DELAY_NS = 20_000_000
_SLOW_FACTOR = 3
_MIN_WAIT_FOR_REQUESTS = 0.1  # of the time in which it ran ops

# These ops create, fill, move or describe tensors, which is all that loading or saving does.
_SET_UP = re.compile(
    r"_*(empty|new_|zero|ones|full|fill|uniform|normal|gaussian|rand|arange|eye|copy|to$|to_copy"
    r"|clone|detach|set_|view|reshape|as_strided|select|slice|lift|resize|assign|cast|astype"
    r"|asarray|array$|from|has_compatible|is_|item|local_scalar)"
)


class Bounds(NamedTuple):
    """The readings between which the steady state lies. None is the recording's own limit."""

    start: Process | None = None
    end: Process | None = None


class _Point(NamedTuple):
    time_ns: int  # of the newest step or op
    done: float  # the share of all the steps, or of all the work
    reading: Process | None


def find_bounds(readings: Sequence[Process], whole: Process) -> Bounds:
    """Chooses among earlier readings of a process, which are in the order of time."""
    work = Work(whole)
    steps = whole.steps
    if steps and goes_by_steps(whole, work):
        count = steps.totals.whole.calls
        points = _points(readings, whole, lambda reading: _steps_done(reading, whole))
        end = next((each.reading for each in points[:-1] if each.done == 1), None)
        if end and 1 - work.done(end) > MAX_WORK_AFTER_STEPS:
            end = None
        first_steps = min(MAX_FIRST_STEPS - 1, count // 4)
        return Bounds(_start(points, (first_steps + 0.5) / count, 1 - 1.5 / count), end)
    if not work.calls:
        return Bounds()
    points = _points(readings, whole, lambda reading: (last_op_ns(reading), work.done(reading)))
    ends = (at for at, each in enumerate(points) if each.done >= 1 - _MAX_WORK_IN_TAIL)
    points = points[: next(ends, len(points)) + 1]
    end = None if points[-1].reading is whole else points[-1].reading
    return Bounds(_start(points, _MAX_WORK_IN_START_UP, 0.75), end)


def goes_by_steps(process: Process, work: Work) -> bool:
    """Returns whether the steps are the main loop, rather than a few calls beside it."""
    count = process.steps.totals.whole.calls if process.steps else 0
    return count >= _MIN_STEPS and work.in_steps >= _MIN_WORK_IN_STEPS


def last_op_ns(process: Process) -> int:
    return max((time.end_ns for time in process.thread_times.values()), default=process.end_ns)


def awaits_first_request(process: Process) -> bool:
    """Returns whether the process is a server, and all its ops were its start-up."""
    main, last_ns = process.main_thread, last_op_ns(process)
    has_waited = main.idle_after_ns > (last_ns - process.start_ns) * _MIN_WAIT_FOR_REQUESTS
    return has_waited and main.serving_from_ns > last_ns


def _points(
    readings: Sequence[Process], whole: Process, progress: Callable[[Process], tuple[int, float]]
) -> list[_Point]:
    later = (_Point(*progress(reading), reading) for reading in (*readings, whole))
    return [_Point(whole.start_ns, 0, None), *later]


def _steps_done(reading: Process, whole: Process) -> tuple[int, float]:
    assert whole.steps is not None
    # Steps of another kind, as before the first optimizer step, are not subtracted.
    earlier = reading.steps if whole.steps.continues(reading.steps) else None
    done = min(earlier.totals.whole.calls / whole.steps.totals.whole.calls, 1) if earlier else 0
    return reading.steps.end_ns if reading.steps and done else whole.start_ns, done


def _start(points: Sequence[_Point], early: float, latest: float) -> Process | None:
    """Returns the reading that follows the last slow stretch among the earliest ones."""
    start, before, last = None, points[0], points[-1]
    for point in points[1:-1]:
        if before.done > early or point.done > latest:
            break
        if point.done <= before.done:
            continue
        pace_ns = (last.time_ns - point.time_ns) / (last.done - point.done)
        expected_ns = (point.done - before.done) * pace_ns
        # The first call is start-up if it is late at all. A later one must be far slower.
        limit_ns = expected_ns * (_SLOW_FACTOR if before.done else 1.1) + _MIN_DELAY_NS
        if point.time_ns - before.time_ns > limit_ns:
            start = point.reading
        before = point
    return start


class Work:
    """The calls of the ops that recur and do more than set up tensors."""

    def __init__(self, whole: Process) -> None:
        calls, self_ns = _calls(whole), Counter[OpName]()
        for key, totals in whole.ops.items():
            self_ns[key.op] += totals.self_ns
        recurring = [op for op in calls if calls[op] >= _MIN_CALLS]
        ops = [op for op in recurring if not is_set_up(op)] or recurring
        self.calls = sum(calls[op] for op in ops)
        all_ns = sum(self_ns[op] for op in ops) or 1
        # Count and time weigh alike, so that neither tiny ops nor a few long ones are overlooked.
        self.weights = {op: (1 / self.calls + self_ns[op] / calls[op] / all_ns) / 2 for op in ops}
        in_steps = whole.steps.ops if whole.steps else {}
        self.in_steps = sum(self.weights.get(op, 0) * each.calls for op, each in in_steps.items())

    def done(self, reading: Process) -> float:
        weights = self.weights
        return sum(weights.get(key.op, 0) * each.whole.calls for key, each in reading.ops.items())


def _calls(process: Process) -> Counter[OpName]:
    calls = Counter[OpName]()
    for key, totals in process.ops.items():
        calls[key.op] += totals.whole.calls
    return calls


@lru_cache(maxsize=8192)
def is_set_up(op: OpName) -> bool:
    return bool(_SET_UP.match(re.split(r"::|\.", op.name)[-1]))

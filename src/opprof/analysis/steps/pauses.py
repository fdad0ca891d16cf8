"""What held a single step up, other than its ops."""

from __future__ import annotations

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from opprof.model.counters import PAGE_FAULTS, THROTTLED, CounterSeries
from opprof.model.process import Process
from opprof.model.steps import LONG_STEP_NS, KeptStep
from opprof.model.timeline import Label, Timeline

_NEIGHBOURS = 4  # the readings from which a counter's usual rate near a step is taken
# A fault takes from one to five microseconds, so with one in this time they are a good part of it.
_NS_PER_NOTABLE_FAULT = 10_000


def pauses_in(timeline: Timeline, thread: int, start_ns: int, end_ns: int) -> Counter[Label]:
    """Returns the thread's time in each pause, during that interval."""
    labels, events = timeline.labels, timeline.events
    is_pause = np.array([label.kind == "pause" for label in labels], np.bool_)
    pauses = events.compress(is_pause[events["label"]] & (events["thread"] == thread))
    starts_ns = pauses["start_ns"].clip(start_ns, end_ns)
    ends_ns = (pauses["start_ns"] + pauses["duration_ns"]).clip(start_ns, end_ns)
    times_ns: Counter[Label] = Counter()
    for label, ns in zip(pauses["label"].tolist(), (ends_ns - starts_ns).tolist(), strict=True):
        times_ns[labels[label]] += ns
    return +times_ns


def throttled_ns(process: Process, step: KeptStep, excess_ns: int) -> int:
    """Estimates for how long the step was throttled; 0 unless that explains much of its excess."""
    held_ns = min(round(_integral(process, THROTTLED, step) / 100), step.duration_ns)
    return held_ns if 2 * held_ns > excess_ns else 0


def extra_page_faults(process: Process, step: KeptStep, excess_ns: int) -> int:
    """Estimates the faults beyond the mean step's; 0 unless they explain much of its excess."""
    time, steps = process.thread_times.get(step.thread), process.steps
    if time is None or steps is None:
        return 0
    usual = (time.minor_faults or 0) / max(steps.totals.whole.calls, 1)
    extra = _integral(process, PAGE_FAULTS, step) / 1e9 - usual
    # The part of the excess in which the thread waited for a CPU needs no explaining.
    on_cpu = time.on_cpu_ns / max(time.on_cpu_ns + (time.runnable_ns or 0), 1)
    is_notable = extra > usual / 2 and extra * _NS_PER_NOTABLE_FAULT > excess_ns * on_cpu
    return round(extra) if is_notable else 0


def _integral(process: Process, name: str, step: KeptStep) -> float:
    """Integrates a counter's rate over a step.

    An interval between two readings can be much longer than the step. What it holds beyond the
    highest rate of its neighbours is put down to the slow steps in it.
    """
    series = next((each for each in process.counters if each.name == name), None)
    if series is None or process.steps is None or step.duration_ns < LONG_STEP_NS:
        return 0
    rates, lengths_ns = series.values[:-1], np.diff(series.times_ns)
    own_ns = _overlaps_ns(series, step)
    slow_ns = own_ns.copy()
    for other in process.steps.slowest:
        if other.number != step.number and other.duration_ns >= LONG_STEP_NS:
            slow_ns += _overlaps_ns(series, other)
    ordinary = np.flatnonzero(slow_ns == 0)
    total = 0.0
    for index in np.flatnonzero(own_ns):
        neighbours = ordinary[np.abs(ordinary - index).argsort()[:_NEIGHBOURS]]
        usual_rate = max(rates[neighbours], default=rates[index])
        beyond = max(rates[index] - usual_rate, 0) * max(lengths_ns[index] - slow_ns[index], 0)
        total += (rates[index] + beyond / slow_ns[index]) * own_ns[index]
    return float(total)


def _overlaps_ns(series: CounterSeries, step: KeptStep) -> NDArray[np.int64]:
    """Returns how much of each interval between two readings lies in the step."""
    return np.diff(series.times_ns.clip(step.start_ns, step.end_ns))

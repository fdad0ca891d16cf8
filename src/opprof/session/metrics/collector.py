"""Turns readings of a job into Prometheus metrics. docs/reference/formats.md lists them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import get_args

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from opprof.analysis.profile import Profile
from opprof.analysis.verdict.rules import Kind, Verdict
from opprof.model.counters import MEMORY_USED
from opprof.model.histogram import BUCKET_COUNT, SUB_BUCKET_BITS, Histogram, bucket_start
from opprof.session.feed import Reading
from opprof.session.history import History
from opprof.session.metrics.running_totals import RunningTotals

_OP = ("op", "framework")
_VERDICT_WINDOW_S = 60
_MAX_SAMPLE_AGE_NS = 10 * 10**9
# Two bounds to each doubling, from 66 µs to 137 s. They are bounds of the recorded histogram too,
# so the counts are exact.
_STEP_BUCKETS = [
    bucket
    for bucket in range(0, BUCKET_COUNT, 2 ** (SUB_BUCKET_BITS - 1))
    if 2**16 <= bucket_start(bucket) <= 2**37
]


class JobCollector(Collector):
    """Reads the job at each scrape, so nothing is spent while nobody scrapes."""

    def __init__(self, read: Callable[[], Reading]) -> None:
        self._read = read
        self._lock = threading.Lock()  # each scrape has a thread of its own
        self._totals = RunningTotals()
        self._history = History()
        self._history.window_s = _VERDICT_WINDOW_S

    def collect(self) -> list[Metric]:
        with self._lock:
            reading = self._read()
            self._totals.add(reading.totals)
            self._history.add(reading.time_s, reading.totals)
            return [
                *_counters(self._totals),
                _steps(self._totals),
                *_verdict_gauges(self._history.shown().verdict),
                *_gpu_gauges(reading.totals),
            ]


def _counters(totals: RunningTotals) -> Iterator[Metric]:
    calls = CounterMetricFamily("opprof_op_calls", "Calls of an op.", labels=_OP)
    for op, count in totals.calls.items():
        calls.add_metric(op, count)
    yield calls
    yield _seconds("opprof_op", "Time in calls of an op.", _OP, totals.total_ns.items())
    yield _seconds(
        "opprof_op_phase",
        "An op's own time in a phase.",
        (*_OP, "phase"),
        (((*op, phase), ns) for (op, phase), ns in totals.phase_ns.items()),
    )
    yield _seconds(
        "opprof_op_gpu", "GPU time of the work that an op launched.", _OP, totals.op_gpu_ns.items()
    )
    yield _seconds(
        "opprof_gpu_work",
        "GPU time of kernels, copies and memsets. Streams can overlap.",
        ("device", "kind"),
        (
            (("" if device is None else str(device), kind), ns)
            for (device, kind), ns in totals.device_ns.items()
        ),
    )


def _seconds(
    name: str, help_text: str, labels: tuple[str, ...], rows: Iterable[tuple[tuple[str, ...], int]]
) -> Metric:
    family = CounterMetricFamily(f"{name}_seconds", help_text, labels=labels)
    for values, ns in rows:
        family.add_metric(values, ns / 1e9)
    return family


def _steps(totals: RunningTotals) -> Metric:
    family = HistogramMetricFamily("opprof_step_seconds", "The time of a step.", labels=["kind"])
    for kind, histogram in totals.step_histograms.items():
        buckets = [
            (str(bucket_start(bucket) / 1e9), _count_below(histogram, bucket))
            for bucket in _STEP_BUCKETS
        ]
        buckets.append(("+Inf", _count_below(histogram, BUCKET_COUNT)))
        family.add_metric([kind], buckets, totals.step_ns[kind] / 1e9)
    return family


def _count_below(histogram: Histogram, bucket: int) -> int:
    return int(histogram.counts[: max(bucket - histogram.first_bucket, 0)].sum())


def _verdict_gauges(verdict: Verdict) -> Iterator[Metric]:
    help_text = "1 for what has limited the program in the last minute, and 0 for the other kinds."
    family = GaugeMetricFamily("opprof_verdict", help_text, labels=["kind"])
    for kind in get_args(Kind):
        family.add_metric([kind], int(kind == verdict.kind))
    yield family
    help_text = "1 while nothing advances because of a wait for something that may be at work."
    yield GaugeMetricFamily("opprof_held_up", help_text, int(verdict.code == "held-up"))


def _gpu_gauges(profile: Profile) -> Iterator[Metric]:
    use = GaugeMetricFamily(
        "opprof_gpu_utilization_ratio",
        "The newest sample of a GPU's counter, for all its users.",
        labels=["device", "counter"],
    )
    memory = GaugeMetricFamily(
        "opprof_gpu_memory_used_bytes",
        "A GPU's memory in use, by all its users.",
        labels=["device"],
    )
    for (device, name), value in _newest_gpu_samples(profile).items():
        if name == MEMORY_USED:
            memory.add_metric([str(device)], value)
        else:
            use.add_metric([str(device), name], value / 100)
    yield from (use, memory)


def _newest_gpu_samples(profile: Profile) -> Mapping[tuple[int, str], float]:
    """Leaves out old samples, such as the last of a process that has ended."""
    now_ns = max(process.end_ns for process in profile.processes)
    samples = sorted(
        (int(each.times_ns[-1]), each.device, each.name, float(each.values[-1]))
        for process in profile.processes
        for each in process.counters
        if each.device is not None and len(each.times_ns)
    )
    return {
        (device, name): value
        for time_ns, device, name, value in samples
        if now_ns - time_ns < _MAX_SAMPLE_AGE_NS
    }

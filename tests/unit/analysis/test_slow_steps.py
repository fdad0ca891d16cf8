"""What is said about a slow step."""

import numpy as np
import pytest

from opprof.analysis.steps.pauses import throttled_ns
from opprof.analysis.steps.summary import StepStats
from opprof.formats.text.steps import describe_excess
from opprof.model.counters import THROTTLED, CounterSeries
from opprof.model.keys import OpKey, OpName
from opprof.model.steps import KeptStep, Steps
from tests.support import builders


@pytest.mark.parametrize(
    ("threads", "where"), [([0], "between ops"), ([0, 1], "between this thread's ops")]
)
def test_a_gap_is_not_called_free_of_ops_where_other_threads_run_some(threads, where):
    ops = {OpKey(OpName("mm", "torch"), thread): builders.totals([1000]) for thread in threads}
    timeline = builders.timeline([builders.Span("mm", 0, 1000)])
    typical, slow = (
        StepStats(builders.process(ops), KeptStep(number, 0, 0, duration_ns, timeline))
        for number, duration_ns in ((1, 2000), (2, 9000))
    )
    expected = f"+7.00 µs {where}, the longest gap after mm"
    assert describe_excess(slow.excess_over(typical)) == expected


@pytest.mark.parametrize(
    ("percents", "slow_starts_ms", "expected_ms"),
    [
        ([0, 0, 5, 0], [4500], 100),  # 5% of two seconds, and none before or after
        ([10, 10, 13, 10], [4500], 80),
        ([40, 50, 50, 45], [4500], 100),  # no more than elsewhere, so the step has its share
        ([0, 0, 10, 0], [4500, 4700], 100),
        ([0, 0, 50, 0], [4500], 200),  # never more than the step's length
    ],
)
def test_a_rare_reading_is_not_spread_thin_over_a_step(percents, slow_starts_ms, expected_ms):
    series = CounterSeries(THROTTLED, np.arange(5) * 2 * 10**9, np.array([*percents, 0.0]), "%")
    slow = tuple(KeptStep(ms, 0, ms * 10**6, 200 * 10**6) for ms in slow_starts_ms)
    steps = Steps("marked", builders.totals([1000]), 0, 8 * 10**9, slowest=slow)
    process = builders.process({}, steps=steps, counters=(series,))
    assert throttled_ns(process, slow[0], 10**8) == pytest.approx(expected_ms * 10**6)

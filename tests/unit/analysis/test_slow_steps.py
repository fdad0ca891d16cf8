"""What is said about a slow step."""

import pytest

from opprof.analysis.steps.summary import StepStats
from opprof.formats.text.steps import describe_excess
from opprof.model.keys import OpKey, OpName
from opprof.model.steps import KeptStep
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

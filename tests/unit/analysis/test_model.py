import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opprof import OpprofError, Profile
from opprof.analysis.profile import merge
from opprof.model.keys import OpKey, OpName
from tests.support import builders
from tests.support.builders import totals


@given(st.lists(st.integers(1, 10**12), min_size=1), st.sampled_from([50, 99]))
def test_percentiles_are_within_five_percent_of_numpys(durations, percent):
    exact = np.percentile(durations, percent, method="inverted_cdf")
    assert totals(durations).percentile(percent) == pytest.approx(exact, rel=0.05)


def test_one_slow_first_call_moves_the_average_but_not_the_median():
    op = builders.profile({"a": totals([17_000_000] + [5_000] * 300)}).ops["a"]
    assert op.ave_ns > 60_000 and op.p50_ns == pytest.approx(5_000, rel=0.05)


def test_a_shared_name_is_qualified_by_its_framework():
    keys = [OpKey(OpName(*op), 0) for op in (("sum", "user"), ("sum", "torch"), ("fc", "user"))]
    ops = builders.profile({key: totals([10]) for key in keys}).ops
    assert set(ops) == {"user:sum", "torch:sum", "fc"}
    assert ops["user:fc"] is ops["fc"] and "sum" not in ops


def test_groups_split_an_op_and_ratios_still_add_up():
    op = OpName("a", "user")
    profile = builders.profile(
        {OpKey(op, 0, "r"): totals([30]), OpKey(op, 1): totals([10], alloc=0.5)}
    )
    assert [(row.group, row.ratio) for row in profile.rows("thread")] == [(41, 0.75), (42, 0.25)]
    assert [row.group for row in profile.rows("range")] == ["r", None]
    whole = profile.ops["a"]
    assert (whole.calls, whole.min_ns, whole.max_ns, whole.alloc_ns) == (2, 10, 30, 5)


def test_a_window_holds_only_the_later_calls():
    first = totals([9_000_000], infershape=0.5)
    later = totals([1000, 2000], compute=0.5)
    before = builders.profile({"a": first, "idle": first})
    after = builders.profile({"a": first.combined([first, later]), "idle": first}, end_ns=3 * 10**9)
    window = after.since(before)
    op = window.ops["a"]
    assert list(window.ops) == ["a"] and window.duration_ns == 2 * 10**9
    assert (op.calls, op.total_ns, op.compute_ns, op.infershape_ns) == (2, 3000, 1500, None)
    assert op.totals.approximate
    assert (op.min_ns, op.max_ns) == pytest.approx((1000, 2000), rel=0.05)


def test_merging_keeps_the_newer_record_of_a_process_and_unites_durations():
    older = builders.profile({"a": totals([10])}, end_ns=5)
    newer = builders.profile({"a": totals([10, 10])}, end_ns=10)
    other = builders.profile({"a": totals([10])}, id="two", start_ns=0, end_ns=7, wall_offset_ns=8)
    for order in ([older, newer, other], [other, newer, older]):
        assert (merge(order).ops["a"].calls, merge(order).duration_ns) == (3, 15)


def test_nested_does_not_mix_with_outermost():
    with pytest.raises(OpprofError, match="--nested"):
        merge([Profile(nested=True), Profile()])

import random

import pytest

from opprof.analysis.diff.compare import compare
from opprof.analysis.diff.student import THREE_SIGMA, quantile
from opprof.model.keys import OpName
from opprof.model.process import OpSlices, Slices
from opprof.model.warnings import Warn
from tests.support import builders, published

AVERAGES = {name: 1000 * (1 + index) for index, name in enumerate("abcdefg")}


def simulated_run(seed, *, slices=40, calls=None, cost=None, pace=lambda _: 1, jitter=0.02):
    """`calls` (for each slice) and `cost` override single ops; `pace` is the machine's."""
    generator = random.Random(seed)
    paces = [pace(generator) for _ in range(slices)]
    ops, sliced = {}, {}
    for name, count in (dict.fromkeys(AVERAGES, 10) | (calls or {})).items():
        ave = AVERAGES.get(name, 1000) * (cost or {}).get(name, 1)
        times = [round(ave * each * generator.lognormvariate(0, jitter)) for each in paces]
        if count:
            ops[name] = builders.totals([ns for ns in times for _ in range(count)], compute=0.5)
            sums = tuple(ns * count for ns in times)
            sliced[OpName(name, "user")] = OpSlices((count,) * slices, sums, sums)
    return builders.profile(ops, slices=Slices(tuple(range(slices)), sliced))


def by_name(diff):
    return {change.op.name: change for change in diff.ops}


def notable(diff):
    return {name: each.verdict for name, each in by_name(diff).items() if each.verdict != "same"}


def test_the_published_phase_table():
    ops = published.profile(published.PHASES).ops
    assert ops["sum"].infershape_share == pytest.approx(0.433, abs=5e-4)
    assert ops["sum"].phase_share("compute") == pytest.approx(0.268, abs=5e-4)
    assert ops["hash"].ratio == pytest.approx(0.315, abs=5e-4)


def test_the_published_averages_and_ratios():
    ops = published.profile(published.BEFORE).ops
    assert (ops["hash"].ave_ns, ops["hash"].ratio) == pytest.approx((5880.52, 0.332508), rel=1e-5)
    assert (ops["cos_sim"].ave_ns, ops["cos_sim"].ratio) == pytest.approx(
        (5639.66, 0.0265741), rel=1e-5
    )


def test_the_published_fix_is_found_and_the_rest_is_drift():
    diff = compare(published.profile(published.BEFORE), published.profile(published.AFTER))
    assert notable(diff) == {"cos_sim": "faster"} and diff.ops[0].op.name == "cos_sim"
    assert diff.ops[0].change == pytest.approx(-0.35, abs=0.005)
    assert -0.033 < diff.drift < -0.017 and diff.ops[0].noise is None


def test_ops_that_move_alike_are_drift_and_one_that_kept_its_time_is_the_same():
    diff = compare(simulated_run(0), simulated_run(1, pace=lambda _: 1.3, cost={"c": 1 / 1.3}))
    assert diff.drift == pytest.approx(0.3, abs=0.02)
    assert notable(diff) == dict.fromkeys("abdefg", "drift")
    assert diff.total.change == pytest.approx(0.3 * 25 / 28, abs=0.02)


def test_an_op_that_gained_less_than_the_others_is_not_slower():
    diff = compare(simulated_run(0), simulated_run(1, pace=lambda _: 0.5, cost={"c": 1.5}))
    assert notable(diff) == dict.fromkeys(AVERAGES, "drift")


def test_a_machine_that_wavers_for_all_ops_alike_hides_no_change():
    def waver(generator):
        return generator.uniform(1, 3)

    diff = compare(simulated_run(0, pace=waver), simulated_run(1, pace=waver, cost={"a": 1.4}))
    assert notable(diff)["a"] == "slower" and by_name(diff)["a"].noise < 0.05


def test_noisy_runs_are_inconclusive_rather_than_wrong():
    verdicts = [
        change.verdict
        for seed in range(30)
        for change in compare(
            simulated_run(seed, jitter=0.6), simulated_run(~seed - 99, jitter=0.6)
        ).ops
    ]
    assert verdicts.count("inconclusive") > 50
    assert verdicts.count("faster") + verdicts.count("slower") <= 1


def test_one_stall_is_not_a_regression():
    stalls = iter([30] + [1] * 39)
    only_a = dict.fromkeys("bcdefg", 0)
    diff = compare(
        simulated_run(0, calls=only_a), simulated_run(1, calls=only_a, pace=lambda _: next(stalls))
    )
    assert diff.ops[0].change > 0.5 and notable(diff) == {"a": "inconclusive"}


def test_under_five_ops_there_is_no_drift():
    four = dict.fromkeys("efg", 0)
    diff = compare(simulated_run(0, calls=four), simulated_run(1, calls=four, pace=lambda _: 1.3))
    assert diff.drift is None and notable(diff) == dict.fromkeys("abcd", "slower")


def test_too_few_calls_are_inconclusive():
    before, after = (builders.profile({"a": builders.totals([ns] * 3)}) for ns in (100, 900))
    assert notable(compare(before, after)) == {"a": "inconclusive"}


def test_a_run_with_one_slice_is_judged_by_its_histogram():
    def short_run(durations):
        sums = OpSlices((len(durations),), (sum(durations),), (sum(durations),))
        slices = Slices((1,), {OpName("a", "user"): sums})
        return builders.profile({"a": builders.totals(durations)}, slices=slices)

    assert notable(compare(short_run([1000] * 50), short_run([1400] * 50))) == {"a": "slower"}
    with_outlier = short_run([1000] * 49 + [21_000])
    assert notable(compare(short_run([1000] * 50), with_outlier)) == {"a": "inconclusive"}


def test_runs_of_different_length_compare_as_equal_work():
    diff = compare(simulated_run(0), simulated_run(1, slices=120))
    assert diff.work_ratio == 3 and not notable(diff)
    assert all(abs(each.effect) < 0.005 and each.calls_change is None for each in diff.ops)


def test_set_up_ops_do_not_look_changed_in_a_longer_run():
    def run(steps):
        loop = {name: builders.totals([10] * steps) for name in "abc"}
        return builders.profile(loop | {f"init {n}": builders.totals([10] * 2) for n in range(5)})

    diff = compare(run(1000), run(4000))
    assert diff.work_ratio == 4 and all(each.calls_change is None for each in diff.ops)


def test_two_ops_whose_counts_disagree_are_pointed_out():
    def run(calls):
        return builders.profile(
            {"a": builders.totals([10] * calls), "b": builders.totals([90] * 100)}
        )

    assert any(each.calls_change for each in compare(run(1000), run(3000)).ops)


def test_a_rate_is_for_the_same_mix_of_the_shared_ops():
    after = simulated_run(1, slices=80, calls={"g": 20, "e": 0, "new": 30}, cost={"a": 3.3})
    diff = compare(simulated_run(0), after)
    assert notable(diff) == {"a": "slower", "e": "removed", "new": "added"}
    assert diff.total.basis == "rate" and diff.total.change == pytest.approx(0.1, abs=0.01)
    assert sum(each.effect for each in diff.ops) == pytest.approx(diff.total.change)
    assert diff.ops[0].name == "a" and diff.op("g").calls_change == pytest.approx(1)


def test_the_cause_is_the_phase_that_moved():
    before = builders.profile({"a": builders.totals([1000] * 20, infershape=0.4, compute=0.5)})
    after = builders.profile({"a": builders.totals([600] * 20, compute=0.85)})
    [change] = compare(before, after).ops
    assert (change.verdict, change.cause) == ("faster", "infershape")


@pytest.mark.parametrize(
    ("confidence", "freedom", "tabulated"),
    [
        *((0.95, 1, 12.706), (0.95, 2, 4.303), (0.95, 5, 2.571), (0.95, 30, 2.042)),
        *((0.99, 7, 3.499), (0.999, 120, 3.373), (THREE_SIGMA, 3, 9.219), (THREE_SIGMA, 4, 6.620)),
    ],
)
def test_the_quantiles_of_students_t(confidence, freedom, tabulated):
    assert quantile(confidence, freedom) == pytest.approx(tabulated, abs=0.001)


def test_a_warning_that_both_runs_have_is_given_once():
    def run(*texts):
        warnings = tuple(Warn.GPU_NOT_RECORDED.of(reason=each) for each in texts)
        return builders.profile({"a": builders.totals([1000])}, warnings=warnings)

    diff = compare(run("Shared."), run("Shared.", "New."))
    assert diff.warnings == ("after: New.", "both: Shared.")

"""The statistics and the wording of `opprof try`, on simulated times."""

import random
import shlex

import pytest

from opprof.analysis.diff.trials import Series, Timing, judge
from opprof.cli.values import variable
from opprof.formats.report.trials import trials_as_table


def series(times_ns, **setting):
    return Series(setting, [Timing({"wall": ns}) for ns in times_ns])


def test_the_interval_is_that_of_students_test_on_the_logarithms():
    [trial] = judge(series([200, 220, 180]), [series([100, 110, 90], A="1")]).trials
    # The logarithms deviate by 0.1004, and tables give 5.598 for 99.5% at 4 degrees of freedom.
    assert trial.gain == pytest.approx(2) and trial.verdict == "faster"
    assert (trial.low, trial.high) == pytest.approx((1.264, 3.165), abs=0.002)


@pytest.mark.parametrize("settings", [1, 8])
def test_identical_settings_are_hardly_ever_faster_however_many_are_tried(settings):
    generator = random.Random(0)

    def noisy():
        return series([generator.lognormvariate(20, 0.15) for _ in range(5)])

    results = [judge(noisy(), [noisy() for _ in range(settings)]) for _ in range(500)]
    assert sum(result.winner is not None for result in results) <= 5


def test_a_sure_gain_comes_before_a_larger_one_that_may_be_chance():
    others = [series([20, 60, 180], A="wild"), series([80, 81, 79], A="sure")]
    result = judge(series([100, 101, 99]), others)
    assert [(each.env["A"], each.verdict) for each in result.trials] == [
        ("sure", "faster"),
        ("wild", "inconclusive"),
    ]


def test_a_program_that_stops_by_the_clock_is_judged_by_its_work():
    def timed(*amounts):
        return Series({}, [Timing({"wall": 1000, "work": 1000 / each}, each) for each in amounts])

    result = judge(timed(1, 1.01, 0.99), [timed(2, 2.02, 1.98)])
    assert (result.basis, result.winner.gain) == ("work", pytest.approx(2))
    # Here the setting cuts the same work into more calls.
    assert judge(timed(1, 1, 1), [timed(2, 2, 2)]).trials[0].verdict == "same"


def test_the_line_to_paste_is_quoted_and_holds_no_secret():
    name, [value, _] = variable(r"CONF=a b\,$c,d")
    result = judge(series([200, 201]), [series([100, 100.5], **{name: value})])
    last = trials_as_table(result, ["python", "my file.py"]).splitlines()[-1]
    assert shlex.split(last) == ["CONF=a b,$c", "python", "my file.py"]
    table = trials_as_table(result, ["python", "x.py", "--token=hunter2"])
    assert table.endswith("To run it 2.00× as fast:\n  export CONF='a b,$c'\n")

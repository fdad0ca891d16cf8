import re

import pytest

from opprof.model.keys import OpKey, OpName
from tests.support import builders, published
from tests.support.helpers import assert_one_message, cli


def classic(snapshot, *flags):
    header, *lines = cli("report", snapshot, *flags).stdout.splitlines()
    assert header.split() == ["Event", "Calls", "Total", "Min.", "Max.", "Ave.", "Ratio."]
    starts = {
        tuple(found.start() for found in re.finditer(r"\S+", line)) for line in (header, *lines)
    }
    assert len(starts) == 1
    return {line.split()[0]: line.split()[1:] for line in lines}


def test_the_published_figures_come_back(snapshot):
    published.profile(published.BEFORE).save(snapshot)
    rows = classic(snapshot, "--format", "classic")
    assert list(rows) == [f"thread0::{name}" for name in published.BEFORE]
    assert rows["thread0::fc"] == ["2000", "29.2816", "–", "–", "0.0146408", "0.137975"]


@pytest.mark.parametrize("separator", "_-")
def test_phase_rows_use_the_ops_only_denominator(snapshot, separator):
    published.profile(published.PHASES).save(snapshot)
    flags = (f"--profile{separator}{phase}" for phase in ("infershape", "compute"))
    rows = classic(snapshot, "--format", "classic", *flags)
    assert list(rows)[2] == "thread0::hash_compute" and "thread0::hash_infershape" not in rows
    assert float(rows["thread0::hash"][-1]) == pytest.approx(0.315, abs=5e-4)
    assert rows["thread0::sum_infershape"][:2] == ["20000", "69.8391"]
    assert float(rows["thread0::sum_infershape"][-1]) == pytest.approx(
        69.8391 / 2524.9479, rel=1e-5
    )


def test_threads_are_numbered_and_phases_have_their_own_extremes(snapshot):
    op = OpName("sum", "paddle")
    ops = {
        OpKey(op, 0): builders.totals([1000, 3000], infershape=0.5, compute=0.1),
        OpKey(op, 1): builders.totals([6000]),
    }
    builders.profile(ops).save(snapshot)
    assert classic(snapshot, "--profile_infershape") == {
        "thread0::sum": ["2", "0.004", "0.001", "0.003", "0.002", "0.4"],
        "thread0::sum_infershape": ["2", "0.002", "0.0005", "0.0015", "0.001", "0.2"],
        "thread1::sum": ["1", "0.006", "0.006", "0.006", "0.006", "0.6"],
    }
    assert_one_message(cli("report", snapshot, "--format", "classic", "--by", "range"), "by thread")

"""The rows' GPU time and the unattributed time add up to the total."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opprof.analysis.diff.compare import compare
from opprof.analysis.op_table import GROUPINGS
from opprof.analysis.profile import Profile
from opprof.formats.report.classic import as_classic
from opprof.formats.report.diff.table import diff_as_table
from opprof.formats.report.records import as_csv, as_json, op_records
from opprof.formats.report.table import as_table
from opprof.model.breakdowns import BREAKDOWN_KINDS, BreakdownKey, Breakdowns
from opprof.model.gpu import Gpu, GpuKey, Origin, Stream, Work
from opprof.model.keys import OpKey, OpName
from opprof.model.totals import Totals
from tests.support import builders

MM, ADD = OpName("aten::mm", "torch"), OpName("aten::add", "torch")
OPS = (MM, ADD, OpName("(other ops)", "torch"))
RANGES = (None, "step 1", "step 2", "(other ranges)")


def gpu(launched):
    return Gpu(
        {GpuKey(Work("k"), origin, Stream(0, 7)): builders.totals([ns]) for origin, ns in launched}
    )


def process(ops, launched, **fields):
    return builders.process(ops, gpu=gpu(launched), threads=(None, 41, 42), **fields)


def random_process(random, name):
    """Its rows and its launches have nothing to do with each other."""

    def key():
        return OpKey(random.choice(OPS), random.randrange(3), random.choice(RANGES))

    ops = {key(): builders.totals([5, 7]) for _ in range(random.randrange(6))}
    origins = [Origin(), *(Origin(1, key(), is_captured=random.random() < 0.3) for _ in range(6))]
    details = {
        BreakdownKey(each.op, kind, "a.py:1"): builders.totals([5, 7][: random.randint(1, 2)])
        for each in ops
        for kind in random.sample(BREAKDOWN_KINDS, 2)
    }
    return process(
        *(ops, [(origin, random.randrange(1, 1000)) for origin in origins]),
        id=name,
        breakdowns=Breakdowns(frozenset(BREAKDOWN_KINDS), details),
        gpu_is_partial=random.random() < 0.3,
    )


def grown(earlier, more):
    def joined(ours, theirs):
        shared = {key: Totals.combined([ours[key], theirs[key]]) for key in ours.keys() & theirs}
        return {**ours, **theirs, **shared}

    on_gpu = Gpu(joined(earlier.gpu.totals, more.gpu.totals))
    return replace(earlier, ops=joined(earlier.ops, more.ops), gpu=on_gpu)


@given(st.randoms())
def test_under_every_grouping_in_any_window_and_for_any_processes(random):
    first, more, other = (random_process(random, name) for name in "aab")
    whole = Profile((grown(first, more), other))
    for profile in (whole, whole.since(Profile((first,))), Profile((other,))):
        for by in GROUPINGS:
            rows = profile.rows(by)
            in_rows = sum(row.gpu_ns or 0 for row in rows)
            assert in_rows + profile.gpu.unattributed_ns == profile.gpu.total_ns
            assert sum(row.gpu_ratio or 0 for row in rows) == pytest.approx(
                in_rows / profile.gpu.total_ns
            )
        for name, row in profile.ops.items():
            launched = [each.gpu_ns for each in profile.kernels if each.op == row.op]
            assert (row.gpu_ns or 0) == sum(launched), name


def test_work_follows_its_call_into_an_overflow_row():
    rows = (OpKey(MM, 1, "(other ranges)"), OpKey(ADD, 0, "(other ranges)"))
    launched = [(Origin(1, OpKey(op, 1, "step 70")), 5_000_000) for op in (MM, ADD)]
    profile = Profile((process(dict.fromkeys(rows, builders.totals([9])), launched),))
    for by, groups in (("range", ["(other ranges)"] * 2), ("thread", [None, 41])):
        assert [(row.group, row.calls, row.gpu_ns) for row in profile.rows(by)] == [
            (group, 1, 5_000_000) for group in groups
        ]


def test_a_line_has_gpu_time_only_if_all_calls_came_from_it():
    sites = [(MM, "a.py:1", [1, 1]), (ADD, "a.py:2", [1]), (ADD, "a.py:3", [1])]
    details = {BreakdownKey(op, "site", site): builders.totals(ns) for op, site, ns in sites}
    ops = {OpKey(op, 1): builders.totals([1, 1]) for op in (MM, ADD)}
    launched = [(Origin(1, key), 50) for key in ops]
    profile = Profile(
        (process(ops, launched, breakdowns=Breakdowns(frozenset(["site"]), details)),)
    )
    assert {(row.op, row.group): row.gpu_ns for row in profile.rows("site")} == {
        (MM, "a.py:1"): 50,
        (ADD, None): 50,
        **dict.fromkeys([(ADD, "a.py:2"), (ADD, "a.py:3")]),
    }


def test_every_format_takes_a_row_without_calls_and_says_what_a_limit_leaves_out():
    ops = {OpKey(ADD, 1): builders.totals([9])}
    profile = Profile((process(ops, [(Origin(2, OpKey(MM, 2)), 5000)]),))
    rows = profile.rows()
    assert (rows[1].calls, rows[1].ave_ns, rows[1].gpu_ns) == (0, None, 5000)
    assert as_table(profile, rows, "op").splitlines()[-1].split()[:2] == ["aten::mm", "0"]
    assert "Further rows have 5.00 µs of GPU time" in as_table(profile, rows[:1], "op")
    records = op_records(profile, rows, "op")
    assert '"ave_ns": null' in as_json(profile, records) and "aten::mm" in as_csv(records)
    assert "aten::mm" not in as_classic(profile, profile.rows("thread"), (), by_ratio=True)
    assert "aten::add" in diff_as_table(compare(profile, profile))

import json
from dataclasses import replace

import numpy as np
import pytest

from opprof import Profile
from opprof.analysis.ranks import find_lag, ranks_of
from opprof.formats.report.records import as_json, op_records
from opprof.formats.report.table import as_table
from opprof.model.keys import RangeKey
from tests.support import builders
from tests.support.builders import OnGpu, Span, totals

MS = 1_000_000


def rank(number, ops, ranges=None, **fields):
    """A process that ran for a second. Ops and ranges are lists of milliseconds."""

    def in_ns(durations):
        return totals([int(ms * MS) for ms in durations])

    return builders.process(
        {name: in_ns(each) for name, each in ops.items()},
        ranges={RangeKey(name, 0): in_ns(each) for name, each in (ranges or {}).items()},
        **{"id": f"rank {number}", "pid": 100 + number, "rank": number} | fields,
    )


def in_step(number, compute_ms):
    return rank(number, {"mm": [compute_ms] * 100}, {"gloo:all_reduce": [10 - compute_ms] * 100})


def test_in_a_synchronous_job_the_rank_that_waits_least_lags():
    lag = find_lag([in_step(0, 5), in_step(1, 5.2), in_step(2, 9), in_step(3, 5)])
    assert (lag.process.rank, lag.sign, lag.figures) == (2, "waits least", (100 * MS, 500 * MS))
    assert lag.excess == ("mm", (9 * MS, 5 * MS))


def test_one_fast_rank_accuses_nobody():
    assert find_lag([in_step(0, 9), in_step(1, 9), in_step(2, 5), in_step(3, 9)]) is None


@pytest.mark.parametrize("seed", range(20))
def test_equal_ranks_are_not_accused_however_noisy(seed):
    random = np.random.default_rng(seed)

    def noisy():
        return random.lognormal(1, 1.2, 60).tolist()

    assert (
        find_lag([rank(n, {"mm": noisy()}, {"gloo:all_reduce": noisy()}) for n in (0, 1)]) is None
    )
    assert find_lag([rank(n, {"mm": noisy() + noisy()}) for n in (0, 1)]) is None


def test_one_long_wait_for_a_late_starter_is_no_lag():
    early = rank(0, {"mm": [1] * 100}, {"gloo:barrier": [700], "gloo:all_reduce": [1] * 100})
    late = rank(1, {"mm": [1] * 100}, {"gloo:barrier": [1], "gloo:all_reduce": [1] * 100})
    assert find_lag([early, late]) is None


def test_a_rank_that_was_watched_for_less_time_is_no_laggard():
    brief = rank(1, {"mm": [5] * 20}, {"gloo:all_reduce": [5] * 20}, end_ns=200 * MS)
    assert find_lag([in_step(0, 5), brief]) is None


def test_without_collectives_fewer_calls_or_slower_ops_tell():
    usual = rank(0, {"mm": [2] * 400, "log": [0.001] * 5000})
    fewer = find_lag([usual, rank(1, {"mm": [2] * 200})])
    assert (fewer.process.rank, fewer.sign, fewer.figures) == (1, "fewer calls", (200, 400))
    assert fewer.excess is None
    slower = find_lag([rank(0, {"mm": [2] * 400}), rank(1, {"mm": [1] * 400})])
    assert (slower.process.rank, slower.sign) == (0, "slower ops")
    assert find_lag([usual, rank(1, {"mm": [2] * 390})]) is None


def test_on_gpus_the_wait_is_in_the_nccl_kernels():
    def on_gpu(number, gemm_ns):
        starts = range(0, 20_000, 1000)
        spans = [Span("mm", at, 10) for at in starts]
        spans += [Span("nccl:all_reduce", at + 20, 10, "range") for at in starts]
        work = [OnGpu("gemm", at + 30, gemm_ns, at + 1) for at in starts]
        work += [
            OnGpu("ncclDevKernel_AllReduce", at + 30 + gemm_ns, 900 - gemm_ns, at + 21)
            for at in starts
        ]
        return builders.traced_process(spans, work, rank=number)

    lag = find_lag([on_gpu(0, 800), on_gpu(1, 400)])
    assert (lag.process.rank, lag.figures, lag.on_gpu) == (0, (2000, 10_000), True)
    assert lag.excess == ("mm", (800, 400))


def test_a_wait_on_an_unrecorded_gpu_is_not_taken_for_slow_ops():
    launches = {"nccl:all_reduce": [0.01] * 100}
    waiting = rank(0, {"item": [8] * 100}, launches)
    assert find_lag([waiting, rank(1, {"item": [1] * 100}, launches)]) is None


def test_workers_that_inherit_a_rank_are_not_ranks():
    trainer = in_step(0, 5)
    worker = rank(0, {"stack": [1] * 900}, id="worker", pid=7, start_ns=-5)
    plain = rank(1, {"mm": [1]})
    its_child = replace(plain, id="child", pid=3, start_ns=10)
    unranked = replace(plain, id="launcher", rank=None)
    assert ranks_of([its_child, worker, unranked, plain, trainer]) == [trainer, plain]


def test_every_output_names_the_lagging_rank_and_why_the_gpu_was_idle():
    profile = Profile((in_step(0, 5), in_step(1, 9), builders.gpu_process()))
    lag, first_gpu, _ = profile.findings
    assert lag is profile.verdict and (lag.kind, lag.rank) == ("straggler", 1)
    assert lag.text.startswith("Rank 1 lags: it spends 100 ms in collectives")
    assert "busy 39% of 100 µs" in first_gpu.text and "13% in aten::linear" in first_gpu.text
    table = as_table(profile, profile.rows(), "op")
    assert all(table.count(each.text) == 1 for each in profile.findings)
    records = json.loads(as_json(profile, op_records(profile, [], "op")))["findings"]
    assert [each["code"] for each in records] == ["lagging-rank", "gpu-usage", "gpu-usage"]
    assert records[0]["evidence"]["figures"] == {"own": 100 * MS, "others": 500 * MS}
    assert records[1]["evidence"]["idle_causes"][1]["op"] == "aten::linear"

"""What all rules share, and the GPU's rules on traces whose figures are known."""

from functools import partial

import pytest

import opprof
from opprof.advice import selection
from opprof.advice.measures import judged_process, wall_ns, with_cold_caches
from opprof.advice.proposal import Place, Proposal
from opprof.model.keys import OpName
from tests.support import traces
from tests.support.advice_oracle import expected_shares

_MM = OpName("aten::mm", "torch")
_STEPS = 100


def _trace(tmp_path, step):
    """Repeats `step(start, first_correlation)` each 10 ms."""
    events = [each for number in range(_STEPS) for each in step(number * 10_000, number * 100)]
    return traces.write(tmp_path / "trace.json", events)


def _call(name, ts, dur, correlation=-1):
    return traces.span("cuda_runtime", name, ts, dur, correlation=correlation)


@pytest.fixture
def advise(tmp_path, monkeypatch):
    """Gives the advice for made-up rules, whose costs are shares of the steady state."""
    profile = opprof.load(_trace(tmp_path, lambda start, _: [traces.op("aten::mm", start, 9000)]))

    def rule(shares):
        costs_ns = shares and {place: share * wall_ns(profile) for place, share in shares.items()}
        return lambda _: Proposal(evidence="Seen.", action="Act.", fix="", costs_ns=costs_ns)

    def advise(**rules):
        monkeypatch.setattr(selection, "RULES", {name: rule(each) for name, each in rules.items()})
        return [
            (each.rule, each.most_gain and round(each.most_gain, 3))
            for each in selection.advise(profile)
        ]

    return advise


def test_a_small_cost_is_not_reported(advise):
    assert advise(small={Place("gc"): 0.04}, large={Place("gil"): 0.2}) == [("large", 1.25)]


def test_memory_comes_first_and_then_the_largest_gain(advise):
    found = advise(a={Place("gc"): 0.2}, b={Place("gil"): 0.5}, memory=None)
    assert found == [("memory", None), ("b", 2), ("a", 1.25)]


def test_a_symptom_gives_way_to_its_cause(advise):
    cause = {Place(_MM, "a.py:1"): 0.5}
    assert advise(cause=cause, symptom={Place(_MM): 0.8}) == [("cause", 2)]
    assert advise(cause={Place("thread"): 0.5}, symptom={Place("gc"): 0.2}) == [("cause", 2)]


def test_two_rules_do_not_claim_the_same_time(advise):
    first = {Place(_MM, "a.py:1"): 0.2}
    assert advise(first=first, same={Place(_MM): 0.7}) == [("same", 2), ("first", 1.25)]
    assert advise(first=first, apart={Place(_MM, "a.py:2"): 0.5}) == [("apart", 2), ("first", 1.25)]


@pytest.mark.parametrize(("share", "allowed"), [(0.1, 0.112), (0.9, 0.95), (1, 1)])
def test_cold_caches_add_to_a_cost_but_leave_half_of_the_rest(tmp_path, share, allowed):
    profile = opprof.load(_trace(tmp_path, lambda start, _: [traces.op("aten::mm", start, 9000)]))
    costs_ns = with_cold_caches(profile, {Place("gc"): share * wall_ns(profile)})
    assert costs_ns == {Place("gc"): pytest.approx(allowed * wall_ns(profile))}


def _waits(start, correlation, kernel_us=7000):
    return [
        traces.op("aten::mm", start, 20),
        traces.launch(correlation, start + 5),
        traces.kernel(correlation, start + 10, kernel_us),
        traces.op("aten::item", start + 20, kernel_us),
        _call("cudaStreamSynchronize", start + 25, kernel_us - 10),
    ]


def _allocates(start, correlation):
    return [
        traces.op("aten::empty", start, 1510),
        _call("cudaMalloc", start + 5, 1500),
        traces.launch(correlation, start + 1520),
        traces.kernel(correlation, start + 1530, 7900),
        _call("cudaFree", start + 9490, 500),
    ]


def _copies(start, correlation):
    name = "Memcpy HtoD (Pageable -> Device)"
    return [
        traces.op("aten::to", start, 20),
        _call("cudaMemcpyAsync", start + 5, 2, correlation),
        traces.kernel(correlation, start + 10, 4000, name, "gpu_memcpy", stream=8, bytes=10**7),
        traces.launch(correlation + 1, start + 30),
        traces.kernel(correlation + 1, start + 2510, 7500),
    ]


def _launches(start, correlation):
    return [
        event
        for number in range(50)
        for event in (
            traces.op("aten::add", start + number * 200, 30),
            traces.launch(correlation + number, start + number * 200 + 5),
            traces.kernel(correlation + number, start + number * 200 + 10, 50),
        )
    ]


def _multiplies(start, correlation, other="elementwise", gemm="ampere_sgemm_128x64_nn"):
    return [
        traces.op("aten::mm", start, 20),
        traces.launch(correlation, start + 5),
        traces.kernel(correlation, start + 10, 8000, gemm),
        traces.launch(correlation + 1, start + 10),
        traces.kernel(correlation + 1, start + 8010, 2000, other),
    ]


@pytest.mark.parametrize(
    ("rule", "step", "share"),
    [
        ("gpu-sync", _waits, 0.3),
        # A wait of 1 ms lets the program run no more than 1 ms ahead.
        ("gpu-sync", lambda start, correlation: _waits(start, correlation, 1000), 0.1),
        ("allocator-churn", _allocates, 0.2),
        ("pageable-copy", _copies, 0.25),
        ("launch-bound", _launches, 0.75),
        ("tensor-cores-unused", _multiplies, 0.7),
        ("tensor-cores-unused", partial(_multiplies, gemm="volta_sgemm_64x64_nt"), 0.8),
    ],
)
def test_a_gpu_rule_costs_what_was_planted(tmp_path, rule, step, share):
    [advice] = opprof.load(_trace(tmp_path, step)).advice
    assert advice.rule == rule
    assert advice.most_gain == pytest.approx(1 / (1 - share), rel=0.02)


def test_tf32_is_not_advised_where_it_is_on(tmp_path):
    step = partial(_multiplies, other="cutlass_80_tensorop_s1688gemm_256x64_16x4_tn_align4")
    assert opprof.load(_trace(tmp_path, step)).advice == []


def test_allocations_during_set_up_are_no_mistake(tmp_path):
    def step(start, correlation):
        return (
            _allocates(start, correlation) if start < 400_000 else _waits(start, correlation, 9950)
        )

    assert opprof.load(_trace(tmp_path, step)).advice == []


def test_time_on_the_cpu_counts_only_while_the_gpu_is_idle(tmp_path, monkeypatch):
    profile = opprof.load(_trace(tmp_path, _waits))

    def rule(what):
        costs_ns = {Place(what): 0.6 * wall_ns(profile)}
        return lambda _: Proposal(evidence="", action="", fix="", costs_ns=costs_ns)

    rules = {"hidden": rule(OpName("aten::item", "torch")), "exposed": rule("python")}
    monkeypatch.setattr(selection, "RULES", rules)
    [advice] = selection.advise(profile)
    assert (advice.rule, advice.most_gain) == ("exposed", pytest.approx(1 / 0.7, rel=0.02))


@traces.needs_public_traces
@pytest.mark.parametrize("name", traces.PUBLIC_NAMES)
def test_the_gpu_rules_agree_with_arithmetic_on_real_traces(name):
    path = traces.PUBLIC / f"{name}.json.gz"
    profile = opprof.load(path)
    process = judged_process(profile)
    found = {each.rule: each.cost_ns / wall_ns(profile) for each in profile.advice}
    # These four are shorter than 50 ms, or nothing but CUDA's start-up.
    if name in ("a100_alexnet", "a100_event_sync_streams", "a100_range_counters", "mi250_rocm"):
        assert found == {}
        return
    for rule, share in expected_shares(
        path, process.start_ns / 1000, process.end_ns / 1000
    ).items():
        assert found.get(rule, 0) == pytest.approx(share if share >= 0.05 else 0, abs=0.02), rule

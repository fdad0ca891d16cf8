"""The steady state and `--warmup` where there are only events, or only checkpoints."""

from dataclasses import replace

import pytest

import opprof
from opprof.analysis.steady.warmup import without_warmup
from opprof.errors import OpprofError
from opprof.formats.report.table import as_table
from opprof.model.breakdowns import BreakdownKey, Breakdowns, Unseen, Weights
from opprof.model.keys import OpKey, OpName
from opprof.model.main_thread import MainThread
from opprof.model.process import Checkpoints
from opprof.model.steps import Steps
from opprof.model.thread_time import ThreadTime
from opprof.session.history import History
from tests.support import builders, traces
from tests.support.builders import totals

S = 10**9


@pytest.fixture
def trace(tmp_path):
    """It loads for 3 s, multiplies for 1 s, and ends 2 s later."""
    loading = [traces.op("aten::copy_", at * 10**6, 1000) for at in range(3)]
    loop = [traces.op("aten::mm", 3 * 10**6 + at * 10**4, 9000) for at in range(100)]
    traces.write(tmp_path / "t.json", [*loading, *loop, traces.op("aten::sum", 6 * 10**6, 10)])
    return opprof.load(tmp_path / "t.json")


def reading(seconds, **fields):
    """A process on one thread, which has made ten calls of 80 ms in each second."""
    end_ns = round(seconds * S)
    return builders.process(
        {"mm": totals([80_000_000] * round(seconds * 10), compute=1)},
        end_ns=end_ns,
        thread_times={0: ThreadTime(0, end_ns, end_ns, end_ns, 0)},
        **fields,
    )


def test_a_trace_is_cut_down_to_its_loop(trace):
    assert list(trace.steady.ops) == ["aten::mm"] and trace.steady.ops["aten::mm"].calls == 99
    assert trace.verdict.startup_ns == pytest.approx(3 * S, rel=0.01)
    assert trace.steady.steady is trace.steady and trace.ops["aten::copy_"].calls == 3


def test_a_warm_up_cuts_a_trace_at_any_time(trace):
    rest = without_warmup(trace, 3.5)
    assert {name: op.calls for name, op in rest.ops.items()} == {"aten::mm": 50, "aten::sum": 1}
    assert rest.verdict.startup_ns == 3.5 * S and rest.warnings == trace.warnings


@pytest.mark.parametrize("needs_breakdowns", [False, True])
def test_a_cut_by_events_does_not_guess_at_layers(trace, needs_breakdowns):
    [process] = trace.processes
    op = OpName("aten::mm", "torch")
    seen, sampled = (BreakdownKey(op, "module", name) for name in ("body", "head"))
    breakdowns = Breakdowns(
        frozenset({"module"}),
        {seen: totals([9_000_000] * 90)},
        weights={sampled: Weights(short=Unseen(10_000, 90_000_000))},
    )
    whole = opprof.Profile((replace(process, breakdowns=breakdowns),))
    assert list(whole.layers) == ["body", "head"]
    assert not without_warmup(whole, 3.5, needs_breakdowns=needs_breakdowns).layers


@pytest.mark.parametrize(("asked", "calls", "is_moved"), [(2, 80, 0), (3, 50, 1), (7, 50, 1)])
def test_without_events_a_warm_up_cuts_at_a_checkpoint(asked, calls, is_moved):
    whole = reading(10, checkpoints=Checkpoints(at_round_times=(reading(2), reading(5))))
    rest = without_warmup(opprof.Profile((whole,)), asked)
    assert rest.ops["mm"].calls == calls and rest.verdict.startup_ns == (100 - calls) * S / 10
    assert [each.code for each in rest.coded_warnings] == ["warmup-moved"] * is_moved


@pytest.mark.parametrize(("asked", "words"), [(1, "has neither"), (1e300, "leaves nothing")])
def test_a_warm_up_that_cannot_be_cut_is_refused(asked, words):
    with pytest.raises(OpprofError, match=words):
        without_warmup(opprof.Profile((reading(10),)), asked)


def test_a_window_that_begins_in_the_start_up_leaves_it_out():
    whole = opprof.Profile((reading(10, checkpoints=Checkpoints(reading(4))),))
    assert whole.since(opprof.Profile((reading(1),))).verdict.wall_time.wall_ns == 6 * S
    assert whole.since(opprof.Profile((reading(7),))).verdict.wall_time.wall_ns == 3 * S


@pytest.mark.parametrize(("idle_s", "kind", "wall_s"), [(3, "compute", 10), (30, "idle", 40)])
def test_a_server_is_idle_once_it_has_waited_longer_than_it_worked(idle_s, kind, wall_s):
    main = MainThread(10 * S, 10 * S, idle_after_ns=idle_s * S, serving_from_ns=1)
    server = replace(reading(10, main_thread=main), end_ns=(10 + idle_s) * S)
    verdict = opprof.Profile((server,)).verdict
    assert (verdict.kind, verdict.wall_time.wall_ns) == (kind, wall_s * S)


def test_a_pools_parallel_work_does_not_fill_the_idle_time():
    work = totals([S] * 10, compute=1)
    server = builders.process(
        {OpKey(OpName("mm", "torch"), thread): work for thread in range(3)},
        threads=(42, 43, 44),
        end_ns=40 * S,
        thread_times=dict.fromkeys(range(3), ThreadTime(0, 10 * S, 10 * S, 10 * S, 0)),
        main_thread=MainThread(10 * S, idle_after_ns=30 * S, serving_from_ns=1),
    )
    verdict = opprof.Profile((server,)).verdict
    assert verdict.causes == pytest.approx({"compute": 0.25, "requests": 0.75})
    assert verdict.wall_time.tid == server.pid


def test_steps_that_outlast_a_reading_have_a_rate_until_they_stop():
    history = History()

    def rates_at(seconds, count):
        steps = Steps("training", totals([2 * S] * count), 0, 2 * S * count)
        history.add(seconds, opprof.Profile((reading(seconds, steps=steps),)))
        return list(history.step_rates)

    assert [rates_at(*each) for each in ((2, 1), (3, 1), (4, 2), (5, 2))] == [[], [], [0.5], [0.5]]
    assert rates_at(11, 2) == []


def stepping(count, seconds, **fields):
    """A process whose steps took 0.1 s each."""
    steps = Steps("training", totals([S // 10] * count), 0, S * count // 10)
    return reading(seconds, steps=steps, **fields)


@pytest.mark.parametrize("has_died", [False, True])
def test_the_rate_is_zero_at_the_first_reading_after_the_steps_stop(has_died):
    history, shown = History(), []
    for seconds in (1, 2, 2.5, 4.5):
        process = stepping(int(min(seconds, 2) * 10), min(seconds, 2) if has_died else seconds)
        history.add(seconds, opprof.Profile((process,)))
        shown.append(list(history.step_rates))
    assert shown == [[], [10], [10, 0], []]


@pytest.mark.parametrize(("ranks", "rate"), [((0, 1), 10), ((None, None), 20)])
def test_ranks_share_their_steps_and_workers_add_theirs_up(ranks, rate):
    history = History()
    for seconds in (1, 2):
        job = (stepping(seconds * 10, seconds, id=f"{at}", rank=ranks[at]) for at in (0, 1))
        history.add(seconds, profile := opprof.Profile(tuple(job)))
    assert list(history.step_rates) == [rate]
    assert f", {rate} a second" in as_table(profile, [], "op")


def training_with_a_slow_start():
    """The first step takes 5 s. Ten more take 0.4 s each, 0.3 s of it for input, within 5 s."""
    first = Steps("training", totals([5 * S]), 0, 5 * S, parts_ns={"input": 5 * S})
    steps = replace(
        first,
        totals=totals([5 * S, *[4 * S // 10] * 10]),
        end_ns=10 * S,
        parts_ns={"input": 8 * S, "forward": S},
    )
    start = reading(5, steps=first)
    return opprof.Profile((reading(10, steps=steps, checkpoints=Checkpoints(start)),))


def test_the_figures_of_a_step_are_those_of_the_steady_state():
    profile = training_with_a_slow_start()
    report = as_table(profile, [], "op")
    assert "10 steps (training iterations), 2 a second" in report
    assert "Each step: input 300 ms (75%), forward 100 ms (25%)" in report
    assert "20% of the time is between steps. Start-up had 1 more step." in report
    assert (profile.steps.count, profile.steady_steps.count) == (11, 10)


def test_a_prefill_in_the_start_up_keeps_its_line():
    prefill, decode = totals([S]), totals([S // 10] * 10)
    start = reading(1, steps=Steps("model", prefill, 0, S))
    steps = Steps("model", totals([S, *[S // 10] * 10]), 0, 2 * S, prefill=prefill, decode=decode)
    profile = opprof.Profile((reading(2, steps=steps, checkpoints=Checkpoints(start)),))
    report = as_table(profile, [], "op")
    assert "Prefill: 1 step, in the start-up, p50 1.00 s" in report
    assert "Decode: 10 steps, 100% of their time" in report


@pytest.mark.parametrize(("tail_s", "is_said"), [(1, False), (30, True)])
def test_a_long_time_after_the_loop_is_stated(tail_s, is_said):
    profile = opprof.Profile((replace(reading(10), end_ns=(10 + tail_s) * S),))
    assert profile.verdict.tail_ns == tail_s * S
    assert (f"The last {tail_s}.0 s came after" in as_table(profile, [], "op")) == is_said


def cut_lines(calls_by_line):
    """Runs (line, calls, duration) in turn, with a long pause for None. Returns the steady rows."""
    spans, seen, now_ns = [], {}, 0
    for line, calls, ns in (each or (None, 0, 0) for each in calls_by_line):
        spans += [builders.Span("mm", now_ns + at * ns, ns) for at in range(calls)]
        now_ns += calls * ns if line else 10 * S
        seen.setdefault(line, []).extend([ns] * calls)
    process = builders.traced_process(spans)
    [op] = {key.op for key in process.ops}
    rows = {BreakdownKey(op, "site", line): totals(ns) for line, ns in seen.items() if line}
    whole = opprof.Profile((replace(process, breakdowns=Breakdowns(frozenset({"site"}), rows)),))
    assert whole.steady is not whole
    return {
        row.group: row.total_ns / whole.steady.ops["mm"].total_ns
        for row in whole.steady.rows("line")
    }


@pytest.mark.parametrize(
    "start_up",
    [("warm.py:1", 1, 40_000_000), ("warm.py:1", 6, 2_000_000), ("short.py:1", 1, 40_000_000)],
    ids=["one long call", "calls like the loop's", "a slow first call"],
)
def test_the_lines_of_a_loop_that_is_cut_by_events_have_their_own_shares(start_up):
    loop = [("long.py:1", 1, 9_000_000), ("short.py:1", 10, 100_000)] * 100
    shares = cut_lines([start_up, None, *loop])
    assert shares == pytest.approx({"long.py:1": 0.9, "short.py:1": 0.1}, abs=0.01)

"""The total and its noise, on simulated timelines."""

import random
from dataclasses import replace

import numpy as np
import pytest

from opprof.analysis.diff.compare import compare
from opprof.analysis.diff.gate import check_op, check_total
from opprof.analysis.diff.total import Total
from opprof.analysis.diff.trials import Stopwatch
from opprof.analysis.profile import Profile
from opprof.formats.report.diff.sentences import figures
from opprof.formats.report.diff.table import diff_as_table
from opprof.model.environment import Environment
from opprof.model.main_thread import MainThread
from opprof.model.process import Checkpoints
from opprof.model.steps import Steps
from opprof.model.thread_time import ThreadTime
from opprof.model.totals import Totals
from tests.support import builders
from tests.support.builders import OnGpu, Span

MS = 1_000_000


def run(durations_ns, *, pause_ns=0, helper=False, kernel_ns=None, **fields):
    """Calls one op after another, with a pause half way. A helper thread may take turns with it."""
    spans, now_ns = [], 0
    for index, ns in enumerate(map(round, durations_ns)):
        now_ns += pause_ns if index == len(durations_ns) // 2 else 0
        is_helpers = helper and index % 2
        spans.append(Span("backward" if is_helpers else "mm", now_ns, ns, thread=int(is_helpers)))
        now_ns += ns
    work = kernel_ns and [OnGpu("gemm", s.start_ns + 9, kernel_ns, s.start_ns + 1) for s in spans]
    process = builders.traced_process(spans, work, **{"is_whole_run": True} | fields)
    return Profile((process,), exit_code=0)


def fails(before, after):
    return check_total(compare(before, after), 0.1, ignore_drift=False).fails(0.1)


def test_a_fifth_more_time_fails_even_if_the_steps_grow_tenfold_within_each_run():
    growing = np.linspace(MS, 10 * MS, 80)
    assert fails(run(growing), run(growing * 1.2)) and not fails(run(growing), run(growing * 1.05))


def test_an_added_pause_is_a_change_and_not_noise():
    diff = compare(run([MS] * 80), run([MS] * 80, pause_ns=80 * MS))
    assert (diff.total.change, diff.total.verdict) == (pytest.approx(1), "slower")
    assert diff.between_ops_effect == pytest.approx(1)


def test_the_part_of_a_step_that_moved_is_named():
    def training(input_ns):
        parts_ns = {"input": 80 * input_ns, "forward": 80 * MS}
        end_ns = sum(parts_ns.values())
        whole = builders.totals([MS + input_ns] * 80)
        steps = Steps("training", whole, 0, end_ns, parts_ns=parts_ns)
        return run([MS] * 80, pause_ns=80 * input_ns, steps=steps)

    table = diff_as_table(compare(training(MS), training(3 * MS)))
    assert "In each step: input 1.00 → 3.00 ms.\n" in table
    assert "In each step" not in diff_as_table(compare(training(MS), training(MS)))


def test_a_clear_gain_is_larger_than_the_noise_that_is_printed():
    total = Total("wall", 10 * MS, 2 * MS, noise=1)
    assert total.verdict == "faster" and figures(total).endswith("(5× as fast), noise ±50%")


def test_a_last_validation_that_only_one_steady_state_holds_is_no_change():
    def training(is_cut):
        def until(seconds, forward):
            ops = {"mm": [10 * MS] * forward, "backward": [5 * MS] * 200}
            return builders.process(
                {name: builders.totals(each) for name, each in ops.items()},
                end_ns=seconds * 1000 * MS,
                thread_times={0: ThreadTime(0, seconds * 1000 * MS)},
                is_whole_run=True,
            )

        checkpoints = Checkpoints(None, until(4, 300) if is_cut else None)
        return Profile((replace(until(5, 400), checkpoints=checkpoints),), exit_code=0)

    diff = compare(training(False), training(True))
    assert diff.tail.after_ns == 1000 * MS and "After the steady" not in diff_as_table(diff)
    assert [each.effect for each in diff.ops] == pytest.approx([0, 0])


def test_a_server_that_is_asked_less_often_is_not_slower_for_equal_work():
    def serving(count):
        busy_ns, end_ns = count * 10 * MS, 10_000 * MS
        idle_ns = end_ns - busy_ns
        server = builders.process(
            {"mm": builders.totals([10 * MS] * count)},
            end_ns=end_ns,
            threads=(builders.process({}).pid,),
            thread_times={0: ThreadTime(0, end_ns, end_ns, busy_ns, 0)},
            main_thread=MainThread(
                end_ns, busy_ns, 0, blocked_ns=idle_ns, idle_ns=idle_ns, serving_from_ns=1
            ),
        )
        return Profile((server,))

    diff = compare(serving(900), serving(100))
    assert diff.total.verdict == "same" and diff.second_total is None


def test_a_thread_that_ran_only_before_the_ops_adds_no_wall_time():
    times = {0: ThreadTime(0, 80 * MS), 1: ThreadTime(-900 * MS, -900 * MS)}
    assert compare(run([MS] * 80), run([MS] * 80, thread_times=times)).total.change == 0


def test_a_change_in_half_of_the_run_is_not_noise():
    assert fails(run([MS] * 80), run([MS] * 40 + [1.5 * MS] * 40))


def test_a_wait_for_the_cpu_is_noise_unless_the_program_has_more_threads():
    def waiting(share, threads):
        ns = round(80 * MS / (1 - share))
        times = {0: ThreadTime(0, ns, ns, 80 * MS, ns - 80 * MS)}
        environment = Environment(thread_counts={"torch": threads})
        return run([ns / 80] * 80, thread_times=times, environment=environment)

    assert not fails(waiting(0, 2), waiting(0.5, 2)) and fails(waiting(0, 2), waiting(0.5, 8))


def test_a_machine_that_wavers_widens_the_noise():
    def wavering(seed):
        generator = random.Random(seed)
        return run(np.repeat([MS * generator.lognormvariate(0, 0.2) for _ in range(8)], 5))

    runs = list(map(wavering, range(61)))
    diffs = list(map(compare, runs, runs[1:]))
    assert sum(diff.total.change > 0.1 for diff in diffs) >= 6
    assert sum(map(fails, runs, runs[1:])) <= 2


def test_a_thread_that_takes_turns_with_the_main_one_explains_its_part():
    diff = compare(run([4 * MS, MS] * 20, helper=True), run([4 * MS, 3 * MS] * 20, helper=True))
    assert diff.total.change == pytest.approx(0.4)
    assert diff.op("backward").effect == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("kind", "is_whole_run", "basis", "second"),
    [
        ("marked", True, "step", "wall"),
        ("model", True, "wall", "step"),
        ("model", False, "step", None),
    ],
)
def test_the_order_of_the_bases(kind, is_whole_run, basis, second):
    def with_steps(count, ns):
        steps = Steps(kind, Totals.of(np.full(count, ns)), 0, count * ns)
        return run([ns] * count, steps=steps, is_whole_run=is_whole_run)

    diff = compare(with_steps(40, MS), with_steps(10, 2 * MS))
    changes = {each.basis: each.change for each in (diff.total, diff.second_total) if each}
    assert changes == {each: {"step": 1, "wall": -0.5}[each] for each in (basis, second) if each}
    assert diff.total.basis == basis and ("40 → 10 steps" in diff_as_table(diff)) == bool(second)


@pytest.mark.parametrize(("awake", "change"), [(1, 2), (0.5, 0)], ids=["loop", "server"])
def test_the_work_between_calls_of_a_model_counts_unless_the_thread_rests(awake, change):
    def cut_short(after_ns):
        ns = 40 * (MS + after_ns)
        steps = Steps("model", Totals.of(np.full(40, MS)), 0, ns)
        times = {0: ThreadTime(0, ns, ns, round(ns * awake), 0)}
        return run([MS, after_ns] * 40, steps=steps, thread_times=times, is_whole_run=False)

    diff = compare(cut_short(MS), cut_short(5 * MS))
    assert (diff.total.basis, diff.total.change) == ("step", pytest.approx(change))
    assert diff.op("mm").effect == pytest.approx(change)


def test_older_snapshots_of_equal_length_were_cut_by_the_clock():
    def basis(*runs):
        return compare(*(run(each, is_whole_run=None) for each in runs)).total.basis

    assert basis([10 * MS] * 60, [20 * MS] * 30) == "rate"
    assert basis([10 * MS] * 60, [20 * MS] * 60) == "wall"


def test_gpu_time_has_verdicts_and_fails_an_op_whose_cpu_time_is_the_same():
    before, after = (run([MS] * 20, kernel_ns=ns) for ns in (400_000, 600_000))
    diff = compare(before, after)
    op = diff.op("mm")
    assert (op.verdict, op.gpu.verdict, op.gpu.change) == ("same", "slower", 0.5)
    assert (diff.total.verdict, diff.gpu_total.verdict) == ("same", "slower")
    assert [check.fails(0.1) for check in check_op(diff, op, ignore_drift=False)] == [False, True]
    assert "400 → 600 µs  +50.0%  slower" in diff_as_table(diff)
    partial = replace(after, processes=(replace(after.processes[0], gpu_is_partial=True),))
    diff = compare(before, partial)
    assert diff.gpu_total is None and diff.op("mm").gpu.verdict == "inconclusive"


def with_tail(tail_ms, *, step_ns=10 * MS, count=100, kind=None):
    """A loop, and then work with no ops until the process ends."""
    steps = kind and Steps(kind, Totals.of(np.full(count, step_ns)), 0, count * step_ns)
    [process] = run([step_ns] * count, steps=steps).processes
    times = {0: ThreadTime(0, count * step_ns)}
    end_ns = count * step_ns + tail_ms * MS
    return Profile((replace(process, end_ns=end_ns, thread_times=times),), exit_code=0)


@pytest.mark.parametrize("kind", [None, "model", "marked"])
def test_a_slower_final_phase_fails(kind):
    before, after = with_tail(200, kind=kind), with_tail(1400, kind=kind)
    diff = compare(before, after)
    wall = diff.second_total if kind == "marked" else diff.total
    assert (wall.basis, wall.before_ns, wall.after_ns) == ("wall", 1200 * MS, 2400 * MS)
    assert "includes what follows the steady state: 200 ms → 1.40 s." in diff_as_table(diff)
    assert fails(before, after) and not fails(after, before)


def test_a_tail_that_is_the_same_does_not_dilute_a_slower_loop():
    diff = compare(with_tail(9000), with_tail(9300, step_ns=13 * MS))
    assert diff.total.change == pytest.approx(0.3)


def test_an_exit_that_takes_twice_as_long_passes():
    assert not fails(with_tail(500), with_tail(1000))


def test_a_setting_that_changes_the_final_phase_is_timed_to_the_exit():
    stopwatch = Stopwatch()
    timings = [stopwatch.time(with_tail(ms), (1500 + ms) * MS) for ms in (200, 210, 1400)]
    assert [next(iter(each.times_ns)) for each in timings] == ["wall", "wall", "process"]


def test_more_marked_steps_pass_beside_a_shorter_tail():
    assert not fails(with_tail(3000, kind="marked"), with_tail(0, count=900, kind="marked"))


def test_a_steady_state_that_begins_in_mid_step_is_no_change():
    def until(end_ms, calls):
        return builders.process(
            {"mm": builders.totals([10 * MS] * calls)},
            end_ns=end_ms * MS,
            thread_times={0: ThreadTime(0, end_ms * MS)},
            is_whole_run=True,
        )

    # Each step takes 100 ms, and ends with its op. The poll comes just before the third ends.
    whole = until(800, 8)
    cut = replace(whole, checkpoints=Checkpoints(until(299, 2), None))
    total = compare(*(Profile((each,), exit_code=0) for each in (whole, cut))).total
    assert total.change == pytest.approx(-0.165) and total.verdict == "inconclusive"


@pytest.mark.parametrize(("time_ratio", "verdict"), [(1.02, "inconclusive"), (2, "slower")])
def test_fewer_and_longer_calls_are_slower_only_if_their_sum_clearly_is(time_ratio, verdict):
    [op] = compare(run([MS] * 640), run([8 * MS * time_ratio] * 80)).ops
    assert op.verdict == verdict

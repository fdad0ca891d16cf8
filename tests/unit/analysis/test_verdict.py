from dataclasses import replace
from time import monotonic_ns

import pytest

import opprof
from opprof.analysis.steps.summary import step_summary
from opprof.analysis.verdict.judge import judge
from opprof.model.gpu import Gpu, GpuKey, Origin, Stream, Work
from opprof.model.keys import OpKey, OpName, RangeKey
from opprof.model.loaders import Loader, LoaderWait
from opprof.model.steps import Steps
from opprof.model.thread_time import ThreadTime
from opprof.sampler.segment.totals import RowReader
from tests.support import builders
from tests.support.builders import totals

WALL_NS = 1_000_000
OP = OpKey(OpName("op", "torch"), 1)


def one_op(share, *, asleep=0.0, runnable=0.0, streams=(), **phases):
    """A process whose only op takes this share of the wall time, in 100 calls."""
    on_cpu = 1 - asleep - (runnable or 0)
    runnable_ns = runnable and round(runnable * WALL_NS)
    time = ThreadTime(0, WALL_NS, WALL_NS, round(on_cpu * WALL_NS), runnable_ns)
    on_gpu = {
        GpuKey(Work("kernel"), Origin(1, OP), Stream(0, index)): totals([round(busy * WALL_NS)])
        for index, busy in enumerate(streams)
    }
    return builders.process(
        {OP: totals([round(share * WALL_NS / 100)] * 100, **phases)},
        start_ns=0,
        end_ns=WALL_NS,
        thread_times={1: time},
        gpu=Gpu(on_gpu) if streams else None,
    )


@pytest.mark.parametrize(("in_steps", "ending"), [(0.7, "each 80.0 µs step"), (0.01, "the time")])
def test_a_step_is_quoted_only_if_the_wait_for_data_is_in_it(in_steps, ending):
    parts_ns = {"input": round(in_steps * WALL_NS)}
    steps = Steps("training", totals([80_000] * 10), 0, WALL_NS, parts_ns=parts_ns)
    loaders = {Loader(1): LoaderWait(wait_ns=round(0.7 * WALL_NS))}
    verdict = judge([replace(one_op(0.2, asleep=0.7, compute=1), steps=steps, loaders=loaders)])
    assert verdict.kind == "input" and verdict.text.endswith(f"{ending}.")


@pytest.mark.parametrize(("call_ns", "cause"), [(500, "dispatch"), (50_000, "unclassified")])
def test_a_view_is_too_brief_to_hide_a_kernel(call_ns, cause):
    process = one_op(0.3, compute=1)
    view = {OpKey(OpName("aten::select", "torch"), 1): totals([call_ns] * (400_000 // call_ns))}
    verdict = judge([replace(process, ops=process.ops | view)])
    assert verdict.causes[cause] == pytest.approx(0.4)


def test_threads_that_loaded_the_model_do_not_hide_the_time_between_steps():
    process = one_op(0.2, compute=1)
    loading = {OpKey(OpName("aten::copy_", "torch"), 0): totals([10])}
    steps = Steps("model", totals([20_000] * 10), 100, WALL_NS + 100)
    times = {**process.thread_times, 0: ThreadTime(0, 50)}
    process = replace(process, ops=process.ops | loading, steps=steps, thread_times=times)
    assert step_summary([process]).between_share == pytest.approx(0.8)


def test_a_block_is_judged_without_opprofs_own_reading(monkeypatch):
    poll, polls_ns = RowReader.poll, []

    def timed_poll(*arguments, **keywords):
        polls_ns.append(monotonic_ns())
        return poll(*arguments, **keywords)

    monkeypatch.setattr(RowReader, "poll", timed_poll)
    with opprof.profile() as block:
        inside_ns = monotonic_ns()
        with opprof.op("work"):
            pass
    (time,) = block.result().processes[0].thread_times.values()
    assert polls_ns[0] < time.start_ns < inside_ns < time.end_ns < polls_ns[-1]


@pytest.mark.parametrize(
    ("process", "kind", "words"),
    [
        (one_op(0.8, compute=0.95), "compute", "76% of the time. With faster kernels "),
        (one_op(0.8, compute=0.2), "overhead", "the framework takes 64%"),
        (one_op(0.8), "unknown", "80% of the time is unclassified"),
        (one_op(0.3), "overhead", "Python-bound"),
        (one_op(0.4, asleep=0.58, compute=1), "waiting", "is blocked 58%"),
        (one_op(1, asleep=0.9), "waiting", "is blocked 90%"),
        (one_op(1, asleep=0.9, compute=1), "compute", "kernels take 100%"),
        (one_op(0.9, runnable=0.5, compute=1), "starved", "at most 2.0×"),
        (one_op(0.1, asleep=0.85, runnable=None, compute=1), "unknown", "was not measured"),
        (one_op(0.1, runnable=None, compute=1), "overhead", "Python-bound"),
        (one_op(0.1, streams=[0.9], compute=1), "gpu", "at least 90%"),
        (one_op(0.9, streams=[0.1], compute=1), "overhead", "launching GPU work"),
        (one_op(0.9, streams=[0.4, 0.4], compute=1), "unknown", "between 40% and 80%"),
        (one_op(0.9, streams=[0.4, 0.4], wait=0.9), "gpu", "waits for it"),
        (replace(one_op(0.9, streams=[0.1], compute=1), gpu_is_partial=True), "unknown", "part"),
        (replace(one_op(0.1, compute=1), thread_times={}), "unknown", "was not measured"),
        (replace(one_op(0.1), ops={}), "unknown", "no op"),
    ],
)
def test_the_rules(process, kind, words):
    verdict = judge([process])
    assert (verdict.kind, words in verdict.text) == (kind, True), verdict.text


@pytest.mark.parametrize(
    ("framework", "call_ns", "in_runs", "words"),
    [
        ("torch", 900, 0, "Compute-bound: kernels take 90%"),
        ("numpy", 900, 0, "Overhead-bound: the framework takes 90% of the time, mostly for tiny"),
        ("numpy", 9000, 0, "Compute-bound"),
        ("numpy", 2000, 0, "Perhaps Python-bound: 80%"),
        ("onnxruntime", 2000, 0.9, "Overhead-bound: the framework takes 70% of the time, mostly"),
        ("onnxruntime", 2000, 0.25, "Python-bound: 75%"),
        ("onnxruntime", 2000, 0, "Perhaps Python-bound"),
    ],
)
def test_what_coarse_hooks_hide_is_neither_compute_nor_python(framework, call_ns, in_runs, words):
    calls = [call_ns] * (1000 if call_ns < 1000 else 100)
    process = replace(
        one_op(1),
        ops={OpKey(OpName("op", framework), 1): totals(calls, compute=1)},
        ranges={RangeKey("InferenceSession.run", 1): totals([round(in_runs * WALL_NS)])},
    )
    assert judge([process]).text.startswith(words)


def test_a_near_tie_is_not_blamed_on_an_op():
    known = one_op(0.47, compute=1)
    unseen = {OpKey(OpName("view", "torch"), 1): totals([4000] * 10)}
    verdict = judge([replace(known, ops=known.ops | unseen)])
    assert verdict.kind == "unknown" and "view" not in verdict.text
    assert "overhead (framework 0%, between ops 49%) and compute (47%)" in verdict.text


def test_a_small_kernel_does_not_make_the_rest_of_a_long_op_dispatch():
    process = builders.process({OP: totals([10**7], compute=0.01)}, start_ns=0, end_ns=10**7)
    assert judge([process]).wall_time.shares["unclassified"] == pytest.approx(0.99)


def test_a_window_is_judged_by_its_own_time():
    earlier = one_op(0.9, compute=1)
    later = replace(
        earlier,
        end_ns=2 * WALL_NS,
        ops={OP: totals([9000] * 101, compute=1)},
        thread_times={1: ThreadTime(0, 2 * WALL_NS, 2 * WALL_NS, WALL_NS + 9000, 0)},
    )
    assert judge([later.since(earlier)]).text.startswith("Waiting: the thread is blocked 99%")


def test_a_run_of_under_a_millisecond_is_not_called_python_bound():
    process = one_op(0.1, compute=1)
    shorter = {1: ThreadTime(0, WALL_NS // 2, WALL_NS // 2, WALL_NS // 2, 0)}
    assert judge([process]).code == "python-bound"
    verdict = judge([replace(process, end_ns=WALL_NS // 2, thread_times=shorter)])
    assert (verdict.kind, verdict.code) == ("unknown", "too-short") and "loop" in verdict.text

import asyncio
import copy
import inspect
import pickle
import threading
import time

import pytest

import opprof
from opprof.instrument import layout
from tests.support.helpers import assert_adds_up, calls, python, run


def spin(seconds):
    """Returns the nanoseconds that it really took, by the kernel's clock."""
    start = time.monotonic_ns()
    while (elapsed := time.monotonic_ns() - start) < seconds * 1e9:
        pass
    return elapsed


def on_another_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def test_no_mark_is_shorter_than_its_spins_and_all_fit_in_the_time_around_them():
    with opprof.profile() as run:
        start_ns = time.monotonic_ns()
        with opprof.range("all"), opprof.op("outer"):
            with opprof.phase("infershape"):
                infershape_ns = spin(0.001)
            with opprof.phase("compute"):
                compute_ns = spin(0.002)
                with opprof.op("child"):
                    child_ns = spin(0.004)
                with opprof.phase("infershape"):
                    infershape_ns += spin(0.001)
            other_ns = spin(0.003)
        around_ns = time.monotonic_ns() - start_ns
    profile = run.result()
    outer, child = profile.ops["outer"], profile.ops["child"]
    # opprof converts CPU ticks to nanoseconds, at a rate that it has measured.
    low, high = 0.999, 1.001
    assert outer.infershape_ns > low * infershape_ns and outer.compute_ns > low * compute_ns
    assert outer.other_ns > low * other_ns and child.total_ns > low * child_ns
    assert outer.total_ns == outer.self_ns + child.total_ns
    assert outer.total_ns <= profile.ranges["all"].total_ns < high * around_ns
    assert outer.alloc_ns is None and outer.phases["infershape"].calls == 1


@pytest.mark.usefixtures("no_automatic_gc")
def test_events_are_on_the_monotonic_clock():
    brackets = []
    with opprof.profile() as run:
        for _ in range(5):
            time.sleep(0.03)
            before = time.monotonic_ns()
            with opprof.op("tick"):
                pass
            brackets.append((before, time.monotonic_ns()))
    starts = run.result().processes[0].timeline.events["start_ns"]
    for start, (before, after) in zip(starts, brackets, strict=True):
        assert before - 20_000 < start < after + 20_000


def test_marks_are_inert_and_cheap_to_import_when_not_profiled():
    code = """
import sys, opprof
with opprof.range("r"), opprof.op("o"), opprof.phase("compute"):
    print(list({"numpy", "textual", "google.protobuf", "torch"} & set(sys.modules)))
"""
    assert run(python(code)).stdout == "[]\n"


def test_a_call_that_raises_counts_and_its_exception_passes():
    with opprof.profile() as run, pytest.raises(KeyError), opprof.op("a"), opprof.phase("alloc"):
        raise KeyError
    assert run.result().ops["a"].phases["alloc"].calls == 1


def test_decorators_keep_the_function_and_count_recursion():
    @opprof.range("whole")
    @opprof.op("factorial")
    @opprof.phase("compute")
    def factorial(n: int = 4):
        """Its documentation."""
        return n * factorial(n - 1) if n else 1

    with opprof.profile() as run:
        assert factorial() == 24
    assert calls(run.result()) == {"factorial": 5} and run.result().ranges["whole"].calls == 5
    assert (
        factorial.__doc__ == "Its documentation." and "n" in inspect.signature(factorial).parameters
    )


def test_a_decorated_generator_is_timed_only_while_it_runs():
    @opprof.op("produce")
    def produce():
        try:
            received = yield 1
            yield received
        except KeyError:
            yield "caught"
        return "end"

    with opprof.profile() as run:
        generator = produce()
        assert next(generator) == 1
        with opprof.op("consume"):
            pass
        assert generator.send("sent") == "sent"
        assert generator.throw(KeyError()) == "caught"
        with pytest.raises(StopIteration, match="end"):
            next(generator)
    produced = run.result().ops["produce"]
    assert produced.calls == 4 and produced.self_ns == produced.total_ns


def test_tasks_that_interleave_marks_are_all_counted():
    @opprof.range("request")
    @opprof.op("serve")
    async def serve(delay):
        await asyncio.sleep(delay)

    async def main():
        await asyncio.gather(*(serve(0.0001 * n) for n in range(500)))

    with opprof.profile() as run:
        asyncio.run(main())
        with opprof.op("after"):
            pass
    profile = run.result()
    assert calls(profile) == {"serve": 500, "after": 1} and profile.ranges["request"].calls == 500
    assert not profile.warnings
    assert profile.ops["serve"].self_ns <= profile.duration_ns
    assert [row.group for row in profile.rows("range") if row.name == "after"] == [None]
    assert_adds_up(profile)


def test_one_mark_can_be_shared_by_threads_and_entered_recursively():
    mark, barrier = opprof.op("shared"), threading.Barrier(4)

    def work():
        for _ in range(50):
            with mark, mark:
                barrier.wait()

    with opprof.profile() as run:
        threads = [threading.Thread(target=work) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert calls(run.result()) == {"shared": 400} and not run.result().warnings


def test_marks_that_end_on_another_thread():
    with opprof.profile() as run:
        for mark in (opprof.op("moved"), opprof.range("moved")):
            mark.__enter__()
            on_another_thread(lambda mark=mark: mark.__exit__(None, None, None))
        with opprof.op("after"):
            pass
    profile = run.result()
    assert [(row.name, row.group) for row in profile.rows("range")] == [("after", None)]
    assert profile.ranges["moved"].calls == 1
    assert profile.warnings[0].startswith("1 op marks ended on another thread")


def test_marks_past_the_depth_limit_are_counted_with_a_warning():
    nest = opprof.op("deep")(lambda depth: depth and nest(depth - 1))
    with opprof.profile() as run:
        nest(layout.MAX_DEPTH + 9)
    assert calls(run.result()) == {"deep": layout.MAX_DEPTH + 10}
    assert run.result().warnings[0].startswith("10 calls began with 128 ops open")


def test_decorating_static_and_class_methods():
    class Model:
        @opprof.op("a")
        @staticmethod
        def double(x):
            return 2 * x

        @opprof.op("a")
        @classmethod
        def own_class(cls):
            return cls

    with opprof.profile() as run:
        assert (Model().double(2), Model().own_class()) == (4, Model)
    assert calls(run.result()) == {"a": 2}
    with pytest.raises(TypeError, match="can decorate a function"):
        opprof.op("a")(Model)


def test_any_text_is_a_name():
    names = ["", "nul\0inside", "矩阵", "lone \udcff", "x" * 5000]
    with opprof.profile() as run:
        for name in names:
            with opprof.op(name=name):
                pass
    expected = {*names[:3], "lone \\udcff", "x" * layout.MAX_NAME_BYTES}
    assert set(run.result().ops) == expected
    assert "cut" in run.result().warnings[0]


def test_misuse_is_named_whether_profiled_or_not():
    with pytest.raises(ValueError, match="'infer' is not a phase: use infershape"):
        opprof.phase("infer")
    for arguments, keywords in [
        ([print], {}),
        ([], {}),
        (["a", "b"], {}),
        (["a"], {"name": "b"}),
        ([], {"label": "a"}),
    ]:
        with pytest.raises(TypeError, match="its name as a str"):
            opprof.op(*arguments, **keywords)
    assert opprof.range(name="a").__reduce__() == (opprof.range, ("a",))


def test_a_model_that_holds_a_mark_can_be_copied_and_saved():
    with opprof.profile() as run:
        for duplicate in (copy.deepcopy, lambda mark: pickle.loads(pickle.dumps(mark))):
            with duplicate(opprof.op("kept")):
                pass
    assert calls(run.result()) == {"kept": 2}

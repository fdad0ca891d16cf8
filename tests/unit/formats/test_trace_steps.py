"""The steps of a trace, and their parts. Times in the trace are microseconds."""

import pytest

import opprof
from tests.support.traces import annotation, op, write


def iteration(start, loading=100):
    model = start + loading
    return [
        annotation("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", start, loading),
        op("aten::stack", start + 10, 20),
        op("aten::linear", model + 10, 150),
        op("aten::sum", model + 170, 40),
        op("autograd::engine::evaluate_function: SumBackward0", model + 220, 100),
        op("autograd::engine::evaluate_function: AddmmBackward0", model + 330, 190),
        op("c10d::allreduce_", model + 530, 70),
        annotation("Optimizer.step#SGD.step", model + 620, 80),
        op("aten::add_", model + 630, 50),
    ]


def load(path, events):
    write(path, events)
    return opprof.load(path)


def test_iterations_are_found_and_split(tmp_path):
    events = [event for index in range(5) for event in iteration(1000 + 800 * index)]
    steps = load(tmp_path / "trace.json", events).steps
    assert (steps.kind, steps.count) == ("training", 5)
    expected_us = {"input": 100, "forward": 200, "backward": 300, "optimizer": 80}
    expected_us |= {"communication": 70, "other": 50}
    assert steps.split_ns == pytest.approx({part: us * 1000 for part, us in expected_us.items()})


def test_the_profilers_own_steps_win_and_inference_is_not_split(tmp_path):
    events = [annotation(f"ProfilerStep#{index}", 1000 + 100 * index, 90) for index in range(3)]
    events += [op("aten::linear", 1010 + 100 * index, 50) for index in range(3)]
    steps = load(tmp_path / "trace.json", events).steps
    assert (steps.kind, steps.count) == ("marked", 3) and not any(steps.split_ns.values())


def test_steps_before_the_clocks_zero_survive_a_snapshot(tmp_path):
    events = [event for index in range(5) for event in iteration(-2000 + 800 * index)]
    trace = load(tmp_path / "trace.json", events)
    trace.save(tmp_path / "run.opprof")
    assert opprof.load(tmp_path / "run.opprof").processes[0].steps == trace.processes[0].steps

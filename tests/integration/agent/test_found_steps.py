"""Steps that opprof finds by itself, against the programs' own stopwatches."""

import json

import pytest

import opprof
from opprof.model.loaders import input_wait_ns
from opprof.model.steps import STEP_PARTS
from tests.support.helpers import ROOT, cli, program_command, report_json, run

PAUSE_NS = 250_000_000  # as in step_loops.py


class Loops:
    def __init__(self, framework, folder):
        result = run(program_command("step_loops", framework, folder))
        assert result.returncode == 0, result.stderr
        self.framework, self.folder = framework, folder
        self._times_s = json.loads((folder / "times.json").read_text())

    def path(self, loop):
        return self.folder / f"{loop}.opprof"

    def profile(self, loop):
        return opprof.load(self.path(loop))

    def timed_ns(self, loop, part="whole"):
        return self._times_s[loop][part] * 1e9


@pytest.fixture(scope="module", params=["torch", "paddle"])
def loops(request, tmp_path_factory):
    return Loops(request.param, tmp_path_factory.mktemp("loops"))


def calls_per_step(steps, name):
    return sum(
        sums.calls for op, sums in steps.per_step.items() if op.name in (name, f"aten::{name}")
    )


@pytest.mark.parametrize(
    ("loop", "kind", "count", "forward_passes"),
    [
        ("plain", "training", 30, 1),
        ("no_loader", "training", 8, 1),
        ("accumulating", "training", 4, 3),
        ("accumulating_across_epochs", "training", 4, 3),
        ("validating_with_read_ahead", "training", 8, 1),
        ("gan", "training", 8, 4),
        ("gan_without_loader", "training", 8, 4),
        ("validating", "training", 8, 1),
        ("validating_within_an_epoch", "training", 8, 1),
        ("validating_without_loader", "training", 8, 1),
        ("changing_optimizer", "training", 8, 1),
        ("no_optimizer", "backward", 8, 1),
        ("unseen_forward", "backward", 8, 1),
        ("inference", "batch", 8, 1),
        ("one_sample", "model", 8, 1),
        ("marked", "marked", 4, 2),
        ("generating", "model", 15, 1),
    ],
)
def test_a_step_is_one_iteration(loops, loop, kind, count, forward_passes):
    steps = loops.profile(loop).steps
    assert (steps.kind, steps.count) == (kind, count)
    assert calls_per_step(steps, "tanh") == forward_passes
    assert calls_per_step(steps, "sin") == 0
    assert sum(filter(None, steps.split_ns.values())) == pytest.approx(steps.totals.whole.ave_ns)
    for kept in steps.slowest:
        assert sum(filter(None, kept.split_ns.values())) == kept.step.duration_ns


@pytest.mark.parametrize(
    "loop",
    [
        "plain",
        "no_loader",
        "accumulating",
        "gan",
        "gan_without_loader",
        "validating",
        "no_optimizer",
        "inference",
        "marked",
    ],
)
def test_the_steps_add_up_to_the_stopwatch(loops, loop):
    total_ns = loops.profile(loop).steps.totals.whole.total_ns
    assert total_ns == pytest.approx(loops.timed_ns(loop), rel=0.15)


@pytest.mark.parametrize("loop", ["validating_within_an_epoch", "validating_without_loader"])
def test_what_follows_validation_is_in_no_step(loops, loop):
    profile = loops.profile(loop)
    pauses = 2 if loop == "validating_within_an_epoch" else 1
    span_ns = profile.processes[0].steps.end_ns - profile.processes[0].steps.start_ns
    assert span_ns - profile.steps.totals.whole.total_ns > pauses * PAUSE_NS


def test_each_part_agrees_with_the_loops_own_timer(loops):
    steps = loops.profile("plain").steps
    timed = {part: loops.timed_ns("plain", part) for part in STEP_PARTS[:4]}
    timed["other"] = loops.timed_ns("plain") - sum(timed.values())
    for part, ns in timed.items():
        share = steps.split_ns[part] / steps.totals.whole.ave_ns
        assert share == pytest.approx(ns / loops.timed_ns("plain"), abs=0.05), part
    assert steps.split_ns["communication"] is None


def test_marked_steps_are_split_too(loops):
    split_ns = loops.profile("marked").steps.split_ns
    assert split_ns["forward"] > 4e6 and split_ns["backward"] > 8e6 and split_ns["optimizer"]
    assert split_ns["input"] is None


def test_the_wait_for_a_loader_has_its_line(loops):
    [process] = loops.profile("plain").processes
    [(loader, wait)] = process.loaders.items()
    lines = (ROOT / "tests/programs/step_loops.py").read_text().splitlines()
    assert lines[int(loader.site.rpartition(":")[2]) - 1].endswith("# the loader's line")
    assert (loader.workers, wait.batches, wait.epochs) == (0, 30, 1)
    assert input_wait_ns(process.loaders, process.steps.thread) == process.steps.parts_ns["input"]


def test_the_steady_state_of_a_block_keeps_the_wait_for_its_loader(loops):
    [process] = loops.profile("slow_start").steady.processes
    assert input_wait_ns(process.loaders, process.steps.thread) == process.steps.parts_ns["input"]


def test_evaluation_in_every_iteration_is_part_of_the_step(loops):
    steps = loops.profile("acting_in_each_iteration").steps
    assert steps.count == 8 and calls_per_step(steps, "sin") == pytest.approx(6 / 7)


def test_one_backward_pass_does_not_hide_the_inference_after_it(loops):
    assert loops.profile("serving_after_a_check").steps.kind == "model"


def test_prefills_are_shown_apart_and_are_not_slow_steps(loops):
    steps = report_json(loops.path("generating"))["steps"]
    assert (steps["prefill"]["count"], steps["decode"]["count"]) == (3, 12)
    assert steps["prefill"]["ave_ns"] > 50e6
    numbers = [each["number"] for each in steps["slowest"] + steps["typical"]]
    assert len(numbers) == 11 and not {1, 6, 11} & set(numbers)
    table = cli("report", loops.path("generating")).stdout
    for stage in ("prefill", "decode"):
        assert f"{stage.title()}: {steps['steady'][stage]['count']} step" in table


def test_the_report_has_the_split(loops):
    steps = report_json(loops.path("plain"))["steps"]
    assert list(steps["split_ns"]) == list(STEP_PARTS) and steps["count"] == 30
    table = cli("report", loops.path("plain")).stdout
    assert f"{steps['steady']['count']} steps (training iterations)" in table
    assert "Each step: input " in table


def test_what_only_one_framework_has(loops):
    if loops.framework == "torch":
        steps = loops.profile("closure").steps
        assert (steps.kind, steps.count) == ("training", 8)
        assert steps.split_ns["forward"] > 2e6 and steps.split_ns["backward"] > 4e6
        scripted = loops.profile("scripted").steps
        assert (scripted.kind, scripted.count) == ("model", 8)
    else:
        predictor, executor = (loops.profile(loop).steps for loop in ("predictor", "executor"))
        assert (predictor.kind, predictor.count, executor.kind, executor.count) == ("model", 8) * 2
        assert predictor.split_ns["forward"] and executor.split_ns["forward"] is None

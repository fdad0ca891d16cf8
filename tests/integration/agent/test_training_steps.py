"""Training steps in torch programs that opprof launches."""

import pytest

import opprof
from tests.support.helpers import program_command, report_json, run


def test_a_step_is_the_whole_iteration_and_its_parts_add_up(record, snapshot):
    profile, stdout, _ = record(program_command("torch_training", "plain"))
    steps = report_json(snapshot)["steps"]
    assert (steps["kind"], steps["count"]) == ("training", 50)
    assert steps["ave_ns"] * 50 == pytest.approx(float(stdout) * 1e9, rel=0.15)
    split_ns = steps["split_ns"]
    assert [part for part in split_ns if split_ns[part] is None] == ["input", "communication"]
    assert sum(filter(None, split_ns.values())) == pytest.approx(steps["ave_ns"])
    calls = {op.name: sums.calls for op, sums in profile.steps.per_step.items()}
    assert (calls["aten::linear"], calls["AddmmBackward0"], calls["aten::addcdiv_"]) == (2, 2, 4)


def test_a_trace_has_the_steps_of_a_recording(record, tmp_path):
    live = record(program_command("torch_training", "traced", tmp_path)).profile.steps
    traced = opprof.load(tmp_path / "trace.json").steps
    assert (traced.kind, traced.count) == (live.kind, live.count) == ("training", 6)
    assert traced.split_ns["input"] > 20e6 and traced.split_ns["communication"] is None
    assert all(traced.split_ns[part] for part in ("forward", "backward", "optimizer"))
    assert sum(filter(None, traced.split_ns.values())) == pytest.approx(traced.totals.whole.ave_ns)


def test_the_wait_for_a_slow_ranks_gradients_is_communication(record, tmp_path):
    profile, stdout, _ = record(program_command("torch_training", "distributed", tmp_path))
    fast_first = sorted(profile.processes, key=lambda each: each.pid != int(stdout))
    fast, slow = (each.steps for each in fast_first)
    assert fast.totals.whole.calls == slow.totals.whole.calls == 8
    assert fast.parts_ns["communication"] > 1e9 > fast.parts_ns["backward"]
    assert slow.parts_ns["communication"] < fast.parts_ns["communication"]


def test_results_tracebacks_and_compiled_graphs_are_unchanged(record):
    command = program_command("torch_training", "observable")
    alone = run(command)
    assert alone.stdout.count("Traceback") == 6 and "def forward" in alone.stdout, alone.stderr
    profile, stdout, _ = record(command)
    assert stdout == alone.stdout
    # Only the second loop updates outside compiled code.
    assert (profile.steps.kind, profile.steps.count) == ("training", 3)

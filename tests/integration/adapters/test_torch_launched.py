"""The torch adapter under `opprof record`, with torch.profiler and plain runs as the oracles."""

import itertools
import json
from collections import Counter

import pytest

from tests.support.helpers import assert_adds_up, calls, program_command, python, run

# In one process, because importing torch takes far longer than running them.
MODELS = "transformer,cnn,training,unusual_signatures"
NODE_SCOPE = "autograd::engine::evaluate_function: "


def traced_ops(path):
    events = json.loads(path.read_text())["traceEvents"]
    return [event for event in events if event.get("cat") == "cpu_op"]


def outermost(events):
    """Those that are not inside an aten op or a backward node. A node's scope has no row."""
    hidden_until = 0
    for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
        if event["ts"] >= hidden_until:
            is_node = event["name"].startswith(NODE_SCOPE)
            yield event | {"name": event["name"].removeprefix(NODE_SCOPE)}
            if is_node or event["name"].startswith("aten::"):
                hidden_until = event["ts"] + event["dur"] - 0.002  # times are rounded


def count_names(events):
    return Counter(event["name"] for event in events)


def test_counts_equal_torch_profilers_apart_and_together(record, tmp_path):
    """One test, so that parallel workers do not each run the oracle."""
    plain = run(program_command("torch_models", MODELS, tmp_path / "plain.json"))
    assert plain.returncode == 0, plain.stderr
    events = traced_ops(tmp_path / "plain.json")
    for nested, together in itertools.product((False, True), repeat=2):
        trace = tmp_path / f"nested_{nested}.json"
        command = program_command("torch_models", MODELS, *[trace] * together)
        profile, stdout, _ = record(command, *["--nested"] * nested)
        expected = count_names(events if nested else outermost(events))
        assert calls(profile) == expected, f"{nested=}, {together=}"
        assert stdout == plain.stdout
        assert profile.nested == nested and not profile.warnings
        assert profile.ranges["Optimizer.step#Adam.step"].calls == 2
        assert_adds_up(profile)
        if together:
            assert count_names(traced_ops(trace)) == count_names(events)


def test_errors_arrive_unchanged_and_their_calls_count(record):
    plain = run(program_command("torch_errors"))
    profile, stdout, stderr = record(program_command("torch_errors"), status=1)
    assert "must match the size of tensor b (3)" in plain.stdout
    assert (stdout, stderr) == (plain.stdout, plain.stderr)
    for name in ("add", "view", "floor_divide", "linalg_cholesky", "empty", "mm"):
        assert profile.ops[f"aten::{name}"].calls == 1
    assert profile.ops["aten::add"].infershape_ns and profile.ops["aten::add"].compute_ns is None
    assert profile.ops["aten::neg"].calls == 2  # so no failed op stayed open to hide it


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_dataloader_workers_are_counted_once_each(record, start_method):
    profile, stdout, _ = record(program_command("workers", start_method))
    assert stdout == "20\n"
    by_process = [row.calls for row in profile.rows("process") if row.name == "aten::cumsum"]
    assert sorted(by_process) == [5, 10, 10]


def test_the_torch_module_is_as_it_would_be(record):
    code = """
import importlib.util
spec = importlib.util.find_spec("torch")
import torch
print(type(spec.loader), type(torch.__loader__), vars(torch.__spec__.loader))
"""
    profile, stdout, stderr = record(python(code))
    assert stdout == run(python(code)).stdout
    assert "imported torch, but ran no op" in stderr
    assert profile.processes[0].frameworks["torch"].startswith("2.")


def test_a_failing_import_has_its_own_traceback(record, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('broken install')")
    plain = run(python("import torch"), cwd=tmp_path)
    assert record(python("import torch"), status=1, cwd=tmp_path).stderr.startswith(plain.stderr)


def test_a_torch_that_cannot_be_hooked_is_left_alone_and_reported(record, tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '0.1'")
    code = "import torch, opprof\nwith opprof.op('mine'): print('ran')"
    profile, stdout, _ = record(python(code), cwd=tmp_path)
    assert (stdout, calls(profile)) == ("ran\n", {"mine": 1})
    assert "torch's ops are not recorded" in profile.warnings[0]


def test_compiled_regions_have_rows_and_nothing_is_recompiled(record):
    code = """
import torch
from torch._dynamo.utils import counters
compiled = torch.compile(lambda x: (x @ x).relu() + 1, backend="aot_eager", fullgraph=True)
for _ in range(5):
    result = compiled(torch.ones(4, 4))
print(result.sum().item(), counters["stats"]["unique_graphs"], dict(counters["graph_break"]))
"""
    profile, stdout, _ = record(python(code))
    assert stdout == "80.0 1 {}\n"
    region = profile.ops["compiled <lambda>"]
    assert region.calls == 5 and region.self_ns < region.total_ns
    assert profile.ops["aten::mm"].calls == 5

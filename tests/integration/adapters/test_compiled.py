"""torch.compile, with torch.profiler and TORCH_LOGS as the oracles."""

import json
import os
import re
from collections import Counter

import pytest

from opprof.instrument.adapters.torch.inductor import _lines_by_kernel
from tests.support.helpers import PROGRAMS, calls, program_command, python, report_json, run
from tests.support.running import Program, Viewer, require_ptrace

STEPS = 30


def line_of(comment):
    lines = (PROGRAMS / "compiled_models.py").read_text().splitlines()
    [number] = [at for at, line in enumerate(lines, 1) if line.endswith(f"# {comment}")]
    return f"compiled_models.py:{number}"


def kernel_calls(profile):
    return {name: count for name, count in calls(profile).items() if name.startswith("cpp_fused")}


def test_inductor_cold_warm_and_attached(record, snapshot, tmp_path):
    """One test, because the first compile with an empty cache takes half a minute."""
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    command = program_command("compiled_models", "training")
    cold, stdout, stderr = record(command, env=cache | {"TORCH_LOGS": "recompiles"})
    assert not cold.warnings
    _check_compiles(report_json(snapshot), logged=re.findall(r"  - (\d/\d: .*)", stderr))
    _check_kernels(cold)

    # The recording has filled the cache, and a plain run finds all its keys there.
    [plain], [recorded] = json.loads(run(command, env=cache).stdout), json.loads(stdout)
    assert plain["loss"] == recorded["loss"]
    assert plain["counters"]["stats"] == recorded["counters"]["stats"]
    assert "fxgraph_cache_miss" not in plain["counters"]["inductor"]

    profiled = cache | {"TORCHINDUCTOR_CPP_ENABLE_KERNEL_PROFILE": "1"}
    oracle = run(program_command("compiled_models", "training_under_torch_profiler"), env=profiled)
    assert kernel_calls(cold) == json.loads(oracle.stdout)[0]["kernels"]
    _check_attached(cache, tmp_path, kernel_calls(cold))


def _check_compiles(report, logged):
    first, second = sorted(report["compiles"], key=lambda each: each["function"])
    assert (first["function"], first["framework"], first["count"]) == ("forward", "torch", 2)
    assert second["function"] == f"forward from line {line_of('the break').split(':')[1]}"
    assert len(logged) == 2 and [*first["reasons"], *second["reasons"]] == logged
    assert [each["site"] for each in report["graph_breaks"]] == [line_of("the break")]
    assert report["verdict"]["kind"] == "compiling"
    assert (
        0 < report["verdict"]["between_ops"]["compile_ns"] <= first["total_ns"] + second["total_ns"]
    )
    [advice] = report["advice"]
    assert (advice["rule"], advice["site"]) == ("recompiles", line_of("the call"))
    assert report["steps"]["count"] == STEPS
    causes = [each["excess"]["pause"]["kind"] for each in report["steps"]["slowest"][:2]]
    assert causes == ["compile", "compile"]


def _check_kernels(profile):
    assert (
        calls(profile)["compiled forward"] == STEPS and calls(profile)["aten::addmm"] == 2 * STEPS
    )
    assert "aten::gelu" not in profile.ops, "it runs only on fake tensors"
    kernels = {each.ops: each for each in profile.fused_kernels.values()}
    assert kernels["gelu", "mul"].sites == (line_of("the first kernel"),)
    assert kernels["_log_softmax",].sites == (line_of("the second kernel"),)
    row = profile.ops[kernels["gelu", "mul"].name]
    assert row.calls == STEPS and row.compute_ns == row.total_ns
    lines = {profile.sites[each.group].label.split(":")[0] for each in profile.rows("line")}
    assert lines == {"compiled_models.py"}, "no line is in Inductor's own files"


def _check_attached(cache, tmp_path, expected):
    require_ptrace()
    environment = {**os.environ, **cache, "PYTHONPATH": str(PROGRAMS)}
    with Program(program_command("obedient"), env=environment) as program:
        program.do(
            "import torch, compiled_models; torch.set_num_threads(1)",
            "model = torch.compile(compiled_models.Model(), dynamic=False)",
            "step = lambda size: model(torch.ones(size, 16))[:, 0].sum().backward()",
            "step(8); step(12)",
            "graphs = lambda: compiled_models.counters['stats']['unique_graphs']",
            "0",
        )
        before = program.do("graphs()")
        viewer = Viewer(program.pid, tmp_path / "attached.opprof").wait_until_attached()
        program.do(f"for size in [8, 12] * {STEPS // 2}: step(size)", "0")
        profile = viewer.detach()
        assert kernel_calls(profile) == expected and calls(profile)["compiled forward"] == STEPS
        assert not profile.compiles and profile.graph_breaks and not profile.warnings
        assert program.do("step(8)", "graphs()") == before
        modules = "torch._inductor.codecache.PyCodeCache.modules"
        assert not program.do(f"any('_opprof_kernels' in vars(each) for each in {modules})")


def test_marks_custom_ops_and_a_compile_that_fails(record):
    command = program_command("compiled_models", "marks", "custom_op", "failing_backend")
    command = [*command, "marks_around_a_break"]
    profile, stdout, _ = record(command)
    assert json.loads(stdout)[-1] == 5, "both sides of the break are compiled"
    first_compiles = {each.function for each in profile.compiles if not each.reasons}
    assert {"first", "second"} <= first_compiles, "marked functions share no limit of recompiles"
    assert calls(profile)["compiled forward"] == 1, "it is not named after its decorator"
    assert json.loads(stdout)[0] == {"result": [3, 3], "graphs": 1}
    assert stdout == run(command).stdout
    counts = Counter(calls(profile))
    assert (counts["outside"], counts["op"], counts["decorated"]) == (3, 0, 0)
    # Under the mode, each call is made again by the mode itself.
    assert counts["mine::twice"] == 5 + 2 * 5 and not profile.warnings
    assert (counts["aten::cos"], counts["aten::sin"]) == (0, 1)
    assert [each.function for each in profile.compiles if each.eager] == ["<lambda>"]


def test_recompiles_after_a_graph_break_are_blamed_on_the_call_and_not_on_the_break(record):
    code = """import time, torch
def backend(graph, inputs):
    time.sleep(0.5 if "cos" in graph.code else 0)
    return graph
def model(x):
    x = x.sin()
    torch._dynamo.graph_break()
    return x.cos()
compiled = torch.compile(model, backend=backend, dynamic=False)
for step in range(80):
    compiled(torch.ones(2 + step // 20))
"""
    [advice] = record(python(code)).profile.advice
    assert (advice.rule, advice.site) == ("recompiles", "<string>:11")


def test_a_function_that_is_compiled_too_often_falls_back_to_eager(record):
    code = """
import torch
compiled = torch.compile(lambda x, tag: (x @ x) * len(tag), backend="eager")
for count in range(12):
    compiled(torch.ones(2, 2), "x" * count)
"""
    profile = record(python(code)).profile
    [function] = profile.compiles
    assert (function.count, len(function.reasons)) == (8, 8) and "limit" in function.eager
    assert calls(profile)["aten::matmul"] == 12 and calls(profile)["compiled <lambda>"] == 8


@pytest.mark.parametrize(
    ("call", "places", "expected"),
    [("k(a)", (1, 2), ["f.py:1"]), ("k.run(a, stream=stream0)", (1, 3), ["f.py:1"])],
)
def test_the_line_of_the_next_op_is_not_a_kernels(call, places, expected):
    pytest.importorskip("torch")
    source = f"  buffer = empty()\n  {call}\n  extern_kernels.mm(a, b)\n"
    traces = [(place, f'File "f.py", line {at}, in f\n') for at, place in enumerate(places, 1)]
    assert _lines_by_kernel(source, {"k"}, traces) == {"k": expected}

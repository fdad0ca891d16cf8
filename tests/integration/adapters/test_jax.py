"""The JAX adapter, with jax.profiler and plain runs as the oracles."""

import importlib.util
import json
import platform

import pytest

from opprof.analysis.verdict.xla_pool import least_busy_share
from tests.support.helpers import PROGRAMS, assert_adds_up, calls, program_command, python, run
from tests.support.running import Program, Viewer, require_ptrace

pytestmark = [
    pytest.mark.skipif(platform.machine() != "x86_64", reason="no hooks"),
    pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX needs Python 3.11"),
]

WAIT = "waiting for a result"


def line_of(comment):
    lines = (PROGRAMS / "jax_models.py").read_text().splitlines()
    [number] = [at for at, line in enumerate(lines, 1) if line.endswith(f"# {comment}")]
    return f"jax_models.py:{number}"


def lines_of(profile, op):
    rows = (row for row in profile.rows("line") if row.name == op)
    return {profile.sites[row.group].label: row.calls for row in rows}


def test_counts_equal_jax_profilers_and_results_are_the_same(record):
    command = program_command("jax_models", "training")
    plain = json.loads(run(command).stdout)
    profile, stdout, _ = record(command)
    assert json.loads(stdout) == plain, "jax.profiler sees the same beside opprof"
    counts = {row.name: row.calls for row in profile.rows("layer") if row.group == "train"}
    assert counts == plain["counts"] and any(name.startswith("while") for name in counts)
    assert lines_of(profile, "jit(train)") == {line_of("the call"): 6}
    assert profile.ops["jit(train)"].infershape_ns > 0 and not profile.warnings
    assert_adds_up(profile)


def test_a_wait_for_a_result_is_xlas_compute_and_not_numpys(record):
    profile = record(program_command("jax_models", "products")).profile
    verdict = profile.verdict
    assert verdict.kind in ("compute", "starved") and verdict.causes["compute"] > 0.5, verdict.text
    wait, asarray = profile.ops[WAIT], profile.ops["numpy.asarray"]
    assert wait.wait_ns > 0.9 * wait.total_ns and asarray.self_ns < wait.total_ns / 4
    assert line_of("the wait") in lines_of(profile, WAIT)
    assert next(iter(profile.ops)) != WAIT
    assert max(layer.ratio for layer in profile.layers.values()) > 0.5
    assert sum(op.ratio for op in profile.ops.values()) == pytest.approx(1)


def test_threads_that_wait_for_the_cpus_results_wait_for_no_device(record):
    verdict = record(program_command("jax_models", "products_in_threads")).profile.verdict
    assert verdict.causes["compute"] > 0.4 and "device" not in verdict.causes, verdict.text


def test_work_in_the_background_bounds_the_gain_without_overhead(record):
    verdict = record(program_command("jax_models", "products_behind_python")).profile.verdict
    busy = least_busy_share(verdict.wall_time)
    gain = verdict.most_gain or 100  # a larger one is left out
    assert busy > 0 and (verdict.kind != "overhead" or gain <= 1.001 / busy)


def test_each_kind_of_recompile_has_its_reason(record):
    profile = record(program_command("jax_models", "reasons")).profile
    reasons = {each.function: each.reasons for each in profile.compiles if each.reasons}
    [scan] = reasons.pop("scan")
    assert scan.startswith("its body is a new function object") and not profile.warnings
    assert reasons == {
        "in_tuple": ("argument 2.x changed from float32[1] to float32[2]",),
        "in_partial": ("argument 1 changed from float32[1] to float32[2]",),
        "static": ("the static argument 3 changed from 1 to 2",),
        "tanh": ("argument 1 changed from float32[8] to float32[9]",),
    }
    assert calls(profile)["jit(in_partial)"] == 2
    assert not {"jit(?)", "jit(<unnamed function>)", "jit(jit(under_grad))"} & set(profile.ops)


def test_retraces_errors_primitives_and_callbacks(record):
    command = program_command("jax_models", "retraces")
    profile, stdout, _ = record(command)
    assert stdout == run(command).stdout
    [scale] = [each for each in profile.compiles if each.function == "scale"]
    assert (scale.framework, scale.count, calls(profile)["jit(scale)"]) == ("jax", 2, 3)
    assert scale.reasons == ("argument 1 changed from float32[3] to float32[5]",)
    assert scale.site.startswith("jax_models.py:")
    assert "numpy.sqrt" not in profile.ops, "it runs only while tracing"
    assert lines_of(profile, "jit(sin)") == {line_of("the primitive"): 4}
    assert calls(profile)["numpy.negative"] == 1


def test_attaching_and_detaching_under_load(tmp_path):
    require_ptrace()
    with Program(program_command("obedient")) as program:
        program.do(
            "import jax, numpy; x = numpy.ones((300, 300), 'f'); done = threading.Event()",
            "f = jax.jit(lambda x: (x @ x).sum()); expected = float(f(x))",
            "flags = type(f).__flags__",
            "def load():\n while not done.is_set(): assert float(f(x)) == expected",
            "def counted(x): return x + 1",
            "g = jax.jit(counted); g(x); thread = threading.Thread(target=load); thread.start()",
            "0",
        )
        for turn in range(2):
            viewer = Viewer(program.pid, tmp_path / f"{turn}.opprof").wait_until_attached()
            program.do("for _ in range(25): g(x).block_until_ready()", "0")
            profile = viewer.detach()
            [row] = [each for each in profile.rows("layer") if each.group == "counted"]
            assert (row.calls, calls(profile)["jit(counted)"]) == (25, 25) and not profile.warnings
        assert program.do("thread.is_alive() and type(f).__flags__ & 1 << 11 == flags & 1 << 11")
        program.do("done.set(); thread.join()", "0")


def test_a_jax_that_cannot_be_hooked_is_left_alone_and_reported(record, tmp_path):
    (tmp_path / "jax.py").write_text("__version__ = '0.1'")
    code = "import jax, opprof\nwith opprof.op('mine'): print('ran')"
    profile, stdout, _ = record(python(code), cwd=tmp_path)
    assert (stdout, calls(profile)) == ("ran\n", {"mine": 1})
    assert "jax's ops are not recorded" in profile.warnings[0]

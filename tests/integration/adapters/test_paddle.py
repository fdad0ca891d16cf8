"""The Paddle adapter, with paddle.profiler and plain runs as the oracles."""

import json
import re
import sys
from collections import Counter
from decimal import Decimal

import pytest

import opprof
from tests.support.helpers import ROOT, assert_adds_up, calls, python, run
from tests.support.paddle_profiles import MODES, TRACED_MODES, common_name, figures, trace


def counts(ops):
    result = Counter()
    for event, op in ops.items():
        result[common_name(event)] += op["calls"]
    return result


@pytest.mark.parametrize("mode", MODES)
def test_counts_equal_paddle_profilers_apart_and_together(mode):
    expected = counts(figures(mode)["paddle"])
    assert expected["hash"] == 6 * 40
    assert counts(figures(mode)["paddle together"]) == expected
    for run_name in ("opprof", "opprof together"):
        assert {name: op["calls"] for name, op in figures(mode)[run_name].items()} == expected


@pytest.mark.parametrize("mode", TRACED_MODES)
def test_paddle_profilers_trace_agrees_with_its_json_its_summary_and_a_recording(mode):
    profile, live = opprof.load(trace(mode)), figures(mode)["opprof together"]
    assert calls(profile) == {name: op["calls"] for name, op in live.items()}
    assert {op.framework for op in profile.ops.values()} == {"paddle"} and not profile.warnings
    assert (profile.steps.kind, profile.steps.count) == ("marked", 40)
    assert_adds_up(profile)

    *events, _ = json.loads(trace(mode).read_text(), parse_float=Decimal)["traceEvents"]
    spans = sorted(
        (
            each["tid"],
            Decimal(each["args"]["start_time"][:-3]),
            -each["dur"],
            each["cat"],
            each["name"],
        )
        for each in events
        if each["ph"] == "X"
    )

    def sum_ns(pattern):
        """A few kernels run outside every op, as those that clear gradients do."""
        total, ends = 0, Counter()
        for tid, start, minus_duration, category, name in spans:
            if category == "Operator":
                ends[tid] = max(ends[tid], start - minus_duration)
            elif start < ends[tid] and re.search(pattern, name):
                total -= minus_duration * 1000
        return total

    for phase, pattern in (
        ("infershape", r"(infer_?meta|infer_shape)\["),
        ("compute", r"(kernel launch|compute)\["),
    ):
        assert sum(op.phase_ns(phase) or 0 for op in profile.ops.values()) == sum_ns(pattern) > 0
        with_phase = {name for name, op in profile.ops.items() if phase in op.phases}
        assert with_phase <= {name for name, op in live.items() if phase in op["phases"]}

    # The summary counts inner ops too, and both events of a legacy op in a dynamic graph.
    summary = figures(mode)["summary"]
    summary = {name: each for name, each in summary.items() if f"{name} dygraph" not in summary}
    expected_calls, expected_ns = Counter(), Counter()
    for event, (count, ns) in summary.items():
        expected_calls[common_name(event)] += count
        expected_ns[common_name(event)] += ns
    nested = opprof.load(trace(mode), nested=True)
    assert calls(nested) == expected_calls
    assert {name: op.total_ns for name, op in nested.ops.items()} == pytest.approx(
        expected_ns,
        rel=1e-6,  # Paddle writes a duration as a float32
    )


@pytest.mark.parametrize("mode", ["dynamic", "static", "predictor_without_onednn"])
def test_infershape_is_timed_wherever_paddle_profiler_times_it(mode):
    """`scripts/bench paddle_phases` compares the two profilers' times."""
    found = figures(mode)
    timed = [
        event for event, op in found["paddle"].items() if op["calls"] >= 200 and any(op["shares"])
    ]
    assert len(timed) >= 5
    for event in timed:
        op = found["opprof"][common_name(event)]
        assert "infershape" in op["phases"] and op["events_match_totals"], event


@pytest.mark.parametrize("mode", ["dynamic", "static", "to_static", "predictor"])
def test_every_op_has_both_phases(mode):
    ops = figures(mode)["opprof"]
    without = {name for name, op in ops.items() if not {"infershape", "compute"} < {*op["phases"]}}
    assert without <= {"builtin_combine_instruction"} and "add_n" in ops


@pytest.mark.parametrize("mode", ["train", "predictor"])
def test_an_unchanged_script_gives_the_same_bits(record, mode):
    command = [
        sys.executable,
        ROOT / "examples" / "paddle_pyramid.py",
        "--mode",
        mode,
        "--repeat",
        9,
    ]
    profile, stdout, _ = record(command)
    assert stdout == run(command).stdout and "score" in stdout
    assert profile.ops["hash"].calls == 54 and profile.ops["hash"].framework == "paddle"
    assert not profile.warnings
    assert_adds_up(profile)


def test_an_op_that_raises_leaves_the_stack_sound(record):
    code = """
import time, opprof, paddle
x, y = paddle.ones([2, 3]), paddle.ones([4, 5])
def fail():
    try:
        paddle.matmul(x, y)
    except ValueError as error:
        print(error)
for _ in range(200):
    fail()
with opprof.op("around"):
    fail()
    time.sleep(0.2)
x.tanh()
"""
    profile, stdout, _ = record(python(code))
    assert stdout == run(python(code)).stdout and "InvalidArgument" in stdout
    assert (profile.ops["matmul"].calls, profile.ops["tanh"].calls) == (200, 1)
    assert profile.ops["around"].other_ns > 0.19e9  # so no phase stayed open
    assert not profile.warnings


@pytest.mark.parametrize("order", ["paddle, torch", "torch, paddle"])
def test_torch_and_paddle_in_one_process_with_ranges(record, order):
    code = f"""
import asyncio, opprof, {order}
from paddle.profiler import RecordEvent
x, y = paddle.ones([4]), torch.ones(4)
@RecordEvent("decorated")
def both():
    x.sum(), y.sum()
event = RecordEvent("explicit")
event.begin(); both(); event.end(); event.end()
RecordEvent("dropped").begin()
with RecordEvent("block"): both()
async def task(turns, shared=RecordEvent("shared")):
    with shared:
        for _ in range(turns): await asyncio.sleep(0)
        x.sin()
    x.cos()
async def tasks(): await asyncio.gather(task(1), task(2))
asyncio.run(tasks())
with opprof.op("sum"): pass
"""
    profile = record(python(code)).profile
    assert [calls(profile)[name] for name in ("paddle:sum", "aten::sum", "user:sum")] == [2, 2, 1]
    ranges = {name: timing.calls for name, timing in profile.ranges.items()}
    assert ranges == {"decorated": 2, "explicit": 1, "block": 1, "dropped": 1, "shared": 2}
    labelled = {(row.name, row.group): row.calls for row in profile.rows("range")}
    assert labelled["sin", "shared"] == labelled["cos", None] == 2
    sums = {(row.framework, row.group) for row in profile.rows("range") if "sum" in row.name}
    assert sums == {("paddle", "decorated"), ("torch", "decorated"), ("user", None)}


@pytest.mark.parametrize("flags", [(), ("--nested",)])
def test_legacy_ops_count_once_under_their_modern_names(record, flags):
    code = """
import numpy, paddle
x = paddle.ones([2, 1], "int64")
paddle._legacy_C_ops.hash(x, "num_hash", 2, "mod_by", 9)
weight = paddle.to_tensor([1.0], stop_gradient=False)
paddle._legacy_C_ops.elementwise_add(weight, weight).backward()
paddle.enable_static()
with paddle.pir_utils.OldIrGuard():
    x = paddle.static.data("x", [2], "float32")
    doubled, y = (x.block.create_var(dtype="float32") for _ in range(2))
    x.block.append_op(type="sum", inputs={"X": [x, x]}, outputs={"Out": doubled})
    x.block.append_op(type="reduce_sum", inputs={"X": doubled}, outputs={"Out": y})
    executor = paddle.static.Executor()
    for _ in range(3):
        executor.run(feed={"x": numpy.ones(2, "float32")}, fetch_list=[y])
"""
    profile = record(python(code), *flags, env={"FLAGS_enable_pir_in_executor": "0"}).profile
    assert [calls(profile)[name] for name in ("hash", "add", "add_grad")] == [1, 1, 1]
    # The legacy executor's first run builds the program, and has no op events.
    assert calls(profile)["add_n"] == calls(profile)["sum"] >= 2
    assert profile.ops["add_n"].compute_ns and "reduce_sum" not in profile.ops


def test_to_static_traces_as_it_would_and_loops_hide_nothing(record, tmp_path):
    (tmp_path / "traced.py").write_text("""
import paddle
from paddle.jit.sot.opcode_translator.executor.executor_cache import OpcodeExecutorCache
from paddle.profiler import RecordEvent

def uncompiled(x):
    with RecordEvent("block"):
        return x.tanh()

def marked(x):
    event = RecordEvent("inside")
    event.begin()
    y = x.tanh() + 1
    event.end()
    return y.cos() * 2

def loop(x, count):
    while count > 0:
        x, count = x.sin(), count - 1
    return x

x = paddle.ones([3])
paddle.jit.to_static(uncompiled)(x)
print(paddle.jit.to_static(marked)(x).tolist())
print(paddle.jit.to_static(marked, full_graph=True)(x).tolist())
print([OpcodeExecutorCache().translate_count])
print(paddle.jit.to_static(loop, full_graph=True)(x, paddle.to_tensor(7)).tolist())
""")
    command = [sys.executable, tmp_path / "traced.py"]
    options = {"env": {"MIN_GRAPH_SIZE": "0", "SOT_LOG_LEVEL": "3"}}
    profile, stdout, _ = record(command, **options)
    plain = run(command, **options).stdout
    results, breaks = r"(?m)^\[[-\d][-\d., ]*\]$", r"(?i)break ?graph"
    assert re.findall(results, stdout) == re.findall(results, plain) != []
    assert len(re.findall(breaks, stdout)) == len(re.findall(breaks, plain))
    assert sum(count for name, count in calls(profile).items() if name.startswith("sin")) == 7
    assert "inside" not in profile.ranges and profile.ranges["while"].calls == 1


def test_waiting_for_the_executors_threads_is_not_counted_as_an_op(record):
    code = """
import paddle
model = paddle.jit.to_static(paddle.nn.Linear(8, 8), full_graph=True)
for _ in range(3):
    model(paddle.ones([2, 8])).sum().backward()
"""
    profile = record(python(code)).profile
    assert profile.ranges["run_program_grad"].calls == profile.ops["matmul_grad"].calls == 3
    assert not [name for name in profile.ops if "run_program" in name or "dy2" in name]


def test_an_op_in_flight_when_a_block_ends_hides_nothing_from_the_next():
    code = """
import threading, time, opprof, paddle, torch
from concurrent.futures import ThreadPoolExecutor
x, starting = paddle.ones([2000, 2000]), threading.Event()
with ThreadPoolExecutor(1) as pool:
    with opprof.profile():
        running = pool.submit(lambda: (starting.set(), paddle.matmul(x, x)))
        starting.wait()
        time.sleep(0.02)
    running.result()
    with opprof.profile() as run:
        pool.submit(torch.ones, 1).result()
print(list(run.result().ops))
"""
    assert run(python(code)).stdout == "['aten::ones']\n"


def test_unusual_record_events(record):
    code = """
import opprof, paddle
class Unhashable(paddle.profiler.RecordEvent):
    __hash__ = None
event = Unhashable("one")
with event: pass
event.name = "compute"
with paddle.profiler.Profiler(on_trace_ready=id), opprof.op("mine"), event: pass
"""
    profile = record(python(code)).profile
    assert {"one", "compute"} <= set(profile.ranges) and profile.ops["mine"].compute_ns is None

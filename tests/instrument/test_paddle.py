"""The Paddle adapter, with paddle.profiler and plain runs as the oracles."""

import json
import re
import statistics
import sys
from collections import Counter
from functools import cache

import pytest

from tests.helpers import ROOT, assert_adds_up, calls, python, run, target

MODES = ("dynamic", "train", "static", "to_static", "predictor", "predictor_without_onednn")


@cache
def figures(mode):
    result = run(target("paddle_modes", mode))
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def common_name(event):
    name = re.sub(r"^(pd_op\.|onednn_op\.|Global_)| dygraph$", "", event)
    if node := re.fullmatch(r"(.*Grad)Node(Final)?", name):
        return re.sub("(?<=.)(?=[A-Z])", "_", node[1]).lower()
    return name


def counts(ops, rename=str):
    result = Counter()
    for name, (count, *_) in ops.items():
        result[rename(name)] += count
    return result


@pytest.mark.parametrize("mode", MODES)
def test_counts_equal_paddle_profilers_apart_and_together(mode):
    apart, together = figures(mode)["rounds"][0], figures(mode)["together"]
    expected = counts(apart["paddle"], common_name)
    assert expected["hash"] == 6 * 20
    assert counts(apart["opprof"]) == counts(together["opprof"]) == expected
    assert counts(together["paddle"]) == counts(apart["paddle"])


@pytest.mark.parametrize("mode", ["dynamic", "static", "predictor_without_onednn"])
def test_infershape_shares_agree_with_paddle_profilers_within_ten_points(mode):
    rounds = figures(mode)["rounds"]
    for event, (count, _, infershape_ns) in rounds[0]["paddle"].items():
        if count >= 100 and infershape_ns:
            theirs, ours = (
                statistics.median(
                    each[profiler][name][2] / each[profiler][name][1] for each in rounds
                )
                for profiler, name in (("paddle", event), ("opprof", common_name(event)))
            )
            assert ours == pytest.approx(theirs, abs=0.10), event


@pytest.mark.parametrize("mode", ["dynamic", "static", "to_static", "predictor"])
def test_every_op_has_both_phases(mode):
    ops = figures(mode)["rounds"][0]["opprof"]
    without = [
        name for name, (_, _, infershape, compute) in ops.items() if not (infershape and compute)
    ]
    assert set(without) <= {"builtin_combine_instruction"} and "add_n" in ops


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
import opprof, {order}
from paddle.profiler import RecordEvent
x, y = paddle.ones([4]), torch.ones(4)
@RecordEvent("decorated")
def both():
    x.sum(), y.sum()
event = RecordEvent("explicit")
event.begin(); both(); event.end(); event.end()
RecordEvent("dropped").begin()
with RecordEvent("block"): both()
with opprof.op("sum"): pass
"""
    profile = record(python(code)).profile
    assert [calls(profile)[name] for name in ("paddle:sum", "aten::sum", "user:sum")] == [2, 2, 1]
    ranges = {name: timing.calls for name, timing in profile.ranges.items()}
    assert ranges == {"decorated": 2, "explicit": 1, "block": 1, "dropped": 1}
    sums = {(row.framework, row.group) for row in profile.rows("range") if "sum" in row.name}
    assert sums == {("paddle", "decorated"), ("torch", "decorated"), ("user", None)}


@pytest.mark.parametrize("flags", [(), ("--nested",)])
def test_legacy_ops_count_once_under_their_modern_names(record, flags):
    code = """
import numpy, paddle
x = paddle.ones([2, 1], "int64")
paddle._legacy_C_ops.hash(x, "num_hash", 2, "mod_by", 9)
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
    assert calls(profile)["hash"] == 1
    # The legacy executor's first run builds the program, and has no op events.
    assert calls(profile)["add_n"] == calls(profile)["sum"] >= 2
    assert profile.ops["add_n"].compute_ns and "reduce_sum" not in profile.ops


def test_to_static_traces_as_it_would_and_loops_hide_nothing(record, tmp_path):
    (tmp_path / "traced.py").write_text("""
import paddle
from paddle.profiler import RecordEvent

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
print(paddle.jit.to_static(marked)(x).tolist())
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

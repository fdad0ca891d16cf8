"""Backward by layer and line, the tree of layers and FLOPs, against what torch itself counts."""

import json
from collections import Counter

import pytest

import opprof
from tests.support.helpers import cli, program_command, python, report_json, run

ACCUMULATE = "torch::autograd::AccumulateGrad"
LIVE_AND_TRACE = pytest.mark.parametrize("suffix", ["opprof", "json"])


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    result = run(program_command("training", folder))
    assert result.returncode == 0, result.stderr
    return folder, json.loads(result.stdout)


@pytest.fixture
def load(training):
    return lambda name, **options: opprof.load(training[0] / name, **options)


def split(profile, by, op):
    return {row.group: row.calls for row in profile.rows(by) if row.name == op}


def sources(profile, op):
    return {profile.sites[site].source: calls for site, calls in split(profile, "line", op).items()}


def flops(profile):
    return sum(row.flops or 0 for row in profile.ops.values())


def test_each_node_has_the_layer_that_torchs_sequence_numbers_give(training, load):
    expected = Counter((name, layer) for name, layer, _ in training[1]["nodes"])
    names = {name for name, _ in expected}
    rows = load("gpt2.opprof").rows("layer")
    assert {(row.name, row.group): row.calls for row in rows if row.name in names} == expected
    assert expected["AddmmBackward0", "transformer.h.2.mlp.c_fc"] == 1


@LIVE_AND_TRACE
def test_a_node_has_one_row(training, load, suffix):
    profile = load(f"gpt2.{suffix}")
    nodes = Counter(name for name, _, _ in training[1]["nodes"])
    assert {name: profile.ops[name].calls for name in nodes} == nodes
    assert all(profile.ops[name].self_ns == profile.ops[name].total_ns for name in nodes)
    assert not [name for name in profile.ops if "evaluate_function" in name or "_backward" in name]


def test_a_trace_and_a_recording_have_the_same_rows_of_backward(load):
    live, trace = (
        {n: op.calls for n, op in load(f"resnet.{s}").ops.items()} for s in ("opprof", "json")
    )
    assert live == trace


def test_a_node_has_the_phases_of_its_ops(load):
    assert {"compute", "alloc", "infershape"} <= set(
        load("gpt2.opprof").ops["AddmmBackward0"].phases
    )


def test_nested_has_the_scope_the_node_and_its_ops_all_in_the_layer(load):
    profile = load("nested.opprof")
    layers = split(load("resnet.opprof"), "layer", "ConvolutionBackward0")
    scope = "autograd::engine::evaluate_function: ConvolutionBackward0"
    for op in (scope, "ConvolutionBackward0", "aten::convolution_backward"):
        assert split(profile, "layer", op) == layers
    assert flops(profile) == flops(load("resnet.json", nested=True)) == flops(load("resnet.opprof"))


def test_a_node_is_at_the_line_of_its_forward_op(load):
    profile = load("odd_backward.opprof")
    assert sources(profile, "EmbeddingBackward0") == sources(profile, "aten::embedding")
    assert split(profile, "layer", ACCUMULATE)["table"] == 3


def test_ops_that_python_calls_in_backward_have_rows_in_the_nodes_layer(load):
    profile = load("odd_backward.opprof")
    assert split(profile, "layer", "DoublingBackward") == {"custom": 3}
    assert split(profile, "layer", "aten::special_i0") == {"custom": 3}
    assert [line[-17:] for line in sources(profile, "aten::special_i0")] == ["# custom backward"]


@pytest.mark.parametrize(("op", "layer"), [("sinh", "again.0"), ("atan", "reentrant.0")])
def test_a_checkpoints_second_forward_is_backward_of_its_layer(load, op, layer):
    profile = load("odd_backward.opprof")
    assert split(profile, "layer", f"aten::{op}") == {layer: 6}
    assert split(profile, "layer", f"{op.title()}Backward0") == {layer: 3}
    rows = profile.processes[0].breakdowns.totals
    first = rows[profile.ops[f"aten::{op}"].op, "module", layer, False]
    assert first.whole.calls == 3 and profile.layers[layer].forward_ns == first.self_ns
    assert load("odd_backward.json").ops[f"aten::{op}"].calls == 6


def test_nodes_are_joined_by_their_forward_thread(load):
    assert split(load("odd_backward.opprof"), "layer", "ErfBackward0") == {"left": 2, "right": 5}


def test_a_long_backward_has_its_layer_though_its_forward_op_is_seldom_sampled(load):
    profile = load("lopsided.opprof")
    rows = {(row.name, row.group): row for row in profile.rows("layer")}
    assert rows["aten::embedding", "large"].sampled
    assert set(split(profile, "layer", "EmbeddingBackward0")) == {"small", "large"}
    assert profile.layers["large"].backward_ns > 3 * profile.layers["small"].backward_ns


def test_a_traces_layers_are_named_after_their_classes(load):
    live, trace = load("gpt2.opprof"), load("gpt2.json")
    block = "GPT2Model.GPT2Block_*"
    assert set(split(trace, "layer", "AddmmBackward0")) == {
        f"GPT2Model.GPT2Block_{number}.{part}.Conv1D_{product}"
        for number in range(3)
        for part in ("GPT2Attention", "GPT2MLP")
        for product in range(2)
    }
    assert trace.layers[f"{block}.GPT2MLP"].flops == live.layers["transformer.h.*.mlp"].flops
    assert trace.layers[block].backward_ns > 0 and not trace.sites


def test_repeated_blocks_roll_up_and_the_tree_adds_up(load):
    profile = load("gpt2.opprof")
    layers = profile.layers
    mlp = layers["transformer.h.*.mlp"]
    assert set(mlp.instances) == {f"transformer.h.{number}.mlp" for number in range(3)}
    assert mlp.backward_ns == sum(each.backward_ns for each in mlp.instances.values()) > 0
    assert mlp.flops == 3 * 3 * 2 * (2 * 32 * 32 * 128)
    for path, layer in layers.items():
        within_ns = sum(each.total_ns for each in layers.values() if each.parent == path)
        assert layer.total_ns == layer.own_ns + within_ns
    in_layers_ns = sum(row.self_ns for row in profile.rows("layer") if row.group)
    assert sum(each.total_ns for each in layers.values() if each.parent is None) == in_layers_ns
    assert "resnet.encoder.stages.*.layers.*.layer.*.convolution" in load("resnet.opprof").layers


def test_the_report_has_the_tree_and_the_flops(training, load):
    path, profile = training[0] / "gpt2.opprof", load("gpt2.opprof")
    report = report_json(path)
    assert {each["path"]: each["backward_ns"] for each in report["layers"]} == {
        path: layer.backward_ns for path, layer in profile.layers.items()
    }
    ops = {each["name"]: each for each in report["ops"]}
    assert ops["aten::layer_norm"]["flops"] is None
    assert ops["AddmmBackward0"]["flops"] == 2 * ops["aten::addmm"]["flops"] > 0
    table = cli("report", path).stdout
    assert "\n  h.*  " in table and table.count("GFLOP/s") == 2


@LIVE_AND_TRACE
@pytest.mark.parametrize("model", ["gpt2", "resnet", "odd_products"])
def test_flops_are_those_of_torchs_counter(training, load, model, suffix):
    assert flops(load(f"{model}.{suffix}")) == training[1]["flops"][model]


@LIVE_AND_TRACE
def test_fused_attention_has_flops_which_torchs_counter_lacks_on_a_cpu(load, suffix):
    one_product = 2 * (2 * 3 * 8 * 10) * 4
    counted = {row.name: row.flops for row in load(f"attention.{suffix}").rows() if row.flops}
    assert counted == {
        "aten::scaled_dot_product_attention": 2 * one_product,
        "ScaledDotProductFlashAttentionForCpuBackward0": 5 * one_product,
    }


def test_a_product_that_fails_or_is_fake_has_no_flops():
    import torch

    square = torch.ones(4, 4)
    with opprof.profile() as recording:
        with pytest.raises(RuntimeError):
            torch.conv1d(torch.ones(1, 2, 3), torch.ones(1, 5, 3))
        torch.bmm(*[torch.ones(2, 4, 4, device="meta")] * 2)
        torch.mm(square, square)
        torch.mv(square, square[0])
    counted = {row.name: row.flops for row in recording.result().rows() if row.flops}
    assert counted == {"aten::mm": 128, "aten::mv": 32}


def test_an_unchanged_training_loop_has_layers_in_backward(record):
    code = """
import torch
from torch import nn
model = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 4))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(40):
    loss = model(torch.rand(32, 256)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
"""
    profile = record(python(code)).profile
    assert split(profile, "layer", "AddmmBackward0") == {"0": 40, "2": 40}
    assert split(profile, "line", "GeluBackward0") == {"<string>:7": 40}
    assert all(
        profile.layers[path].forward_ns and profile.layers[path].backward_ns for path in "012"
    )
    # The first layer's input needs no gradient.
    assert profile.layers["0"].flops == 40 * 2 * (2 * 32 * 256 * 1024)
    assert "autograd-in-inference" not in [each.rule for each in profile.advice]


def test_paddles_backward_has_layers_and_lines(record):
    code = """
import paddle
model = paddle.nn.Sequential(paddle.nn.Linear(4, 4), paddle.nn.Tanh(), paddle.nn.Sigmoid())
x = paddle.ones([2, 4])
for _ in range(3):
    loss = model(x).sum()
    loss.backward()
paddle.grad(model(x).sum(), model[0].weight)  # it runs copies of the nodes
model(x).sum().backward()
"""
    profile = record(python(code)).profile
    assert split(profile, "layer", "tanh_grad") == {"1": 4, None: 1}
    assert split(profile, "line", "sigmoid_grad") == {"<string>:6": 3, "<string>:9": 1, None: 1}
    assert split(profile, "layer", "GradNodeAccumulation").keys() - {None} == {"0"}
    assert all(layer.forward_ns and layer.backward_ns for layer in profile.layers.values())

"""Which layers roll up."""

import pytest

from opprof.analysis.layers.blocks import parts_of, rolled_up


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("h.0.mlp h.1.mlp h.1.ln_1 h.1.ln_2 h.0.ln_1", "h.*.mlp h.*.ln_1 h.*.ln_2"),
        (
            "layer1.0.conv1 layer1.1.conv1 layer2.0.conv1 layer2.0.down.0 conv1",
            "layer*.*.conv1 layer*.*.down.0 conv1",
        ),
        ("0 1 2", "0 1 2"),
        (" ".join(f"experts.{number}" for number in range(9)), "experts.*"),
        ("0.embed 1.mlp 2.mlp 3", "0.embed *.mlp 3"),
        ("h.0.mlp", "h.0.mlp"),
        ("/layer.0/attn/MatMul /layer.1/attn/MatMul", "/layer.*/attn/MatMul"),
    ],
)
def test_only_alike_blocks_roll_up(paths, expected):
    names = rolled_up(paths.split())
    assert {names[path] for path in paths.split()} == set(expected.split())


@pytest.mark.parametrize("path", ["a..b", "/", "a.", "(Model)", ".".join("x" * 2000)])
def test_any_name_splits_into_few_parts_that_give_it_back(path):
    assert "".join(parts_of(path)) == path and len(parts_of(path)) < 40

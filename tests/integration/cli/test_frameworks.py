"""`--frameworks` and `opprof.profile(frameworks=)` choose among the adapters."""

import numpy as np
import pytest

import opprof
from opprof.instrument.frameworks import FRAMEWORKS, NAME_BY_NUMBER
from opprof.instrument.layout import FRAMEWORK_COUNT
from tests.support.helpers import ROOT, assert_one_message, calls, cli, python

PROGRAM = """
import sys, numpy, opprof
numpy.exp(1)
with opprof.op("mine"): numpy.exp(1)
print(any(name.endswith("adapters.numpy") for name in sys.__spec__._opprof_agent._modules))
"""


@pytest.mark.parametrize(
    ("names", "is_chosen"), [("cupy, numpy", True), ("torch", False), ("none", False)]
)
def test_an_adapter_that_is_not_chosen_is_not_even_loaded(record, names, is_chosen):
    profile, stdout, stderr = record(python(PROGRAM), "--frameworks", names)
    assert (stdout, stderr) == (f"{is_chosen}\n", "")
    assert calls(profile) == {"mine": 1} | ({"numpy.exp": 1} if is_chosen else {})
    assert (profile.ops["mine"].compute_ns is not None) == is_chosen


def test_each_framework_has_a_number_of_its_own_and_an_adapter():
    assert len(NAME_BY_NUMBER) == len(FRAMEWORKS) + 1 and max(NAME_BY_NUMBER) < FRAMEWORK_COUNT
    folders = {each.parent.name for each in ROOT.glob("instrument/adapters/*/__init__.py")}
    assert folders == set(FRAMEWORKS)


def test_an_unknown_name_gets_the_list(snapshot):
    result = cli("record", "-o", snapshot, "--frameworks", "numpy,caffe", "--", "true")
    assert_one_message(result, "'caffe'", "torch, paddle, cupy, onnxruntime, numpy")
    with pytest.raises(opprof.OpprofError, match="'caffe'"):
        opprof.profile(frameworks=["caffe"])


def test_each_block_has_its_own_choice():
    import torch

    x = torch.ones(2)
    seen = []
    for frameworks in ("numpy", ["torch"], ("numpy", "torch"), ()):
        with opprof.profile(frameworks=frameworks) as run:
            x.neg(), np.exp(1)
        seen.append(set(run.result().ops))
    assert seen == [{"numpy.exp"}, {"aten::neg"}, {"numpy.exp", "aten::neg"}, set()]


def test_torch_in_a_callback_belongs_to_numpys_op_unless_numpy_is_left_out():
    import torch

    x, rows = torch.ones(2), np.ones((3, 2))
    seen = []
    for options in ({}, {"frameworks": "torch"}):
        with opprof.profile(**options) as run:
            assert np.apply_along_axis(lambda _: len(x.neg()), 1, rows).tolist() == [2, 2, 2]
            x.abs()
        seen.append(calls(run.result()))
    assert seen == [{"numpy.apply_along_axis": 1, "aten::abs": 1}, {"aten::neg": 3, "aten::abs": 1}]

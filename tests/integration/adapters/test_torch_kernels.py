"""Which of torch's work is timed as compute."""

import json
import time

import pytest
import torch

import opprof
from tests.support.helpers import program_command, run


def test_heavy_kernels_of_every_kind_are_compute():
    result = run(program_command("heavy_kernels"))
    assert result.returncode == 0, result.stderr
    shares = json.loads(result.stdout)
    assert len(shares) > 140
    assert {name: share for name, share in shares.items() if share < 2 / 3} == {}


@pytest.mark.filterwarnings("ignore")
def test_a_model_with_dynamic_int8_is_compute_bound():
    model = torch.nn.Sequential(*[torch.nn.Linear(1024, 1024) for _ in range(4)])
    model = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, dtype=torch.qint8)
    rows = torch.randn(64, 1024)
    with torch.inference_mode(), opprof.profile() as recording:
        for _ in range(30):
            model(rows)
    profile = recording.result()
    assert profile.ops["quantized::linear_dynamic"].phase_share("compute") > 0.9
    shares = profile.verdict.wall_time.shares
    assert max(shares, key=shares.get) == "compute"
    assert profile.verdict.kind in ("compute", "starved")


def test_an_op_that_is_written_in_python_is_not_compute():
    def nap(tensor):
        time.sleep(0.1)
        return tensor.clone()

    library = torch.library.Library("opprof_kernels", "DEF")
    library.define("nap(Tensor x) -> Tensor")
    library.impl("nap", nap, "CPU")
    with opprof.profile() as recording:
        torch.ops.opprof_kernels.nap(torch.ones(1))
    op = recording.result().ops["opprof_kernels::nap"]
    assert op.other_ns >= 100_000_000
    assert op.other_ns > op.compute_ns

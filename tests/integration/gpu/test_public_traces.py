"""Work that ran on real GPUs, replayed through the fake and the shipped collector."""

import pytest

from tests.support.gpu.building import environment
from tests.support.helpers import program_command
from tests.support.trace_oracle import assert_has_the_gpu_work, expected_totals
from tests.support.traces import PUBLIC, PUBLIC_NAMES, needs_public_traces


@needs_public_traces
@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_totals_equal_the_expected_ones(record, fakes, name):
    program = program_command("replays_trace", PUBLIC / f"{name}.json.gz")
    profile = record(program, env=environment(fakes, late=1)).profile
    assert_has_the_gpu_work(profile, expected_totals(PUBLIC / f"{name}.json.gz"))

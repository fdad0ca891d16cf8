"""Work that ran on real GPUs, replayed through the fake and the shipped collector."""

import json

import pytest

from tests.support.gpu.building import environment
from tests.support.helpers import program_command
from tests.support.traces import PUBLIC, PUBLIC_NAMES, needs_public_traces, ns


@needs_public_traces
@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_totals_equal_the_expected_ones(record, fakes, name):
    expected = json.loads((PUBLIC / "expected.json").read_text())[f"{name}.json.gz"]
    program = program_command("replays_trace", PUBLIC / f"{name}.json.gz")
    profile = record(program, env=environment(fakes, late=1)).profile
    for kind in ("kernel", "memcpy", "memset"):
        found = getattr(profile.gpu, f"{kind}s", None)
        sums = (found.calls, found.total_ns) if found else (0, 0)
        assert sums == (expected[f"{kind}_count"], ns(expected[f"{kind}_us"]))
    gpu = profile.processes[0].gpu
    assert [list(stream) for stream in (gpu.streams if gpu else ())] == expected["streams"]

"""The parts of a step that opprof finds in a ResNet's training, beside the loop's own timers."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import opprof
from opprof.model.steps import STEP_PARTS
from tools.bench.figure import Figure


def measure() -> Iterator[Figure]:
    program = Path(__file__).with_name("resnet_loop.py")
    with tempfile.TemporaryDirectory() as folder:
        record = [sys.executable, "-m", "opprof", "record", "-o", f"{folder}/run", "--"]
        command = [*record, sys.executable, str(program)]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        steps = opprof.load(f"{folder}/run").steps
    timed = json.loads(output.splitlines()[-1])
    assert steps is not None
    yield Figure("steps", steps.count, "", "", timed["steps"], 0, timed["steps"])
    whole_s, found_ns = sum(timed["seconds"].values()), steps.totals.whole.total_ns
    yield Figure("error of a step's time", abs(found_ns / 1e9 / whole_s - 1) * 100, "%", at_most=5)
    for part in STEP_PARTS:
        found = 100 * (steps.split_ns[part] or 0) * steps.count / found_ns
        expected = 100 * timed["seconds"].get(part, 0) / whole_s
        remark = f"{found:.1f}% of a step, and {expected:.1f}% by the timers"
        yield Figure(
            f"error of {part}", abs(found - expected), " pt", remark, at_most=5, decimals=2
        )

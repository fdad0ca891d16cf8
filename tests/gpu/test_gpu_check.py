"""The checks' own logic, on the stand-ins. It says nothing about hardware."""

import json
import sys

import opprof
from tests.gpu.building import environment
from tests.helpers import ROOT, run


def test_results_and_a_fixture_are_saved_and_a_failure_shows(stand_ins, tmp_path):
    added = environment(stand_ins)
    added["PYTHONPATH"] += f":{ROOT / 'scripts'}"
    command = [sys.executable, "-m", "gpu_checks", "-o", tmp_path, "records", "peer_starting_later"]
    result = run([*command, "--frameworks", "tests.gpu.simulated_work"], env=added)
    rows = json.loads((tmp_path / "results.json").read_text())["results"]
    # The simulated peer never takes CUPTI over, so that check must fail.
    assert [row["name"] for row in rows if not row["passed"]] == ["torch.profiler later"], rows
    assert result.returncode == 1 and len(rows) == 8
    [fixture] = tmp_path.glob("*.opprof")
    assert opprof.load(fixture).processes[0].host == "gpu"

"""The checks' own logic, on the fake driver. It says nothing about hardware."""

import json
import sys

import pytest

import opprof
from tests.support.gpu.building import build_fakes, environment
from tests.support.helpers import ROOT, run
from tools.gpu.backend import REPEATS
from tools.gpu.program import GRAPH_NODES
from tools.gpu.running import HangError, Harness

SIMULATED = "simulation"


@pytest.fixture
def check(tmp_path):
    fakes = build_fakes()

    def check(*arguments, **settings):
        added = environment(fakes, **settings)
        added["PYTHONPATH"] += f":{ROOT / 'scripts'}"
        added["LD_LIBRARY_PATH"] += f":{fakes}"
        command = [sys.executable, "-m", "tools.gpu", "-o", tmp_path, "--frameworks", SIMULATED]
        result = run([*command, *arguments], env=added)
        rows = json.loads((tmp_path / "results.json").read_text())["results"]
        return result.returncode, {row["name"]: row for row in rows}

    return check


def test_a_run_that_passes_leaves_only_results_and_fixtures(check, tmp_path):
    status, rows = check("records", "raw_records", "--timeout", 60, sampling_error=0)
    assert status == 0 and len(rows) == 15, [row for row in rows.values() if not row["passed"]]
    raw, fixture = tmp_path / f"{SIMULATED}-cupti-records.json", tmp_path / f"{SIMULATED}.opprof"
    assert set(tmp_path.iterdir()) == {raw, fixture, tmp_path / "results.json"}
    assert opprof.load(fixture).processes[0].host == "gpu"
    assert "kernel" in {record["name"] for record in json.loads(raw.read_text())["records"]}


def test_a_failed_smoke_check_skips_all_that_needs_it(check, tmp_path):
    status, rows = check("records", "--timeout", 60, subscribe_error=15)
    assert status == 1 and rows["CUDA without opprof"]["passed"]
    assert "CUPTI does not start" in rows["tracing from the start"]["seen"]
    assert (rows["records"]["passed"], rows["pm_sampling"]["passed"]) == (None, None)
    assert (tmp_path / "driver-launched/recorded.opprof").exists()


def test_a_hang_leaves_its_stacks(tmp_path, monkeypatch):
    added = environment(build_fakes(), capture_hangs=1)
    added["PYTHONPATH"] += f":{ROOT / 'scripts'}"
    for name, value in added.items():
        monkeypatch.setenv(name, value)
    harness = Harness(SIMULATED, tmp_path, 60)
    with pytest.raises(HangError, match="capture"), harness.running(harness.recorder()) as program:
        program.ask("capture", timeout_scale=1 / 60)
    assert "with_simulation.py" in (tmp_path / "program1.log").read_text()
    assert "comm: opprof-gpu" in (tmp_path / "program1.stacks").read_text()
    assert harness.profile().gpu.kernels.calls > 0


def test_recording_goes_on_with_the_soaks_pool_limit(tmp_path, monkeypatch):
    added = environment(build_fakes())
    added["PYTHONPATH"] += f":{ROOT / 'scripts'}"
    for name, value in added.items():
        monkeypatch.setenv(name, value)
    harness = Harness(SIMULATED, tmp_path, 60)
    with harness.running(harness.recorder()) as program:
        for request in ("limit_buffer_pool", "capture", "graph"):
            program.ask(request)
    assert harness.profile().gpu.kernels.calls >= REPEATS * GRAPH_NODES


def test_nothing_starts_once_the_time_is_up(check):
    status, rows = check("--budget", 5, "--spent", 5)
    assert status == 1 and rows["cuda"]["seen"] == "not run: time was up"
    assert not any(row["passed"] for row in rows.values())

"""The total of a diff, on real recordings, against each program's own stopwatch."""

import json
from functools import cache
from typing import NamedTuple

import pytest

import opprof
from opprof.cli import main
from tests.support.helpers import ROOT, cli, program_command, python

ROUNDS = 12
BATCHING = """
import sys, time, torch
nn = torch.nn
model = nn.Sequential(nn.Linear(64, 96), nn.SiLU(), nn.LayerNorm(96), nn.Linear(96, 8), nn.Tanh())
batches = torch.rand(8192, 64).split(int(sys.argv[1]))
start_ns = time.perf_counter_ns()
with torch.no_grad():
    for batch in batches:
        model(batch)
print(time.perf_counter_ns() - start_ns)
"""
FINAL_PHASE = """
import sys, time, opprof
start_ns = time.perf_counter_ns()
for _ in range(40):
    with opprof.op("loop"):
        time.sleep(0.01)
with opprof.op("save"):
    time.sleep(float(sys.argv[1]))
print(time.perf_counter_ns() - start_ns)
"""


class Recorded(NamedTuple):
    path: str
    rounds_ns: list[int]  # by the program's own stopwatch


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    @cache
    def recorded(words, *options, threads="1"):
        path = tmp_path_factory.mktemp("run") / "run.opprof"
        first, *rest = words.split()
        command = python(BATCHING, first) if first.isdecimal() else None
        command = command or program_command("changed_loops", first, *rest)
        result = cli(
            "record", *options, "-o", path, "--", *command, env={"OMP_NUM_THREADS": threads}
        )
        assert result.returncode == 0, result.stderr
        return Recorded(str(path), list(map(int, result.stdout.split())))

    return recorded


@pytest.fixture
def gate(capfd):
    def gate(before, after, *flags):
        status = main(["diff", before.path, after.path, "--format=json", "--fail-above=10", *flags])
        return status, json.loads(capfd.readouterr().out)

    return gate


def assert_agrees(diff, before, after):
    total = diff["total"]
    # The steady state may leave out a slow first round, so the mean of all is no bound.
    rounds = 1 if total["basis"] == "step" else ROUNDS
    for ns, run in ((total["before_ns"], before), (total["after_ns"], after)):
        assert 0.9 * min(run.rounds_ns) < ns / rounds < 1.1 * max(run.rounds_ns)
    effects = [each["effect"] for each in (*diff["ops"], diff["between_ops"])]
    assert sum(effects) == pytest.approx(total["change"])


def largest_effect(diff):
    parts = [*diff["ops"], diff["between_ops"] | {"name": "between ops"}]
    return max(parts, key=lambda part: abs(part["effect"]))


@pytest.mark.parametrize(
    ("change", "verdict", "cause"),
    [
        ("added", "slower", "rank"),
        ("more_calls", "slower", "project"),
        ("all_thrice", "slower", "project"),
        ("replaced", "slower", "mix_again"),
        ("pause", "slower", "between ops"),
        ("most_doubled", "slower", None),
        ("all_halved", "faster", None),
        ("most_halved", "faster", None),
    ],
)
def test_the_time_per_marked_step(recorded, gate, change, verdict, cause):
    # On a busy machine each sleep ends some milliseconds late, which would hide a change of 2 ms.
    flags = "steps slowly" if change.startswith(("all_", "most_")) else "steps"
    before, after = recorded(f"plain {flags}"), recorded(f"{change} {flags}")
    status, diff = gate(before, after)
    assert (diff["total"]["basis"], diff["total"]["verdict"]) == ("step", verdict)
    assert status == (verdict == "slower") and diff["second_total"] is None
    assert_agrees(diff, before, after)
    assert cause in (None, largest_effect(diff)["name"])
    for op in diff["ops"]:
        assert op["calls_change"] in (None, 2, 7)
        assert {"slower": 1, "faster": -1}.get(op["verdict"], 0) * (op["change"] or 0) >= 0


def test_one_op_is_judged_with_its_calls(recorded, gate):
    before = recorded("plain steps")
    status, diff = gate(before, recorded("more_calls steps"), "--op=project")
    assert status == 1 and [op["calls_change"] for op in diff["ops"]] == [7]
    assert gate(before, recorded("added steps"), "--op=rank")[0] == 1
    assert gate(recorded("added steps"), before, "--op=rank")[0] == 0


@pytest.mark.parametrize("flags", ["threads", "processes", "background", "threads steps"])
def test_effects_add_up_with_several_threads_and_processes(recorded, gate, flags):
    before, after = recorded(f"plain {flags}"), recorded(f"added {flags}")
    status, diff = gate(before, after)
    assert status == 1 and diff["total"]["basis"] == ("step" if "steps" in flags else "wall")
    assert_agrees(diff, before, after)
    effects = {op["name"]: op["effect"] for op in diff["ops"]}
    rounds = 1 if "steps" in flags else ROUNDS
    rank_ns = effects["rank"] * diff["total"]["before_ns"] / rounds
    assert 0.8 * 60e6 < rank_ns < max(after.rounds_ns)
    assert effects.get("prefetch", 0) == 0


def test_larger_batches_are_faster_although_each_call_takes_longer(recorded, gate):
    before, after = recorded("1"), recorded("64", threads="1,1")
    status, diff = gate(before, after)
    assert status == 0 and (diff["total"]["basis"], diff["total"]["verdict"]) == ("wall", "faster")
    assert diff["total"]["change"] < -0.5
    assert diff["second_total"] is None or diff["second_total"]["basis"] == "step"
    assert "slower" not in {op["verdict"] for op in diff["ops"]}
    assert diff["startup"]["before_ns"] > diff["total"]["after_ns"]  # importing torch
    assert diff["environment"] == [{"name": "OMP_NUM_THREADS", "before": "1", "after": "1,1"}]
    assert gate(after, before)[0] == 1


@pytest.mark.parametrize("option", ["--duration=0.25", "--warmup=0.1"])
def test_parts_of_runs_are_not_compared_by_their_length(recorded, option):
    diff = opprof.diff(recorded("all_halved", option).path, recorded("most_doubled", option).path)
    assert (diff.total.basis, diff.total.verdict) == ("rate", "slower")


def test_a_run_that_failed_early_is_not_faster(recorded, tmp_path):
    failing = "import opprof, time\nwith opprof.op('read'): time.sleep(0.01)\nraise SystemExit(3)"
    cli("record", "-o", tmp_path / "failed", "--", *python(failing))
    paths = recorded("all_thrice steps").path, str(tmp_path / "failed")
    assert main(["diff", *paths, "--fail-above=1000"]) == 2
    assert "exit status 3" in opprof.diff(*paths).warnings[0]


def test_blocks_and_stored_snapshots_compare():
    def block(calls):
        with opprof.profile() as run:
            for _ in range(calls):
                with opprof.op("sum"):
                    sum(range(20_000))
        return run.result()

    diff = opprof.diff(block(20), block(600))
    assert (diff.total.basis, diff.total.verdict, diff.work_ratio) == ("wall", "slower", 30)
    stored = ROOT / "tests" / "fixtures" / "torch_details.opprof"
    same = opprof.diff(stored, opprof.load(stored))
    assert (same.total.change, same.total.verdict, same.environment) == (0, "same", ())


def test_a_slower_final_phase_fails_and_is_explained(tmp_path, gate):
    def recording(seconds):
        result = cli("record", "-o", tmp_path / seconds, "--", *python(FINAL_PHASE, seconds))
        return Recorded(str(tmp_path / seconds), [int(result.stdout)])

    before, after = recording("0"), recording("2")
    status, diff = gate(before, after)
    assert status == 1 and largest_effect(diff)["name"] == "save"
    # On a busy machine the interpreter's exit can add to it.
    assert diff["total"]["after_ns"] > 0.9 * after.rounds_ns[0]

"""Whether `opprof try` finds a real gain, and no gain where there is none."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tests.support.helpers import OPPROF
from tools.bench.figure import Figure

_REPEATS = 20
_STOPWATCH_RUNS = 3
_NUMPY = [sys.executable, str(Path(__file__).with_name("timed_numpy.py")), "neighbours"]

# Like a container that was given two CPUs of a large machine, whose thread count it inherits.
_CPUS = 2
_INHERITED = {"OMP_NUM_THREADS": "16"}
_OVERSUBSCRIBED = f"""
import os, time
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{_CPUS}])
import torch
torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))  # or MKL would lower it
model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.Linear(512, 256))
batch = torch.randn(128, 256)
with torch.inference_mode():
    model(batch)
    start_ns = time.perf_counter_ns()
    for _ in range(800):
        model(batch)
print(time.perf_counter_ns() - start_ns)
"""


def measure_threads() -> Iterator[Figure]:
    """Lets the advice choose the settings. The oracle is a stopwatch in runs without opprof."""
    command = [sys.executable, "-c", _OVERSUBSCRIBED]
    trials = _try("--", *command, variables=_INHERITED)["trials"]
    faster = [trial for trial in trials if trial["verdict"] == "faster"]
    yield Figure("settings that are faster", len(faster), "", "", at_least=1, decimals=0)
    if not faster:
        return
    settings = [_INHERITED | faster[0]["env"], _INHERITED]
    settings += ({"OMP_NUM_THREADS": str(count)} for count in (1, 2, 4))
    rounds = [
        [int(_output(command, setting)) for setting in settings] for _ in range(_STOPWATCH_RUNS)
    ]
    chosen_ns, baseline_ns, *swept_ns = map(statistics.median, zip(*rounds, strict=True))
    remark = "{low:.2f} to {high:.2f}, with {env}".format(**faster[0])
    yield Figure("gain", faster[0]["gain"], "×", remark, decimals=2)
    yield Figure("gain by the stopwatch", baseline_ns / chosen_ns, "×", decimals=2)
    yield Figure("over the best of 1, 2, 4 threads", chosen_ns / min(swept_ns), "×", "", 1.1, 2)


def measure_identical() -> Iterator[Figure]:
    arguments = ("--env", "NOTHING_READS_THIS=1", "--", *_NUMPY)
    trials = [_try(*arguments, variables={})["trials"][0] for _ in range(_REPEATS)]
    of_repeats = f"of {_REPEATS} repeats"
    for verdict, at_most in (("faster", 0), ("slower", None)):
        count = sum(trial["verdict"] == verdict for trial in trials)
        yield Figure(f"called {verdict}", count, "", of_repeats, at_most, decimals=0)
    missed = sum(not trial["low"] <= 1 <= trial["high"] for trial in trials)
    yield Figure("intervals that miss 1", missed, "", of_repeats, decimals=0)
    margin = statistics.median(trial["high"] / trial["gain"] - 1 for trial in trials)
    yield Figure("median margin", 100 * margin, "%")


def _try(*arguments: str, variables: Mapping[str, str]) -> dict[str, Any]:
    return dict(json.loads(_output([*OPPROF, "try", "--format=json", *arguments], variables)))


def _output(command: list[str], variables: Mapping[str, str]) -> str:
    environment = {**os.environ, **variables}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout

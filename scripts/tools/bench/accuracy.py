"""Whether phases, marks, sampled stacks and verdicts agree with what a program really does.

These depend on timing, so they need an idle machine. The tests check the parts that are exact.
"""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import opprof
from opprof.analysis.stacks.flame import Box, Detail, flame
from opprof.model.totals import Phase
from tests.support import paddle_profiles
from tests.support.helpers import OPPROF, program_command
from tools.bench.figure import Figure

# For each loop of tests/programs/limited_by.py, words that its verdict must contain.
_EXPECTED_VERDICTS = {
    "compute": "Compute-bound",
    "dispatch": "Overhead-bound",
    "python": "Python-bound",
    "sleeping": "Waiting",
    "fft": "Compute-bound",
}


def measure_bottlenecks() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(program_command("limited_by", folder, *_EXPECTED_VERDICTS), check=True)
        for name, words in _EXPECTED_VERDICTS.items():
            text = opprof.load(Path(folder, f"{name}.opprof")).verdict.text
            yield Figure(f"{name}: right", int(words in text), "", text, decimals=0, at_least=1)


def measure_marks() -> Iterator[Figure]:
    ratios = []
    for _ in range(50):
        with opprof.profile() as run, opprof.op("spin"):
            start_ns = time.monotonic_ns()
            while (elapsed_ns := time.monotonic_ns() - start_ns) < 1_000_000:
                pass
        ratios.append(run.result().ops["spin"].total_ns / elapsed_ns)
    error = abs(statistics.median(ratios) - 1)
    yield Figure("error of a mark around 1 ms", 100 * error, "%", at_most=5)


def measure_torch_phases() -> Iterator[Figure]:
    import torch

    large, out, tiny = torch.ones(4 << 20), torch.ones(4 << 20), torch.ones(8)
    share = _share_of_add(lambda: torch.add(large, large, out=out), "compute", repeat=5)
    yield Figure("compute in a large add", share, "%", at_least=90)
    share = _share_of_add(lambda: tiny + tiny, "compute", repeat=500)
    yield Figure("compute in a tiny add", share, "%", at_most=30)
    share = _share_of_add(lambda: tiny + tiny, "infershape", repeat=500)
    yield Figure("infershape in a tiny add", share, "%", at_least=15, at_most=60)


def _share_of_add(add: Callable[[], object], phase: Phase, repeat: int) -> float:
    """Returns the phase's percentage of `aten::add`, as the median of seven recordings."""
    shares = []
    for _ in range(7):
        with opprof.profile() as run:
            for _ in range(repeat):
                add()
        shares.append(run.result().ops["aten::add"].phase_share(phase) or 0)
    return 100 * statistics.median(shares)


def measure_paddle_phases() -> Iterator[Figure]:
    """Compares each op's median share of infershape with that of paddle.profiler."""
    for mode in ("dynamic", "static", "predictor_without_onednn"):
        found = paddle_profiles.figures(mode)
        gaps = []
        for event, theirs in found["paddle"].items():
            if theirs["calls"] >= 200 and (expected := statistics.median(theirs["shares"])):
                ours = found["opprof"][paddle_profiles.common_name(event)]
                gaps.append(abs(statistics.median(ours["shares"]) - expected))
        yield Figure(mode, 100 * max(gaps), "%", f"the largest gap of {len(gaps)} ops", at_most=10)


def measure_stack_shares() -> Iterator[Figure]:
    """Compares the sampled share of each function with the program's own stopwatch."""
    yield from _stack_shares("marks", program_command("hot_spots", 1.2, "long", "tiny"))
    yield from _stack_shares("torch", program_command("sampled_torch", 3))


def _stack_shares(name: str, program: list[str]) -> Iterator[Figure]:
    with tempfile.NamedTemporaryFile() as snapshot:
        command = [*OPPROF, "record", "--rate", "400", "-o", snapshot.name, "--", *program]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        [process] = opprof.load(snapshot.name).processes
    assert process.stacks is not None
    seconds = json.loads(printed.splitlines()[-1])
    root = flame({process.id: process.stacks}, Detail())
    boxes = {function: _find_box(root, function) for function in seconds}
    sampled_ns = sum(box.time_ns for box in boxes.values())
    error = max(
        abs(box.time_ns / sampled_ns - seconds[function] / sum(seconds.values()))
        for function, box in boxes.items()
    )
    yield Figure(f"{name}: largest error of a share", 100 * error, "%", at_most=10)

    hot_spots = [box for function, box in boxes.items() if "hot_spot" in function]
    between = min(box.kinds_ns.get("between", 0) / box.time_ns for box in hot_spots)
    yield Figure(f"{name}: a hot spot, between ops", 100 * between, "%", at_least=90)
    in_ops = boxes["long_op"].kinds_ns.get("op", 0) / boxes["long_op"].time_ns
    yield Figure(f"{name}: a long op's caller, in ops", 100 * in_ops, "%", at_least=70)

    intervals = process.stacks.intervals
    span_ns = intervals["start_ns"][-1] + intervals["duration_ns"][-1] - intervals["start_ns"][0]
    covered = intervals["duration_ns"].sum() / span_ns
    yield Figure(f"{name}: time covered by samples", 100 * covered, "%", at_least=97)


def _find_box(root: Box, function: str) -> Box:
    return next(box for box in root.walk() if box.name.text.partition(" (")[0] == function)

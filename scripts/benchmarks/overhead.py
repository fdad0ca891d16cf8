"""How much longer a program runs under each profiler.

Each mode has its own process, under the real `opprof record` where that applies. They take turns
in a shuffled order, and each block is compared with the unprofiled one of the same round.
A process's memory layout shifts its speed by a few percent, so the whole set is started afresh
several times, and the interval is taken over those sets.
"""

import contextlib
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import opprof
from benchmarks.figure import Figure, mean_ratio
from opprof.model.details import OPTION_FOR

_BASELINE = "no profiler"
_UNTIMED_ROUNDS = 3


class Comparison(NamedTuple):
    peer: str
    steps: int
    rounds: int
    sets: int
    at_most: float | None = None
    with_nested: bool = False
    flags: tuple[str, ...] = ()
    share_at_most: float | None = None  # of the time that the peer adds


COMPARISONS = {
    "tiny_mlp": Comparison(
        "torch.profiler", steps=2, rounds=30, sets=10, at_most=1.10, with_nested=True
    ),
    "sites": Comparison(
        "torch.profiler, stacks and shapes",
        steps=1,
        rounds=15,  # stopping that profiler takes far longer than the block
        sets=5,
        flags=("--sites", "--shapes"),
        share_at_most=0.25,
    ),
    "distilgpt2": Comparison("torch.profiler", steps=1, rounds=10, sets=4),
    "paddle_predictor": Comparison("paddle.profiler", steps=20, rounds=30, sets=10, at_most=1.08),
    "paddle_predictor_without_onednn": Comparison(
        "paddle.profiler", steps=40, rounds=30, sets=10, at_most=1.08
    ),
    "paddle_dynamic": Comparison("paddle.profiler", steps=10, rounds=30, sets=6),
}


def measure(workload: str) -> Iterator[Figure]:
    comparison = COMPARISONS[workload]
    sets = [_run_set(workload, comparison) for _ in range(comparison.sets)]
    block_ns = statistics.median(time for times in sets for time in times[_BASELINE])
    yield Figure(f"{_BASELINE}, a block", block_ns / 1e6, " ms")
    ratios = {
        mode: [
            statistics.median(a / b for a, b in zip(times[mode], times[_BASELINE], strict=True))
            for times in sets
        ]
        for mode in sets[0]
        if mode != _BASELINE
    }
    for mode, of_sets in ratios.items():
        if mode == "opprof":
            yield mean_ratio(" ".join((mode, *comparison.flags)), of_sets, comparison.at_most)
        else:
            yield mean_ratio(mode, of_sets, None)
    if comparison.share_at_most is not None:
        pairs = zip(ratios["opprof"], ratios[comparison.peer], strict=True)
        shares = [(ours - 1) / (theirs - 1) for ours, theirs in pairs]
        yield mean_ratio("share of what that profiler adds", shares, comparison.share_at_most)


def _run_set(workload: str, comparison: Comparison) -> dict[str, list[int]]:
    with tempfile.TemporaryDirectory() as folder:
        worker = [sys.executable, "-m", "benchmarks.worker", workload, str(comparison.steps)]
        record = [sys.executable, "-m", "opprof", "record", "-o"]
        commands = {
            _BASELINE: worker,
            "no profiler again (control)": worker,
            "opprof": [*record, f"{folder}/default.opprof", *comparison.flags, "--", *worker],
            comparison.peer: [*worker, "own"],
        }
        if comparison.with_nested:
            commands["opprof --nested"] = [*record, f"{folder}/n.opprof", "--nested", "--", *worker]
        times = _take_turns(commands, comparison.rounds, Path(folder, "log"))
        # A profiler that saw nothing would look very cheap.
        profile = opprof.load(f"{folder}/default.opprof")
        if not any(op.compute_ns for op in profile.ops.values()):
            raise RuntimeError("opprof recorded no phases")
        for kind, option in OPTION_FOR.items():
            if f"--{option}" in comparison.flags and profile.rows(kind)[0].group is None:
                raise RuntimeError(f"opprof recorded no {kind} for the costliest op")
    return times


def _take_turns(commands: dict[str, list[str]], rounds: int, log: Path) -> dict[str, list[int]]:
    times: dict[str, list[int]] = {mode: [] for mode in commands}
    with contextlib.ExitStack() as stack:
        errors, pipe = stack.enter_context(log.open("w")), subprocess.PIPE
        workers = {
            mode: stack.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, bufsize=0)
            )
            for mode, command in commands.items()
        }
        for _ in range(_UNTIMED_ROUNDS + rounds):
            for mode, worker in random.sample(list(workers.items()), len(workers)):
                assert worker.stdin is not None and worker.stdout is not None
                worker.stdin.write(b"\n")
                if not (answer := worker.stdout.readline()):
                    raise RuntimeError(f"the worker for {mode} failed:\n{log.read_text()}")
                times[mode].append(int(answer))
    return {mode: blocks[_UNTIMED_ROUNDS:] for mode, blocks in times.items()}

"""How much longer a program runs under each profiler.

Each mode has its own process, under the real `opprof record` where that applies. They take turns
in a shuffled order, and each block is compared with the unprofiled one of the same round.
A process's memory layout shifts its speed by a few percent, so the whole set is started afresh
several times, and the interval is taken over those sets.

If the variable BESIDE names another installation's `opprof` command, that takes turns too.
"""

import contextlib
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import opprof
from opprof.model.breakdowns import OPTION_FOR
from tools.bench.figure import Figure, mean_ratio

_BASELINE = "no profiler"
_NESTED = "opprof --nested"
_OTHER = "the other opprof"
UNTIMED_ROUNDS = 3
# With short blocks, these are a program's first half second. Sampling is densest then, and the
# pages of the ring are touched for the first time, so they also get a figure of their own.
_FIRST_ROUNDS = 30


class Comparison(NamedTuple):
    peer: str
    steps: int
    rounds: int
    sets: int
    at_most: float | None = None
    nested_at_most: float | None = None
    flags: tuple[str, ...] = ()
    share_at_most: float | None = None  # of the time that the peer adds
    beside_at_most: float | None = None  # for what is on by default, and was not in release 0.1


COMPARISONS = {
    "tiny_mlp": Comparison(
        "torch.profiler",
        steps=2,
        rounds=200,
        sets=10,
        at_most=1.05,
        nested_at_most=1.20,
        beside_at_most=1.03,  # a point for steps, and two for lines, layers and pauses
    ),
    "sites": Comparison(
        "torch.profiler, stacks and shapes",
        steps=1,
        rounds=15,  # stopping that profiler takes far longer than the block
        sets=5,
        flags=("--sites", "--shapes"),
        share_at_most=0.25,
    ),
    "stacks": Comparison(
        "torch.profiler, stacks and shapes", steps=8, rounds=8, sets=4, flags=("--stacks",)
    ),
    "distilgpt2": Comparison(
        "torch.profiler", steps=1, rounds=30, sets=6, at_most=1.01, beside_at_most=1.005
    ),
    "compiled_distilgpt2": Comparison("torch.profiler", steps=1, rounds=30, sets=3, at_most=1.02),
    "jax_step": Comparison("jax.profiler", steps=1, rounds=30, sets=6, at_most=1.02),
    "jax_tiny_step": Comparison("jax.profiler", steps=4, rounds=20, sets=5, at_most=1.02),
    "paddle_predictor": Comparison("paddle.profiler", steps=20, rounds=200, sets=10, at_most=1.05),
    "paddle_predictor_without_onednn": Comparison(
        "paddle.profiler", steps=40, rounds=200, sets=10, at_most=1.05
    ),
    "paddle_dynamic": Comparison("paddle.profiler", steps=10, rounds=30, sets=6),
}


class _Set(NamedTuple):
    blocks_ns: dict[str, list[int]]
    estimates: dict[str, float]  # opprof's own, of the ratio

    def ratio(self, mode: str, rounds: int | None = None) -> float:
        pairs = list(zip(self.blocks_ns[mode], self.blocks_ns[_BASELINE], strict=True))
        return statistics.median(a / b for a, b in pairs[:rounds])


def measure(name: str) -> Iterator[Figure]:
    comparison = COMPARISONS[name]
    sets = [_run_set(name, comparison) for _ in range(comparison.sets)]
    block_ns = statistics.median(time for each in sets for time in each.blocks_ns[_BASELINE])
    yield Figure(f"{_BASELINE}, a block", block_ns / 1e6, " ms")
    targets = {_named(comparison.flags): comparison.at_most, _NESTED: comparison.nested_at_most}
    for mode in list(sets[0].blocks_ns)[1:]:
        yield (measured := mean_ratio(mode, [each.ratio(mode) for each in sets], targets.get(mode)))
        if mode in sets[0].estimates:
            estimate = statistics.mean(each.estimates[mode] for each in sets)
            yield estimate_error(estimate, measured.value)
            if comparison.rounds > _FIRST_ROUNDS:
                at_first = [each.ratio(mode, _FIRST_ROUNDS) for each in sets]
                yield mean_ratio(f"  in the first {_FIRST_ROUNDS} rounds", at_first)
    ours = _named(comparison.flags)
    if _OTHER in sets[0].blocks_ns:
        ratios = [1 + each.ratio(ours) - each.ratio(_OTHER) for each in sets]
        yield mean_ratio("what ours adds to the other's", ratios, comparison.beside_at_most)
    if comparison.share_at_most is not None:
        shares = [(each.ratio(ours) - 1) / (each.ratio(comparison.peer) - 1) for each in sets]
        yield mean_ratio("share of what that profiler adds", shares, comparison.share_at_most)


def estimated_ratio(profile: opprof.Profile, blocks: float, block_ns: float) -> float:
    """Returns the header's estimate, corrected for the worker's idling between blocks."""
    wall_time = profile.verdict.wall_time
    assert wall_time is not None
    hook_ns = sum(each.hook_ns or 0 for each in wall_time.process.thread_times.values())
    return block_ns / (block_ns - hook_ns / blocks)


def estimate_error(estimate: float, measured: float) -> Figure:
    points = abs(estimate - measured) * 100
    return Figure("  its estimate is off by", points, " pt", f"it says {estimate:.3f}×", at_most=3)


def _named(flags: tuple[str, ...]) -> str:
    return " ".join(("opprof", *flags))


def _run_set(name: str, comparison: Comparison) -> _Set:
    with tempfile.TemporaryDirectory() as folder:
        worker = [sys.executable, "-m", "tools.bench.worker", name, str(comparison.steps)]
        recorded = {_named(comparison.flags): comparison.flags}
        if comparison.nested_at_most:
            recorded[_NESTED] = ("--nested",)
        commands = {_BASELINE: worker, "no profiler again (control)": worker}
        for mode, flags in recorded.items():
            record = [sys.executable, "-m", "opprof", "record", "-o", f"{folder}/{mode}"]
            commands[mode] = [*record, *flags, "--", *worker]
        if other := os.environ.get("BESIDE"):
            commands[_OTHER] = [other, "record", "-o", os.devnull, *comparison.flags, "--", *worker]
        commands[comparison.peer] = [*worker, "own"]
        times = take_turns(commands, comparison.rounds, Path(folder, "log"))
        profiles = {mode: opprof.load(f"{folder}/{mode}") for mode in recorded}
    # Each turn has one step more than its block.
    blocks = (UNTIMED_ROUNDS + comparison.rounds) * (1 + 1 / comparison.steps)
    estimates = {}
    for mode, profile in profiles.items():
        _check_is_complete(profile, recorded[mode])
        estimates[mode] = estimated_ratio(profile, blocks, statistics.median(times[mode]))
    return _Set(times, estimates)


def _check_is_complete(profile: opprof.Profile, flags: tuple[str, ...]) -> None:
    """Raises unless opprof recorded the work. A profiler that saw nothing would look cheap."""
    if not any(op.compute_ns for op in profile.ops.values()):
        raise RuntimeError("opprof recorded no phases")
    for kind, option in OPTION_FOR.items():
        if f"--{option}" in flags and profile.rows(kind)[0].group is None:
            raise RuntimeError(f"opprof recorded no {kind} for the costliest op")
    if "--stacks" in flags and not any(
        each.stacks and each.stacks.times_ns for each in profile.processes
    ):
        raise RuntimeError("opprof recorded no stacks")


def take_turns(commands: dict[str, list[str]], rounds: int, log: Path) -> dict[str, list[int]]:
    times: dict[str, list[int]] = {mode: [] for mode in commands}
    with contextlib.ExitStack() as stack:
        errors, pipe = stack.enter_context(log.open("w")), subprocess.PIPE
        workers = {
            mode: stack.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, bufsize=0)
            )
            for mode, command in commands.items()
        }
        for _ in range(UNTIMED_ROUNDS + rounds):
            for mode, worker in random.sample(list(workers.items()), len(workers)):
                assert worker.stdin is not None and worker.stdout is not None
                worker.stdin.write(b"\n")
                if not (answer := worker.stdout.readline()):
                    raise RuntimeError(f"the worker for {mode} failed:\n{log.read_text()}")
                times[mode].append(int(answer))
    return {mode: blocks[UNTIMED_ROUNDS:] for mode, blocks in times.items()}

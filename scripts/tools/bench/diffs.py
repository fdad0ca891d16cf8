"""Whether the total of `opprof diff` agrees with a stopwatch, and passes identical runs.

If BENCH_SNAPSHOTS names a folder, the snapshots are kept there. Those that it has already are
analysed again, and not recorded anew.
"""

import contextlib
import itertools
import os
import statistics
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import opprof
from opprof.analysis.diff.gate import check_total
from opprof.session.trial import run_once
from tools.bench.figure import Figure

# Each variant is compared with one shared run of its program.
_VARIANTS = {
    "embedding": ("batched", "one_by_one", "wider", "autograd", "python"),
    "training": ("deeper", "frozen", "small_images", "accumulation"),
    "encoder": ("shallower", "longer", "float64", "more_work"),
    "sampling": ("topk", "logging"),
    "loading": ("slow_disk", "augmented", "small_batches"),
    "generation": ("int8", "no_cache"),
}
_NUMPY_PROGRAMS = ("perceptron", "neighbours")
_NUMPY_PAIRS = 50  # of each program
# Importing torch is too slow for 200 runs. Five runs of a program give 20 ordered pairs.
_TORCH_PROGRAMS = ("embedding", "training", "encoder", "sampling", "loading")
_TORCH_RUNS = 5
_TOLERANCE = 0.05
_THRESHOLD = 0.1


class _Run(NamedTuple):
    profile: opprof.Profile
    stopwatch_ns: int


def measure_totals() -> Iterator[Figure]:
    wrong_signs, wrong_sizes, errors, passed, large = 0, 0, [], 0, 0
    with _folder() as folder:
        for program, variants in _VARIANTS.items():
            before = _run(folder, program, "plain")
            for variant in variants:
                after = _run(folder, program, variant)
                diff = opprof.diff(before.profile, after.profile)
                total = diff.total
                assert total is not None
                real = after.stopwatch_ns / before.stopwatch_ns - 1
                errors.append(abs(total.change - real))
                wrong_signs += total.change * real <= 0
                wrong_sizes += errors[-1] > max(_TOLERANCE, total.noise)
                large += real >= 2 * _THRESHOLD
                passed += real >= 2 * _THRESHOLD and not _fails(diff)
                remark = f"stopwatch {real:+.1%}, noise {total.noise:.0%}, by {total.basis}"
                yield Figure(f"{program}, {variant}", 100 * total.change, "%", remark)
    of_pairs = f"of {len(errors)} pairs"
    yield Figure("wrong sign", wrong_signs, "", of_pairs, at_most=0, decimals=0)
    yield Figure("off by over 5 points and the noise", wrong_sizes, "", of_pairs, 0, decimals=0)
    yield Figure("largest error", 100 * max(errors), "", "points")
    yield Figure("20% slower, and passed", passed, "", f"of {large} pairs", 0, decimals=0)


def measure_identical_numpy() -> Iterator[Figure]:
    """Compares 100 independent pairs, from 200 runs."""
    with _folder() as folder:
        yield from _of_identical(
            [_run(folder, program, "plain", 2 * pair + side) for side in (0, 1)]
            for program in _NUMPY_PROGRAMS
            for pair in range(_NUMPY_PAIRS)
        )


def measure_identical_torch() -> Iterator[Figure]:
    """Compares 100 pairs that are not independent, as they are drawn from 25 runs."""
    with _folder() as folder:
        yield from _of_identical(
            pair
            for program in _TORCH_PROGRAMS
            for pair in itertools.permutations(
                [_run(folder, program, "plain", repeat) for repeat in range(_TORCH_RUNS)], 2
            )
        )


def _of_identical(pairs: Iterable[Sequence[_Run]]) -> Iterator[Figure]:
    diffs, changes = [], []
    for before, after in pairs:
        diffs.append(opprof.diff(before.profile, after.profile))
        changes.append(after.stopwatch_ns / before.stopwatch_ns - 1)
    of_pairs = f"of {len(diffs)} pairs"
    yield Figure("fail --fail-above 10", sum(map(_fails, diffs)), "", of_pairs, 2, decimals=0)
    slower = sum(change > _THRESHOLD for change in changes)
    yield Figure("10% slower by the stopwatch", slower, "", of_pairs, decimals=0)
    yield Figure("largest change by the stopwatch", 100 * max(changes), "%")
    noise = statistics.median(diff.total.noise for diff in diffs if diff.total)
    yield Figure("median noise", 100 * noise, "%")
    verdicts = [op.verdict for diff in diffs for op in diff.ops]
    wrong = verdicts.count("faster") + verdicts.count("slower")
    yield Figure("ops called faster or slower", wrong, "", f"of {len(verdicts)}", decimals=0)


def _fails(diff: opprof.Diff) -> bool:
    return check_total(diff, _THRESHOLD, ignore_drift=False).fails(_THRESHOLD)


@contextlib.contextmanager
def _folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(os.environ.get("BENCH_SNAPSHOTS") or temporary)
        folder.mkdir(parents=True, exist_ok=True)
        yield folder


def _run(folder: Path, program: str, variant: str, repeat: int | None = None) -> _Run:
    name = f"{program}-{variant if repeat is None else repeat}"
    snapshot, stopwatch = folder / f"{name}.opprof", folder / f"{name}.txt"
    if not stopwatch.exists():
        script = "timed_numpy.py" if program in _NUMPY_PROGRAMS else "timed_programs.py"
        command = [sys.executable, str(Path(__file__).with_name(script)), program, variant]
        result = run_once(command, {"OMP_NUM_THREADS": "1"}, None, lambda: None)
        assert result.exit_code == 0, result.last_output
        result.profile.save(snapshot)
        stopwatch.write_text(result.last_output.split()[-1])
    return _Run(opprof.load(snapshot), int(stopwatch.read_text()))

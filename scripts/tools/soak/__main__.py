"""Attaches to each program and detaches in every way. Exits with 1 if a program is harmed."""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from tools.soak.attaches import ENDINGS, Attach, Ending
from tools.soak.programs import PROGRAMS
from tools.soak.target import HarmError, Target


class ProgramRun(NamedTuple):
    """One run of a program, and the attaches to it."""

    name: str
    endings: list[Ending]
    seed: float


def plan(names: list[str], attaches: int, generator: random.Random) -> Iterator[ProgramRun]:
    """Shares out the attaches: one for each program, and the rest at random by weight."""
    weights = [PROGRAMS[name].share for name in names]
    counts = Counter(names[:attaches] + generator.choices(names, weights, k=attaches - len(names)))
    for name, count in counts.items():
        program = PROGRAMS[name]
        # A helper that is killed during the pause cannot have a transfer finished.
        possible = [
            ending
            for ending in ENDINGS
            if not (name == "writers" and ending is Attach.is_killed_with_its_helper)
        ]
        endings = itertools.islice(itertools.cycle(possible), count)
        while some := list(itertools.islice(endings, program.attaches_per_run)):
            yield ProgramRun(name, some, generator.random())


def execute(run: ProgramRun) -> ProgramRun:
    generator = random.Random(run.seed)
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Target(run.name)) as target:
        for number, ending in enumerate(run.endings):
            if run.name == "importing":
                time.sleep(generator.uniform(0, 1))
            attach = Attach(target, Path(folder, f"{number}.opprof"), generator)
            try:
                ending(attach)
                attach.viewer.wait()
            finally:
                attach.viewer.close()
                target.check()  # if it has died, that is why the viewer failed
        target.end()
    return run


def soak(runs: list[ProgramRun], jobs: int) -> None:
    left = Counter(run.name for run in runs)
    attaches: Counter[str] = Counter()
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as workers:
        try:
            for finished in as_completed([workers.submit(execute, run) for run in runs]):
                name, endings, _ = finished.result()
                attaches[name] += len(endings)
                left[name] -= 1
                if not left[name]:
                    print(f"{name}: unharmed by {attaches[name]} attaches", flush=True)
        finally:
            workers.shutdown(cancel_futures=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--attaches", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    # A shell's background job ignores SIGINT, and the viewers would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print(f"seed {arguments.seed}", flush=True)
    runs = list(plan(arguments.programs, arguments.attaches, random.Random(arguments.seed)))
    try:
        soak(runs, arguments.jobs)
    except HarmError as error:
        print(f"FAILED: {error}")
        return 1
    done = Counter(ending.__name__.replace("_", " ") for run in runs for ending in run.endings)
    print(", ".join(f"the viewer {ending}: {count}" for ending, count in done.items()))
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""Goes round the programs and the ways of leaving, and exits with 1 at the first harm."""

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

from tools.soak.programs import PROGRAMS
from tools.soak.subject import HarmError, Subject
from tools.soak.visits import WAYS, Visit, Way


class Life(NamedTuple):
    """One run of a program, and the attaches to it."""

    name: str
    ways: list[Way]
    seed: float


def plan(names: list[str], attaches: int, chance: random.Random) -> Iterator[Life]:
    """Each program gets one attach, and the rest are drawn by their shares."""
    weights = [PROGRAMS[name].share for name in names]
    counts = Counter(names[:attaches] + chance.choices(names, weights, k=attaches - len(names)))
    for name, count in counts.items():
        program = PROGRAMS[name]
        # A helper that is killed during the pause cannot have a transfer finished.
        possible = [
            way
            for way in WAYS
            if not (name == "writers" and way is Visit.is_killed_with_its_helper)
        ]
        ways = itertools.islice(itertools.cycle(possible), count)
        while some := list(itertools.islice(ways, program.attaches_per_life)):
            yield Life(name, some, chance.random())


def live(life: Life) -> Life:
    chance = random.Random(life.seed)
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Subject(life.name)) as subject:
        for number, way in enumerate(life.ways):
            if life.name == "importing":
                time.sleep(chance.uniform(0, 1))
            visit = Visit(subject, Path(folder, f"{number}.opprof"), chance)
            try:
                way(visit)
                visit.viewer.wait()
            finally:
                visit.viewer.close()
                subject.check()  # if it has died, that is why the viewer failed
        subject.end()
    return life


def soak(lives: list[Life], jobs: int) -> None:
    left = Counter(life.name for life in lives)
    attaches: Counter[str] = Counter()
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as workers:
        try:
            for finished in as_completed([workers.submit(live, life) for life in lives]):
                name, ways, _ = finished.result()
                attaches[name] += len(ways)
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
    lives = list(plan(arguments.programs, arguments.attaches, random.Random(arguments.seed)))
    try:
        soak(lives, arguments.jobs)
    except HarmError as error:
        print(f"FAILED: {error}")
        return 1
    done = Counter(way.__name__.replace("_", " ") for life in lives for way in life.ways)
    print(", ".join(f"the viewer {way}: {count}" for way, count in done.items()))
    return 0


if __name__ == "__main__":
    sys.exit(main())

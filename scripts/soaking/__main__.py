"""Goes round the programs and the ways of leaving, and exits with 1 at the first harm."""

import argparse
import contextlib
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from soaking.programs import PROGRAMS
from soaking.subject import HarmError, Subject
from soaking.visits import WAYS, Visit


def soak(attaches: int, chance: random.Random) -> Counter[str]:
    """Each program but the importing one takes its whole share of the attaches in one life."""
    done: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for place, name in enumerate(PROGRAMS):
            ways = [WAYS[number % len(WAYS)] for number in range(place, attaches, len(PROGRAMS))]
            for life in [[way] for way in ways] if name == "importing" else [ways]:
                with contextlib.closing(Subject(name)) as subject:
                    for way in life:
                        _visit(subject, way, Path(folder, "run.opprof"), chance)
                        done[way.__name__.replace("_", " ")] += 1
                    subject.end()
            print(f"{name}: unharmed by {len(ways)} attaches", flush=True)
    return done


def _visit(
    subject: Subject, way: Callable[[Visit], None], snapshot: Path, chance: random.Random
) -> None:
    if subject.name == "importing":
        time.sleep(chance.uniform(0, 0.5))
    visit = Visit(subject, snapshot, chance)
    with visit.viewer:
        try:
            way(visit)
            visit.viewer.wait(60)
        finally:
            visit.viewer.kill()
    subject.check()


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--attaches", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    arguments = parser.parse_args()
    # A shell's background job ignores SIGINT, and the viewers would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print(f"seed {arguments.seed}", flush=True)
    try:
        done = soak(arguments.attaches, random.Random(arguments.seed))
    except HarmError as error:
        print(f"FAILED: {error}")
        return 1
    print(", ".join(f"the viewer {way}: {count}" for way, count in done.items()))
    return 0


if __name__ == "__main__":
    sys.exit(main())

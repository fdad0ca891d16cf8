"""Damages input by seed. A reader must refuse it, or give a profile that every output takes."""

import argparse
import faulthandler
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests.support.fuzz.targets import TARGETS, try_seed

_HANG_S = 30


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="READER", help=f"of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, default=60, help="for each reader (default: 60)")
    parser.add_argument("--seed", type=int, default=0, help="the first one")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(TARGETS):
        parser.error(f"no reader is called {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder:
        faults = [
            _fuzz(name, Path(folder), arguments.seed, arguments.seconds)
            for name in arguments.names or TARGETS
        ]
    return int(any(faults))


def _fuzz(name: str, folder: Path, first_seed: int, seconds: float) -> int:
    target, seed, opened = TARGETS[name](folder), first_seed, 0
    places: set[object] = set()
    deadline = time.monotonic() + seconds
    while seed == first_seed or time.monotonic() < deadline:
        faulthandler.dump_traceback_later(_HANG_S, exit=True)
        try:
            opened += try_seed(target, seed)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = next(each for each in reversed(frames) if "site-packages" not in each.filename)
            if (place.filename, place.lineno) not in places:
                places.add((place.filename, place.lineno))
                print(f"{name} --seed {seed}: {place.filename}:{place.lineno}: {error!r:.200}")
        seed += 1
    faulthandler.cancel_dump_traceback_later()
    print(f"{name}: {seed - first_seed:,} inputs, {opened:,} opened, {len(places)} faults")
    return len(places)


if __name__ == "__main__":
    sys.exit(main())

"""Runs one case of a rule's programs: `python RULE.py slow_1`.

A rule's file has the functions slow_1, cure_1, slow_2 and cure_2, and ends with `main(globals())`.
Each function imports what it needs, and repeats its work in `for _ in laps():`. The line that the
advice must name ends in `# blamed`, followed by the case's name.

The file may also have `ENVIRONMENTS`, the variables for each case, and `why_not_here(is_quiet)`,
which returns a reason to skip the rule on this machine, or None.
"""

import sys
import time

_MIN_LAPS = 5


def laps(seconds=0.8, at_least=_MIN_LAPS):
    """Yields until the time is up, and prints the mean time of a lap. The first is not timed."""
    yield 0
    start, count = time.perf_counter(), 0
    while count < at_least or time.perf_counter() - start < seconds:
        count += 1
        yield count
    print("seconds per lap:", (time.perf_counter() - start) / count)


def main(cases):
    if cases["__name__"] == "__main__":
        cases[sys.argv[1]]()

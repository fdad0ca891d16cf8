"""The gain that each rule promises, beside the gain by the program's own stopwatch."""

import os
import tempfile
from collections.abc import Iterator

from tests.support.advice import PAIRS, RULES, Programs, Run
from tools.bench.figure import Figure

_ROUNDS = 3


def measure() -> Iterator[Figure]:
    """Measures all rules, or those in the variable RULES, with commas between them."""
    chosen = os.environ["RULES"].split(",") if "RULES" in os.environ else RULES
    parts, missed = [], 0
    for rule in chosen:
        programs = Programs(rule)
        if reason := programs.why_not_here(is_quiet=True):
            print(f"  {rule} is left out: {reason}")
            continue
        for slow_case, cure_case in PAIRS:
            slow_runs, cure_runs = _take_turns(programs, slow_case, cure_case)
            slow, cure = _fastest(slow_runs), _fastest(cure_runs)
            advice, gain = slow.advice_of(rule), slow.seconds_per_lap / cure.seconds_per_lap
            name = f"{rule}, {slow_case}"
            site = programs.blamed_site(slow_case)
            blames_slow = all(_blames(run, rule, site) for run in slow_runs)
            blames_cure = any(run.advice_of(rule) for run in cure_runs)
            if blames_cure or not blames_slow:
                missed += 1
                yield Figure(name, gain, "×", "WRONG ADVICE", decimals=2)
            elif advice.most_gain is None:
                yield Figure(name, gain, "×", "no gain promised", decimals=2)
            else:
                parts.append(gain / advice.most_gain)
                yield Figure(name, gain, "×", at_most=round(advice.most_gain, 2), decimals=2)
    yield Figure("pairs with wrong advice", missed, "", at_most=0, decimals=0)
    if parts:
        over_half = 100 * sum(part > 0.5 for part in parts) / len(parts)
        yield Figure("gains over half of the most", over_half, "%", at_least=75, decimals=0)


def _take_turns(programs: Programs, slow_case: str, cure_case: str) -> tuple[list[Run], list[Run]]:
    slow_runs, cure_runs = [], []
    for _ in range(_ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            slow_runs.append(programs.record(slow_case, folder))
            cure_runs.append(programs.record(cure_case, folder))
    return slow_runs, cure_runs


def _fastest(runs: list[Run]) -> Run:
    """A busy neighbour can halve the pace of a whole run, and never raises it."""
    return min(runs, key=lambda run: run.seconds_per_lap)


def _blames(run: Run, rule: str, site: str | None) -> bool:
    advice = run.advice_of(rule)
    return advice is not None and site in (None, advice.site)

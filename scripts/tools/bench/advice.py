"""The gain that each rule promises, beside the gain by the program's own stopwatch."""

import os
import tempfile
from collections.abc import Iterator

from tests.support.advice import PAIRS, RULES, Programs
from tools.bench.figure import Figure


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
            with tempfile.TemporaryDirectory() as folder:
                slow, cure = (programs.record(case, folder) for case in (slow_case, cure_case))
            advice, gain = slow.advice_of(rule), slow.seconds_per_lap / cure.seconds_per_lap
            name = f"{rule}, {slow_case}"
            site = programs.blamed_site(slow_case)
            if advice is None or cure.advice_of(rule) or site not in (None, advice.site):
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

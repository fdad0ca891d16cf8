"""How often `opprof diff` is right, on real pairs of demo runs of the default length."""

import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tools.bench.figure import Figure
from tools.bench.heavier_demo import OPERATORS

_PAIRS = 20
_OPPROF = (sys.executable, "-m", "opprof")
_HEAVIER = ("record", "-o", "{}", "--", sys.executable, "-m", "tools.bench.heavier_demo")
_DEMO = ("demo", "-o", "{}")


class Outcome(NamedTuple):
    wrong: bool  # some op is called faster or slower, and is not
    found: bool
    inconclusive: int  # ops
    drift: float


def measure() -> Iterator[Figure]:
    unchanged = (*_HEAVIER, "none")
    identical, heavier, cached = [], [], []
    for op in itertools.islice(itertools.cycle(OPERATORS), _PAIRS):
        identical.append(_compare(unchanged, unchanged))
        heavier.append(_compare(unchanged, (*_HEAVIER, op), op, "slower"))
        cached.append(
            _compare(_DEMO, (*_DEMO, "--cache-shapes"), "cos_sim", "faster", "infershape")
        )

    for title, outcomes in (("identical", identical), ("40% more", heavier), ("cached", cached)):
        wrong, found, inconclusive, drifts = zip(*outcomes, strict=True)
        of_pairs, of_ops = f"of {_PAIRS} pairs", f"of {_PAIRS * len(OPERATORS)} ops"
        yield Figure(f"{title}: wrong", sum(wrong), "", of_pairs, at_most=1, decimals=0)
        if outcomes is not identical:
            yield Figure(f"{title}: found", sum(found), "", of_pairs, at_least=18, decimals=0)
        yield Figure(f"{title}: inconclusive", sum(inconclusive), "", of_ops, decimals=0)
        yield Figure(f"{title}: largest drift", 100 * max(drifts, key=abs), "%")


def _compare(
    before: Sequence[str],
    after: Sequence[str],
    changed: str | None = None,
    verdict: str | None = None,
    cause: str | None = None,
) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        files = (f"{folder}/before", f"{folder}/after")
        for arguments, file in zip((before, after), files, strict=True):
            _opprof(*(file if each == "{}" else each for each in arguments))
        diff = json.loads(_opprof("diff", *files, "--format", "json"))
    calls = [op for op in diff["ops"] if op["verdict"] in ("faster", "slower")]
    right = [op for op in calls if (op["name"], op["verdict"]) == (changed, verdict)]
    return Outcome(
        wrong=len(calls) > len(right),
        found=any(cause in (None, op["cause"]) for op in right),
        inconclusive=sum(op["verdict"] == "inconclusive" for op in diff["ops"]),
        drift=diff["drift"],
    )


def _opprof(*arguments: str) -> bytes:
    return subprocess.run((*_OPPROF, *arguments), capture_output=True, check=True).stdout

"""The names of the causes among which the verdict divides a thread's time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from opprof.analysis.verdict.causes import FRAMEWORK_CAUSES, Cause
from opprof.formats import text

MIN_STATED_SHARE = 0.005


class CauseName(NamedTuple):
    label: str  # in the line of shares
    phrase: str  # completes "25% of the time goes on …"


# "framework" is the sum of FRAMEWORK_CAUSES.
CAUSE_NAMES: Mapping[str, CauseName] = {
    "compute": CauseName("compute", "kernels"),
    "framework": CauseName("framework", "framework overhead"),
    "infershape": CauseName("infershape", "inferring shapes"),
    "alloc": CauseName("alloc", "allocation"),
    "dispatch": CauseName("dispatch", "dispatch"),
    "launches": CauseName("launches", "launching GPU work"),
    "tiny_ops": CauseName("tiny ops", "tiny ops"),
    "executor": CauseName("executor", "the executor"),
    "python": CauseName("between ops", "Python between ops"),
    "gc": CauseName("garbage collection", "garbage collection"),
    "gil": CauseName("GIL wait", "waiting for the GIL"),
    "import": CauseName("imports", "imports"),
    "compile": CauseName("compiling", "compiling"),
    "input": CauseName("input", "waiting for data"),
    "requests": CauseName("idle", "waiting for requests or services"),
    "ranks": CauseName("collectives", "waiting in collectives"),
    "device": CauseName("device wait", "waiting for a device"),
    "asleep": CauseName("blocked", "sleep or blocking calls"),
    "unclassified": CauseName("unclassified", "ops whose kernels are not seen"),
}


def share(value: float) -> str:
    """Formats a share alike in every sentence and under it. It never rounds up to 100%."""
    return ">99%" if 0.995 <= value < 0.99999 else text.percent(value, 0)


def main_shares(causes: Mapping[Cause, float]) -> dict[str, float]:
    """Sums the framework's causes, and returns the shares that are worth stating, largest first."""
    sums: dict[str, float] = {}
    for cause, value in causes.items():
        name = "framework" if cause in FRAMEWORK_CAUSES else cause
        sums[name] = sums.get(name, 0) + value
    stated = (item for item in sums.items() if item[1] >= MIN_STATED_SHARE)
    return dict(sorted(stated, key=lambda item: -item[1]))


def describe_shares(causes: Mapping[Cause, float], *, with_details: bool) -> list[str]:
    """Words each main share, the largest first. The details are the parts of "framework"."""
    details = _framework_details(causes) if with_details else ""
    return [
        _describe_share(name, value) + (details if name == "framework" else "")
        for name, value in main_shares(causes).items()
    ]


def _describe_share(name: str, value: float) -> str:
    return f"{CAUSE_NAMES[name].label} {share(value)}"


def _framework_details(causes: Mapping[Cause, float]) -> str:
    """Returns the parts of the framework's overhead in brackets, or "" if all are too small."""
    parts = [
        _describe_share(cause, causes[cause])
        for cause in FRAMEWORK_CAUSES
        if causes.get(cause, 0) >= MIN_STATED_SHARE
    ]
    return f" ({', '.join(parts)})" if parts else ""

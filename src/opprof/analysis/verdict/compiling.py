"""The verdict during a long compile, which is in no figure until it has ended."""

from __future__ import annotations

from collections.abc import Sequence

from opprof.analysis.verdict.rules import Verdict
from opprof.model.process import Process

_MIN_AGE_NS = 1_000_000_000


def while_compiling(verdict: Verdict, processes: Sequence[Process]) -> Verdict:
    """Replaces a verdict that is about less time than an unfinished compile has taken."""
    ages_ns = {
        call: process.end_ns - call.start_ns
        for process in processes
        for call in process.open_calls
        if call.kind == "compile"
    }
    judged_ns = verdict.wall_time.wall_ns if verdict.wall_time else 0
    oldest = max(ages_ns, key=ages_ns.__getitem__, default=None)
    if oldest is None or ages_ns[oldest] < max(judged_ns, _MIN_AGE_NS):
        return verdict
    evidence = {"name": oldest.name, "age_ns": ages_ns[oldest], "site": oldest.site}
    return Verdict("still-compiling", evidence, "compiling")

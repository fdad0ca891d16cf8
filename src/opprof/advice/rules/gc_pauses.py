"""The garbage collector scans a large heap again and again."""

from __future__ import annotations

import numpy as np

from opprof.advice.measures import judged, share_of_time, with_cold_caches
from opprof.advice.proposal import Place, Proposal
from opprof.analysis.gpu.attribution import Spans
from opprof.analysis.profile import Profile
from opprof.analysis.verdict.between_ops import main_cause, time_of
from opprof.analysis.verdict.wall_time import WallTime
from opprof.formats import text
from opprof.model.thread_time import REQUESTED_COLLECTION

# One collection may be a late effect of start-up, which a longer run would not repeat.
_MAX_SHARE_OF_ONE = 0.8
_FREEZE = (
    "gc.freeze()  # once, after loading: collections skip all that exists\n"
    "gc.set_threshold(200_000, 20, 100)  # cycles then stay in memory longer"
)
_REMOVE = (
    "# Remove gc.collect(): a tensor is freed once nothing refers to it.\n"
    "gc.freeze()  # if it has to stay: once, after loading, so it scans less"
)


def find(profile: Profile) -> Proposal | None:
    wall = judged(profile)
    if not (cost_ns := time_of(wall).paused_ns("gc")):
        return None
    if (longest_ns := _longest_ns(wall)) > cost_ns * _MAX_SHARE_OF_ONE:
        return None
    cause = main_cause(wall, "gc")
    is_requested = cause.name == REQUESTED_COLLECTION
    share = share_of_time(profile, cost_ns)
    evidence = f"Garbage collection takes {share} of the time"
    if is_requested:
        requested = share_of_time(profile, time_of(wall).pauses_ns[cause])
        evidence += f" ({'all' if requested == share else requested} in gc.collect())"
    if longest_ns:
        evidence += f", in pauses of up to {text.duration(longest_ns)}"
    if cause.other_thread:
        evidence += f". Thread {cause.other_thread} runs it, and holds the GIL meanwhile"
    return Proposal(
        evidence=f"{evidence}.",
        action=(
            "Do not call gc.collect() in the loop."
            if is_requested
            else "Collect garbage more rarely."
        ),
        fix=_REMOVE if is_requested else _FREEZE,
        line=cause.site or None,
        costs_ns=with_cold_caches(profile, {Place("gc"): cost_ns}),
    )


def _longest_ns(wall: WallTime) -> int:
    """Returns the longest of the collections that are still in the timeline, or 0."""
    timeline, time = wall.process.timeline, time_of(wall)
    pauses = Spans(timeline, wall.thread, "pause")
    of_gc = [at for at, label in enumerate(timeline.labels) if label.framework == "gc"]
    is_counted = np.isin(pauses.labels, of_gc)
    is_counted &= (pauses.starts_ns >= time.start_ns) & (pauses.ends_ns <= time.end_ns)
    return int((pauses.ends_ns - pauses.starts_ns)[is_counted].max(initial=0))

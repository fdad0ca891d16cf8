"""Another thread runs Python, so the loop waits for the GIL each time that an op gives it up."""

from __future__ import annotations

from collections import Counter

from opprof.advice.measures import judged, share_of_time, with_cold_caches
from opprof.advice.proposal import Place, Proposal
from opprof.analysis.profile import Profile
from opprof.analysis.verdict.between_ops import holder_of, time_of
from opprof.formats import text

_MOST_OF_THE_REST = 0.6  # the thread sleeps in each wait, and wakes on a cold core
_FIX = (
    "multiprocessing.Process(target=work).start()  # in place of threading.Thread\n"
    "# If the thread only polls, let it block: event.wait() or queue.get().\n"
    "# If it has to stay, this shortens each wait: sys.setswitchinterval(1e-4)"
)
_POOL_FIX = "ProcessPoolExecutor()  # in place of threads; or let one thread run larger batches"


def find(profile: Profile) -> Proposal | None:
    wall = judged(profile)
    time = time_of(wall)
    # A short wait has no holder. It is the price of handing work to a thread, and not contention.
    waits_ns = {
        cause: ns
        for cause, ns in time.pauses_ns.items()
        if cause.kind == "gil" and cause.other_thread
    }
    cost_ns = time.paused_ns("gil") or 0
    if 2 * sum(waits_ns.values()) <= cost_ns:
        return None
    by_holder_ns: Counter[int | None] = Counter()
    for cause, ns in waits_ns.items():
        by_holder_ns[cause.other_thread] += ns
    [(holder, held_ns)] = by_holder_ns.most_common(1)
    cause = max(
        (each for each in waits_ns if each.other_thread == holder), key=waits_ns.__getitem__
    )
    name = holder_of(wall, cause)
    in_pool = holder in wall.process.threads and 2 * held_ns < cost_ns
    return Proposal(
        evidence=(
            f"The thread that calls the ops waits for the GIL {share_of_time(profile, cost_ns)} of "
            f"the time. For {text.percent(held_ns / cost_ns, 0)} of that, {name} holds it."
        ),
        action=(
            "Use processes, as these threads take turns with the GIL."
            if in_pool
            else f"Move the work of {name}, which holds the GIL, to another process."
        ),
        fix=_POOL_FIX if in_pool else _FIX,
        line=cause.site or None,
        costs_ns=with_cold_caches(profile, {Place("gil"): cost_ns}, _MOST_OF_THE_REST),
    )

"""Made-up ranks that are stalled."""

from opprof.model.stacks import Frame
from opprof.model.stalls import BegunCall, Stall, StalledThread
from tests.support import builders

S = 10**9
NOW = 1000 * S


def rank(number, seconds, call=None, *, wait="event", made=7, function="train", **stall):
    """A rank in which no op has ended for so many seconds."""
    pid, start_ns = 100 + number, NOW - seconds * S
    thread = StalledThread(pid, wait, start_ns, True, frames=(Frame(function, "/job/a.py", 8),))
    calls = (BegunCall(f"gloo:{call}", "collective", pid, start_ns, None, made),) if call else ()
    return builders.process(
        {"step": builders.totals([1000])},
        id=str(number),
        pid=pid,
        rank=number,
        end_ns=NOW,
        collectives_made=made,
        open_calls=calls,
        stall=Stall(start_ns, NOW, (thread,), calls, **stall),
    )

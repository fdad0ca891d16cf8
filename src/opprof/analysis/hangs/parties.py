"""Describes those who take part in a hang: who waits, and who is waited for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from opprof.analysis.compiles import JAX_WAIT
from opprof.analysis.stacks.files import calling_frame, is_own
from opprof.model.lines import line_label
from opprof.model.process import Process
from opprof.model.stalls import UNTIMED, BegunCall, Stall, StalledThread, Wait

_S = 10**9
# How long a wait must last: where nothing that was seen can end it, where only something that is
# asleep or out of sight can, and where what can end it is at work.
CERTAIN_NS, ASLEEP_NS, BUSY_NS = 3 * _S, 5 * _S, 30 * _S
_TIMES_THE_USUAL, _LONGEST_PATIENCE_NS = 2, 600 * _S

HangCode = Literal["stuck-in-collective", "stuck-in-op", "deadlock", "gil-held", "loader-stuck"]


class Party(NamedTuple):
    """A thread and what it does. A figure that is not known is None."""

    pid: int
    host: str = ""
    rank: int | None = None
    thread: int | None = None
    thread_name: str | None = None  # None for the main thread
    wait: Wait | Literal["ended"] = "unknown"
    waited_ns: int | None = None
    is_lower_bound: bool = False  # whether the wait began before opprof could see it
    call: str | None = None
    number: int | None = None  # of that call, if it is a collective
    collectives_made: int | None = None
    function: str | None = None
    site: str | None = None  # such as "train.py:88"
    exit_code: int | None = None


class Hang(NamedTuple):
    code: HangCode
    processes: Sequence[Process]  # all that it rests on; the first is that of the first waiter
    waiters: Sequence[Party]
    awaited: Sequence[Party] = ()
    is_certain: bool = False  # whether the wait cannot end by itself
    may_end: bool = False  # whether what it waits for may be at work, so that it is only held up


class Stalled(NamedTuple):
    process: Process
    stall: Stall

    @property
    def until_ns(self) -> int:
        """The last moment at which the stall is known to have lasted."""
        stall = self.stall
        return (
            stall.seen_ns if stall.outcome == "moved" else max(stall.seen_ns, self.process.end_ns)
        )

    def patience_ns(self, least_ns: int) -> int:
        """Allows more time to a process that has come out of long waits before."""
        return max(least_ns, min(_TIMES_THE_USUAL * self.stall.usual_ns, _LONGEST_PATIENCE_NS))

    def innermost_op(self, thread: StalledThread) -> BegunCall | None:
        # A mark hides the ops within it, but may also be round code that waits for requests.
        kinds = ("op", "mark") if thread.wait == "thread" and thread.frames else ("op",)
        calls = [each for each in reversed(self.stall.calls) if each.tid == thread.tid]
        # These wait for work that opprof cannot see: a compiler's processes, or a device.
        if any(each.kind == "compile" or each.name == JAX_WAIT.name for each in calls):
            return None
        return next((each for each in calls if each.kind in kinds), None)

    def party(self, thread: StalledThread | None, call: BegunCall | None = None) -> Party:
        process = self.process
        party = party_of(process)
        if thread is not None:
            frame = calling_frame(thread.frames)
            party = party._replace(
                thread=thread.tid,
                thread_name=None if thread.is_main else thread.name,
                wait=thread.wait,
                waited_ns=self.until_ns - thread.since_ns,
                is_lower_bound=self.stall.began_unseen,
                function=frame.function if frame else None,
                site=short_site(frame.site) if frame else None,
            )
        if call is None:
            return party
        return party._replace(
            waited_ns=self.until_ns - call.start_ns,
            call=call.name,
            number=call.number,
            site=party.site or short_site(call.site),
        )


def party_of(process: Process) -> Party:
    return Party(process.pid, process.host, process.rank, collectives_made=process.collectives_made)


def short_site(site: str | None) -> str | None:
    return line_label(site) if site else None


def runs_own_code(thread: StalledThread) -> bool:
    return any(map(is_own, thread.frames))


def can_wake_others(thread: StalledThread) -> bool:
    """Returns whether a Python thread can go on by itself, and so end another's wait."""
    if thread.wait in UNTIMED or not (thread.frames or thread.is_main):
        return False
    # Libraries keep threads that only wake now and then, as tqdm's monitor does.
    return thread.wait != "timed" or thread.is_main or runs_own_code(thread)

"""What a process is in the middle of: its open calls and, if no op ends, what its threads do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from opprof.model.stacks import Frame

# "launched" is a collective that was handed to a GPU, whose end the CPU does not see.
CallKind = Literal["op", "mark", "compile", "collective", "launched"]

# What a thread is blocked in:
#   lock     with no timeout, for a lock that its line of Python takes
#   event    with no timeout, for a queue, an event, a future or the end of a thread
#   thread   with no timeout, for another thread, in native code or where its stack is not known
#   timed    for another thread, with a timeout
#   sleep    for the time to pass
#   input    for a socket, a pipe, a terminal or a signal
#   io       for a write, a disk or a lock on a file
#   child    for the end of a child process
#   gpu      for the GPU, perhaps by spinning
#   stopped  by a signal or a debugger
Wait = Literal[
    "running", "lock", "event", "thread", "timed", "sleep", "input", "io", "child", "gpu",
    "stopped", "unknown",
]  # fmt: skip
UNTIMED: tuple[Wait, ...] = ("lock", "event", "thread")

# "died" and "moved" are for a process that has ended. With "moved", its threads went on for a
# moment first, as they do after Ctrl-C or a timeout.
Outcome = Literal["ongoing", "died", "moved"]

_RECEIVING_NS = 3 * 10**9  # the longest gap in a transfer


class BegunCall(NamedTuple):
    name: str
    kind: CallKind
    tid: int | None  # of the thread that made the call
    start_ns: int
    site: str | None = None  # "PATH:LINE"
    number: int | None = None  # of a collective, in the process's sequence


class StalledThread(NamedTuple):
    tid: int
    wait: Wait
    since_ns: int  # it has not run since
    is_main: bool = False
    lock: int = 0  # the address that it waits on, if any
    is_lock_shared: bool = False  # whether another process can release it
    name: str = ""
    holds_gil: bool = False
    frames: tuple[Frame, ...] = ()  # outermost first; empty for a native thread


class Child(NamedTuple):
    """A descendant of a stalled process."""

    pid: int
    name: str
    state: Literal["alive", "stopped", "dead"]
    exit_code: int | None = None  # 128 + N for signal N


@dataclass(frozen=True, slots=True)
class Stall:
    """A look from outside at a process in which no op has ended for a while."""

    start_ns: int
    seen_ns: int
    threads: tuple[StalledThread, ...] = ()
    calls: tuple[BegunCall, ...] = ()
    children: tuple[Child, ...] = ()
    is_busy: bool = False  # whether it uses a CPU
    are_children_busy: bool = False
    usual_ns: int = 0  # the longest that it was blocked in a call before, and then went on
    began_unseen: bool = False  # whether it was stalled when opprof attached
    why_no_stacks: str = ""
    outcome: Outcome = "ongoing"
    worked_ns: int = 0  # when it was last seen at work during this stall, or 0

    def blocked_ns(self, thread: StalledThread) -> int:
        return self.seen_ns - thread.since_ns

    def thread(self, tid: int | None) -> StalledThread | None:
        return next((each for each in self.threads if each.tid == tid), None)

    @property
    def main_thread(self) -> StalledThread | None:
        return next((each for each in self.threads if each.is_main), None)

    def is_receiving(self, thread: StalledThread) -> bool:
        return thread.wait == "input" and self.blocked_ns(thread) < _RECEIVING_NS

    @property
    def is_at_work(self) -> bool:
        """Whether the process computes, transfers data, or waits for a child process."""
        if any(each.wait == "gpu" for each in self.threads):
            return False  # it uses a CPU only to spin
        main = self.main_thread
        # Libraries keep threads that talk to servers, so those count only if they are waited for.
        threads = self.threads if main and main.wait == "event" else filter(None, [main])
        # On a crowded machine a thread that is mostly running gets too little CPU to seem busy.
        working = ("running", "child", "io")
        return (
            self.is_busy
            or self.are_children_busy
            or any(each.wait in working or self.is_receiving(each) for each in threads)
        )

    @property
    def is_all_blocked(self) -> bool:
        """Whether every thread waits, with no timeout, for another thread of the same process."""
        return bool(self.threads) and all(
            each.wait in UNTIMED and not each.is_lock_shared for each in self.threads
        )

    @property
    def length_ns(self) -> int:
        return self.seen_ns - self.start_ns

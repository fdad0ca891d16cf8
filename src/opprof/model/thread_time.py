"""How long a thread was running ops, what paused it, and how the kernel treated it meanwhile."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

# In the order of instrument/layout.py's Pause.
PauseKind = Literal["gc", "gil", "import", "compile"]
PAUSE_KINDS: tuple[PauseKind, ...] = get_args(PauseKind)

# The name of a full collection that the program asked for. See native/pauses/collections.cpp.
REQUESTED_COLLECTION = "gc.collect()"


class PauseCause(NamedTuple):
    """What pauses are summed under. Short ones have only their kind."""

    kind: PauseKind
    name: str = ""  # that of its events, such as "import scipy"
    site: str = ""  # the "PATH:LINE" of the thread that caused it
    other_thread: int | None = None  # that thread's OS id, unless it is the paused one


class ThreadTime(NamedTuple):
    """A thread's time. The kernel's figures cover `watched_ns`, which may be only a part.

    None means "not measured".
    """

    start_ns: int
    end_ns: int
    watched_ns: int = 0
    on_cpu_ns: int = 0
    runnable_ns: int | None = None  # ready, but without a CPU
    hook_ns: int | None = None  # an estimate of the time that opprof has taken
    minor_faults: int | None = None
    major_faults: int | None = None
    system_ns: int | None = None  # the part of `on_cpu_ns` that is in the kernel, in whole ticks
    # For how long the cgroup's quota held back all its threads together, summed over the CPUs.
    throttled_ns: int | None = None
    # They are no part of any op's Self. A kind that was measured has at least its plain cause.
    pauses_ns: Mapping[PauseCause, int] = {}

    def paused_ns(self, kind: PauseKind) -> int | None:
        times_ns = [ns for cause, ns in self.pauses_ns.items() if cause.kind == kind]
        return sum(times_ns) if times_ns else None

    def with_scheduling_of(self, other: ThreadTime) -> ThreadTime:
        return self._replace(
            watched_ns=other.watched_ns, on_cpu_ns=other.on_cpu_ns, runnable_ns=other.runnable_ns
        )

    def since(self, earlier: ThreadTime | None) -> ThreadTime:
        if earlier is None:
            return self
        return ThreadTime(
            start_ns=earlier.end_ns,
            end_ns=self.end_ns,
            watched_ns=self.watched_ns - earlier.watched_ns,
            on_cpu_ns=self.on_cpu_ns - earlier.on_cpu_ns,
            runnable_ns=growth(self.runnable_ns, earlier.runnable_ns),
            hook_ns=growth(self.hook_ns, earlier.hook_ns) or None,
            minor_faults=growth(self.minor_faults, earlier.minor_faults),
            major_faults=growth(self.major_faults, earlier.major_faults),
            system_ns=growth(self.system_ns, earlier.system_ns),
            throttled_ns=growth(self.throttled_ns, earlier.throttled_ns),
            pauses_ns=pauses_since(self.pauses_ns, earlier.pauses_ns),
        )


def growth(later: int | None, earlier: int | None) -> int | None:
    return None if later is None else max(later - (earlier or 0), 0)


def pauses_since(
    later_ns: Mapping[PauseCause, int], earlier_ns: Mapping[PauseCause, int]
) -> dict[PauseCause, int]:
    added_ns = {cause: max(ns - earlier_ns.get(cause, 0), 0) for cause, ns in later_ns.items()}
    return {cause: ns for cause, ns in added_ns.items() if ns or not cause.name}

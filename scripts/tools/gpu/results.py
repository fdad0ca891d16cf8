"""What a check finds, and the figures that several checks take from a recording."""

from collections.abc import Iterator
from typing import NamedTuple

import opprof
from opprof.model.gpu import UNKNOWN, Gpu, GpuKind
from opprof.model.totals import Timing

_CLOCK_TOLERANCE_NS = 100_000


class Result(NamedTuple):
    name: str
    passed: bool | None  # None if it was not run
    seen: str


def gpus(profile: opprof.Profile) -> Iterator[Gpu]:
    return (process.gpu for process in profile.processes if process.gpu)


def launched_in(
    profile: opprof.Profile, within: str, op: str | None = None, kind: GpuKind = "kernel"
) -> Timing:
    """The work from a range, which the program names after the request."""
    timings = [
        totals.whole
        for gpu in gpus(profile)
        for (work, origin, _), totals in gpu.totals.items()
        if (work.kind, origin.range) == (kind, within)
        and op in (None, origin.op_name and origin.op_name.name)
    ]
    return Timing.combined(timings) if timings else Timing(0, 0)


def on_our_clock(name: str, profile: opprof.Profile, ended_ns: int) -> Result:
    """Counts and durations come out right on any clock, so this looks at when the work began."""
    delays_ns, last_ns = [], 0
    for gpu in gpus(profile):
        events = gpu.events[gpu.events["launch_ns"] != UNKNOWN]
        delays_ns += (events["start_ns"] - events["launch_ns"]).tolist()
        last_ns = max(last_ns, int(gpu.ends_ns.max(initial=0)))
    if not delays_ns:
        return Result(name, False, "no work has a launch")
    is_right = min(delays_ns) > -_CLOCK_TOLERANCE_NS and last_ns < ended_ns + _CLOCK_TOLERANCE_NS
    delays = f"{min(delays_ns) / 1e3:,.0f} to {max(delays_ns) / 1e3:,.0f} µs"
    return Result(name, is_right, f"work begins {delays} after its launch")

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
    """Sums the work launched within a range. The program names a range after each request."""
    timings = [
        totals.whole
        for gpu in gpus(profile)
        for (work, origin, _), totals in gpu.totals.items()
        if (work.kind, origin.range) == (kind, within)
        and (op is None or (origin.op_name is not None and origin.op_name.name == op))
    ]
    return Timing.combined(timings) if timings else Timing(0, 0)


def on_our_clock(name: str, profile: opprof.Profile, ended_ns: int) -> Result:
    """Checks that work starts after its launch, which fails if the two clocks are not aligned."""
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

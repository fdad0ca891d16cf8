"""The figures that the verdict's rules weigh. All are shares of the thread's wall time."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from opprof.analysis.spans.index import Track
from opprof.analysis.verdict.causes import FRAMEWORK_CAUSES, Cause, Split, split_of
from opprof.analysis.verdict.op_time import op_time, rows_of
from opprof.analysis.verdict.wall_time import WallTime
from opprof.model.gpu import UNKNOWN_STREAM, Gpu, Stream
from opprof.model.process import Process
from opprof.model.warnings import Warn

# These causes are weighed together. Every other cause is a limit by itself.
_LIMIT_OF: dict[Cause, str] = {
    **dict.fromkeys((*FRAMEWORK_CAUSES, "python"), "overhead"),
    **dict.fromkeys(("ranks", "device", "asleep"), "waiting"),
}


class GpuBusy(NamedTuple):
    """Streams overlap, so totals give only bounds on the time for which the GPU worked."""

    at_least: float
    at_most: float
    stream_mean: float


class Figures(NamedTuple):
    wall: WallTime
    split: Split
    # What can limit the thread, the largest first: "overhead", "waiting" and the other causes.
    limits: dict[str, float]
    waiting_for_cpu: float  # it lies within the causes, and slows them all
    is_python_doubtful: bool
    gpu: GpuBusy | None
    gpu_unobserved: float  # the GPU may have worked all through this time

    @property
    def largest(self) -> str:
        return next(iter(self.limits))

    @property
    def framework(self) -> float:
        return self.split.of(*FRAMEWORK_CAUSES)

    @property
    def python(self) -> float:
        return self.split.of("python")

    @property
    def unclassified(self) -> float:
        return self.split.of("unclassified")


def limit_of(cause: Cause) -> str:
    return _LIMIT_OF.get(cause, cause)


def unseen_in(process: Process) -> tuple[str, ...]:
    """Returns the frameworks that it imported and whose ops are not recorded."""
    failed = (each.framework for each in process.warnings if each.code == Warn.NOT_HOOKED.code)
    # Nearly every program imports NumPy.
    return (*process.unseen_frameworks, *(name for name in failed if name not in ("", "numpy")))


def figures_of(wall: WallTime) -> Figures:
    split = split_of(wall)
    limits = dict.fromkeys(("compute", "waiting", "overhead"), 0.0)
    for cause, share in split.as_mapping().items():
        if cause != "unclassified":
            limits[limit_of(cause)] = limits.get(limit_of(cause), 0) + share
    own = op_time(wall.process, rows_of(wall.process, wall.thread).items())
    is_mostly_coarse = own.coarse.total() * 2 > own.parts.total()
    unobserved = _gpu_unobserved(wall)
    return Figures(
        wall=wall,
        split=split,
        limits=dict(sorted(limits.items(), key=lambda item: -item[1])),
        waiting_for_cpu=split.waiting_for_cpu,
        is_python_doubtful=is_mostly_coarse and not split.of("executor"),
        gpu=_gpu_busy(wall, wall.process.gpu, unobserved) if wall.process.gpu else None,
        gpu_unobserved=unobserved,
    )


def _gpu_busy(wall: WallTime, gpu: Gpu, unobserved: float) -> GpuBusy:
    by_stream: Counter[Stream] = Counter()
    for key, totals in gpu.totals.items():
        by_stream[key.stream] += totals.whole.total_ns
    total = by_stream.total() / wall.wall_ns
    del by_stream[UNKNOWN_STREAM]
    busiest_ns = max(by_stream.values(), default=0)
    # GPU work can go on after the thread's last op.
    process_ns = max(wall.process.end_ns - wall.process.start_ns, 1)
    at_least = busiest_ns / (wall.wall_ns if busiest_ns <= wall.wall_ns else process_ns)
    return GpuBusy(min(at_least, 1), min(total + unobserved, 1), total / max(len(gpu.streams), 1))


def _gpu_unobserved(wall: WallTime) -> float:
    time = wall.process.thread_times.get(wall.thread, wall.process)
    unobserved = Track.of(wall.process.gpu_unobserved)
    return unobserved.covered_between(time.start_ns, time.end_ns) / wall.wall_ns

"""The figures that the verdict's rules weigh. All are shares of the thread's wall time."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from opprof.analysis.spans.index import Track
from opprof.analysis.verdict.wall_time import WallTime
from opprof.model.gpu import UNKNOWN_STREAM, Gpu, Stream
from opprof.model.keys import OpName, RangeKey

# In these frameworks, compute may include parsing arguments and allocating, which is all that a
# tiny op does. They also work between their ops: in indexing, random numbers or the executor.
_COARSELY_HOOKED = ("numpy", "onnxruntime")
_TINY_OP_NS = 2000
_TINY_OP_COMPUTE_SHARE = 0.8
_SESSION_RUN = "InferenceSession.run"


class GpuBusy(NamedTuple):
    """Streams overlap, so totals give only bounds on the time for which the GPU worked."""

    at_least: float
    at_most: float
    stream_mean: float


class Figures(NamedTuple):
    """The thread's time, with its sleep moved from where it fell to `waiting`."""

    wall: WallTime
    compute: float
    framework: float
    python: float
    waiting: float
    unclassified: float
    # The parts of `framework` that the wall time's split shows as compute or as between ops.
    reclassified: dict[str, float]
    is_python_doubtful: bool
    gpu: GpuBusy | None
    gpu_unobserved: float  # the GPU may have worked all through this time

    @property
    def overhead(self) -> float:
        return self.framework + self.python

    @property
    def limits(self) -> list[tuple[str, float]]:
        """The three things that can limit a thread, the largest first."""
        shares = {"compute": self.compute, "waiting": self.waiting, "overhead": self.overhead}
        return sorted(shares.items(), key=lambda item: -item[1])


class _CoarseOp(NamedTuple):
    whole: float
    tiny_compute: float


def figures_of(wall: WallTime) -> Figures:
    between = wall.share("between_ops")
    unclassified = wall.share("unclassified")
    all_sleep = (wall.scheduling.asleep or 0) if wall.scheduling else 0
    asleep = max(all_sleep - wall.share("wait"), 0)
    # Sleep is most likely between ops. In a kernel it is a wait for other threads, and so compute.
    asleep_between = min(asleep, between)
    asleep_in_ops = min(asleep - asleep_between, unclassified)
    coarse = _coarse_ops(wall)
    tiny = sum(op.tiny_compute for op in coarse.values())
    executor = min(_in_executor(wall, coarse), between - asleep_between)
    reclassified = {"launches": wall.launching, "tiny_ops": tiny, "executor": executor}
    is_mostly_coarse = sum(op.whole for op in coarse.values()) * 2 > 1 - between
    unobserved = _gpu_unobserved(wall)
    return Figures(
        wall=wall,
        compute=max(wall.share("compute") - wall.launching - tiny, 0),
        framework=wall.share("infershape", "alloc", "dispatch") + sum(reclassified.values()),
        python=between - asleep_between - executor,
        waiting=asleep_between + asleep_in_ops + wall.share("wait"),
        unclassified=unclassified - asleep_in_ops,
        reclassified=reclassified,
        is_python_doubtful=is_mostly_coarse and not executor,
        gpu=_gpu_busy(wall, wall.process.gpu, unobserved) if wall.process.gpu else None,
        gpu_unobserved=unobserved,
    )


def _coarse_ops(wall: WallTime) -> dict[OpName, _CoarseOp]:
    calls, self_ns, compute_ns = Counter[OpName](), Counter[OpName](), Counter[OpName]()
    for (op, thread, _), totals in wall.process.ops.items():
        if thread == wall.thread and op.framework in _COARSELY_HOOKED:
            calls[op] += totals.whole.calls
            self_ns[op] += totals.self_ns
            if compute := totals.phases.get("compute"):
                compute_ns[op] += compute.total_ns
    shares = {}
    for op, ns in self_ns.items():
        # If so short an op is nearly all compute, the hook has timed its argument parsing too.
        is_tiny = ns < calls[op] * _TINY_OP_NS and compute_ns[op] > ns * _TINY_OP_COMPUTE_SHARE
        shares[op] = _CoarseOp(ns / wall.wall_ns, compute_ns[op] / wall.wall_ns if is_tiny else 0)
    return shares


def _in_executor(wall: WallTime, coarse: dict[OpName, _CoarseOp]) -> float:
    """Returns the time of ONNX Runtime's runs outside their nodes, where both were recorded."""
    runs = wall.process.ranges.get(RangeKey(_SESSION_RUN, wall.thread))
    in_nodes = sum(shares.whole for op, shares in coarse.items() if op.framework == "onnxruntime")
    return max(runs.whole.total_ns / wall.wall_ns - in_nodes, 0) if runs and in_nodes else 0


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

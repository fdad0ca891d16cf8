"""Names what limits a program. docs/verdict.md gives the rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from opprof.analysis.spans.index import Track
from opprof.analysis.verdict.wall_time import WallTime, busiest_thread
from opprof.model.gpu import UNKNOWN_STREAM, Stream
from opprof.model.keys import OpName, RangeKey
from opprof.model.process import Process

Kind = Literal["compute", "overhead", "waiting", "starved", "gpu", "unknown"]

_STARVED_SHARE = 0.25
_BUSY_GPU_SHARE = 0.7
_MINOR_UNCLASSIFIED_SHARE = 0.1
_SMALLEST_STATED_SHARE = 0.005
_LARGEST_STATED_GAIN = 100

# Their compute may include reading arguments and allocating, which is all that a tiny op does.
# They also work between their ops: in indexing and random numbers, or in the executor.
_COARSELY_HOOKED = ("numpy", "onnxruntime")
_TINY_OP_NS, _NEARLY_ALL = 2000, 0.8
_SESSION_RUN = "InferenceSession.run"


@dataclass(frozen=True, slots=True)
class Verdict:
    kind: Kind
    text: str
    wall_time: WallTime | None = None
    most_gain: float | None = None  # how many times faster, with the limit gone altogether


class _Weights(NamedTuple):
    """Shares of the wall time, with sleep moved from where it fell to `waiting`."""

    compute: float
    framework: float
    python: float
    waiting: float
    unclassified: float
    within_framework: tuple[str, ...]  # what the split shows as compute or between ops
    is_python_doubtful: bool

    @property
    def overhead(self) -> float:
        return self.framework + self.python


class _CoarseOp(NamedTuple):
    """Shares of the wall time."""

    whole: float
    tiny_compute: float


def judge(processes: Iterable[Process]) -> Verdict:
    if (wall := busiest_thread(processes)) is None:
        return Verdict("unknown", "No verdict: no op was recorded.")
    weights = _weigh(wall)
    return _on_the_gpu(wall) or _on_starving(wall, weights) or _on_the_thread(wall, weights)


def _weigh(wall: WallTime) -> _Weights:
    between, unclassified = wall.share("between_ops"), wall.share("unclassified")
    wait = wall.share("wait")
    asleep = max(((wall.scheduling and wall.scheduling.asleep) or 0) - wait, 0)
    # Sleep is most likely between ops. In a kernel it is a wait for other threads, and so compute.
    asleep_between = min(asleep, between)
    asleep_in_ops = min(asleep - asleep_between, unclassified)
    coarse = _coarse_ops(wall)
    tiny = sum(op.tiny_compute for op in coarse.values())
    executor = min(_in_the_executor(wall, coarse), between - asleep_between)
    moved = {"launches": wall.launching, "tiny ops": tiny, "the executor": executor}
    return _Weights(
        max(wall.share("compute") - wall.launching - tiny, 0),
        wall.share("infershape", "alloc", "dispatch") + sum(moved.values()),
        between - asleep_between - executor,
        asleep_between + asleep_in_ops + wait,
        unclassified - asleep_in_ops,
        tuple(name for name, share in moved.items() if share >= _SMALLEST_STATED_SHARE),
        not executor and sum(op.whole for op in coarse.values()) * 2 > 1 - between,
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
        # A ufunc's compute is its loop alone, which is never so much of so short a call.
        is_tiny = ns < calls[op] * _TINY_OP_NS and compute_ns[op] > ns * _NEARLY_ALL
        shares[op] = _CoarseOp(ns / wall.wall_ns, compute_ns[op] / wall.wall_ns if is_tiny else 0)
    return shares


def _in_the_executor(wall: WallTime, coarse: dict[OpName, _CoarseOp]) -> float:
    """The time of ONNX Runtime's runs outside their nodes, where both were recorded."""
    runs = wall.process.ranges.get(RangeKey(_SESSION_RUN, wall.thread))
    in_nodes = sum(shares.whole for op, shares in coarse.items() if op.framework == "onnxruntime")
    return max(runs.whole.total_ns / wall.wall_ns - in_nodes, 0) if runs and in_nodes else 0


def _on_the_gpu(wall: WallTime) -> Verdict | None:
    unobserved = _unobserved_gpu_share(wall)
    if (gpu := wall.process.gpu) is None:
        text = "No verdict: the program uses a GPU, whose work was not recorded."
        return Verdict("unknown", text, wall) if unobserved > 0.5 else None
    by_stream: Counter[Stream] = Counter()
    for key, totals in gpu.totals.items():
        by_stream[key.stream] += totals.whole.total_ns
    # Streams overlap, so totals give only bounds. Work may also go on after the thread's last op.
    span_ns = max(wall.process.end_ns - wall.process.start_ns, 1)
    at_most = min(by_stream.total() / wall.wall_ns + unobserved, 1)
    del by_stream[UNKNOWN_STREAM]
    busiest_ns = max(by_stream.values(), default=0)
    at_least = min(busiest_ns / (wall.wall_ns if busiest_ns <= wall.wall_ns else span_ns), 1)
    if at_least >= _BUSY_GPU_SHARE or min(wall.share("wait"), at_most) > 0.5:
        evidence = f"the GPU works for at least {_percent(at_least)} of wall time"
        if "wait" in wall.shares:
            evidence += f", and the thread waits for it for {_percent(wall.share('wait'))}"
        return _found("gpu", f"GPU-bound: {evidence}", "faster kernels", wall, at_most)
    if wall.process.gpu_is_partial or unobserved > 0.5:
        return Verdict("unknown", "No verdict: the GPU's work was recorded only in part.", wall)
    if at_most >= _BUSY_GPU_SHARE:
        busy = f"between {_percent(at_least)} and {_percent(at_most)} of wall time"
        return Verdict("unknown", f"Perhaps GPU-bound: the GPU works for {busy}.", wall)
    return None


def _unobserved_gpu_share(wall: WallTime) -> float:
    """The GPU may have worked all through it."""
    process = wall.process
    time = process.thread_times.get(wall.thread, process)
    unobserved = Track.of(process.gpu_unobserved)
    return unobserved.covered_between(time.start_ns, time.end_ns) / wall.wall_ns


def _on_starving(wall: WallTime, weights: _Weights) -> Verdict | None:
    runnable = wall.scheduling and wall.scheduling.waiting_for_cpu
    if not runnable or runnable < max(_STARVED_SHARE, weights.waiting):
        return None
    finding = f"Starved of CPU: the thread waits for a core for {_percent(runnable)} of wall time"
    return _found("starved", finding, "a core of its own", wall, runnable)


def _on_the_thread(wall: WallTime, weights: _Weights) -> Verdict:
    *_, second, first = sorted((weights.compute, weights.overhead, weights.waiting))
    # Unclassified time is either compute or overhead, never waiting.
    rival = (max if first == weights.waiting else min)(weights.compute, weights.overhead)
    if rival + weights.unclassified > first:
        return _undecided(wall, weights)
    if first == weights.compute:
        finding = f"Compute-bound: kernels take {_percent(weights.compute)} of wall time"
        return _found("compute", finding, "faster kernels", wall, first + weights.unclassified)
    if first == weights.waiting:
        return _waiting(wall, weights)
    return _overhead(wall, weights, leads_by=first - second - weights.unclassified)


def _undecided(wall: WallTime, weights: _Weights) -> Verdict:
    if weights.unclassified < _MINOR_UNCLASSIFIED_SHARE:
        shares = {name: getattr(weights, name) for name in ("compute", "overhead", "waiting")}
        first, second, _ = sorted(shares, key=lambda name: -shares[name])
        return Verdict(
            "unknown",
            f"Undecided: {first} takes {_percent(shares[first])} of wall time and {second} "
            f"{_percent(shares[second])}; unclassified time, {_percent(weights.unclassified)}, "
            "could tip the balance.",
            wall,
        )
    where = f", most of it in {wall.most_unclassified.name}" if wall.most_unclassified else ""
    return Verdict(
        "unknown",
        f"Undecided: {_percent(wall.share('unclassified'))} of wall time is unclassified{where}, "
        "and may well be compute that no hook sees.",
        wall,
    )


def _waiting(wall: WallTime, weights: _Weights) -> Verdict:
    if wall.share("wait") * 2 > weights.waiting:
        finding = f"Waiting: ops are blocked on a device for {_percent(wall.share('wait'))}"
        finding += " of wall time"
    else:
        finding = f"Waiting: the thread sleeps for {_percent(weights.waiting)} of wall time, as for"
        finding += " input, a lock or the GIL"
    return _found("waiting", finding, "never waiting", wall, weights.waiting)


def _overhead(wall: WallTime, weights: _Weights, *, leads_by: float) -> Verdict:
    between, scheduling = _percent(wall.share("between_ops")), wall.scheduling
    if scheduling is None or scheduling.asleep is None:
        off_cpu = weights.python if scheduling is None else 1 - scheduling.on_cpu
        maybe_asleep = min(off_cpu, weights.python)
        if maybe_asleep > min(leads_by, (weights.overhead - weights.waiting) / 2):
            doubt = "whether the thread was running or asleep then was not measured"
            text = f"Undecided: {between} of wall time is between ops, and {doubt}."
            return Verdict("unknown", text, wall)
    framework, python = _percent(weights.framework), _percent(weights.python)
    if weights.python > 2 * weights.framework:
        finding = "Perhaps Python-bound" if weights.is_python_doubtful else "Python-bound"
        finding += f": {python} of wall time is between ops, in Python or in code that no hook sees"
    else:
        finding = f"Overhead-bound: {framework} of wall time is framework overhead"
        if weights.within_framework:
            finding += f" (with {' and '.join(weights.within_framework)})"
        finding += f" and {python} Python between ops"
    if weights.compute >= _SMALLEST_STATED_SHARE and not wall.launching:
        finding += f", against {_percent(weights.compute)} compute"
    removable = weights.overhead + weights.unclassified
    if (gpu := wall.process.gpu) is not None:
        gpu_ns = sum(totals.whole.total_ns for totals in gpu.totals.values())
        at_most = gpu_ns / wall.wall_ns + _unobserved_gpu_share(wall)
        finding += f", while the GPU works for at most {_percent(at_most)}"
        removable = min(removable, 1 - gpu_ns / wall.wall_ns / max(len(gpu.streams), 1))
    return _found("overhead", finding, "removing all overhead", wall, removable)


def _found(kind: Kind, finding: str, fix: str, wall: WallTime, removable: float) -> Verdict:
    if removable > 1 - 1 / _LARGEST_STATED_GAIN:
        return Verdict(kind, f"{finding}; nothing else limits what {fix} could gain.", wall)
    gain = 1 / (1 - removable)
    figure = f"{gain:.1f}" if gain < 9.95 else f"{gain:.0f}"
    return Verdict(kind, f"{finding}; {fix} could gain at most {figure}×.", wall, gain)


def _percent(share: float) -> str:
    return "under 1%" if 0 < share < _SMALLEST_STATED_SHARE else f"{share:.0%}"

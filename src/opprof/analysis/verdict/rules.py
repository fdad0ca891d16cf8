"""The rules that decide what limits a program. docs/reference/verdict.md explains them.

To add one, write a function, put it in RULES, and word its code in formats/text/verdicts.py.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from opprof.analysis.findings import Finding
from opprof.analysis.verdict.between_ops import (
    BetweenOps,
    between_ops_of,
    holder_of,
    main_cause,
    throttled_share,
)
from opprof.analysis.verdict.causes import Cause
from opprof.analysis.verdict.figures import Figures, unseen_in
from opprof.analysis.verdict.wall_time import WallTime
from opprof.analysis.verdict.xla_pool import least_busy_share
from opprof.model.process import TRACE_ID
from opprof.model.thread_time import PAUSE_KINDS

Kind = Literal[
    "compute",
    "overhead",
    "waiting",
    "starved",
    "gpu",
    "input",
    "idle",
    "straggler",
    "stuck",
    "compiling",
    "unknown",
]

_KIND_OF_PAUSE: dict[str, Kind] = {"gil": "waiting", "compile": "compiling"}

STARVED_SHARE = 0.25
_BUSY_GPU_SHARE = 0.7
_MINOR_UNCLASSIFIED_SHARE = 0.1
_MIN_HIDDEN_SHARE = 0.25
_MUCH_IN_OTHER_THREADS = 0.1
# ONNX Runtime's profiler adds about 5 µs to a node, and Paddle's about as much to an op. Shapes,
# memory events and a slower machine make that several times as long.
_MAX_PROFILER_NS_PER_CALL = 25_000
_MIN_NS_FOR_OVERHEAD = 1_000_000
_MAX_GAIN = 100  # a larger bound would rest on a remainder that is too small to measure


class SecondCause(NamedTuple):
    name: str  # a cause, "framework" for all of the framework's overhead, or "starved"
    share: float


@dataclass(frozen=True, slots=True, repr=False)
class Verdict(Finding):
    kind: Kind = "unknown"
    most_gain: float | None = None  # how many times faster, with the limit gone altogether
    wall_time: WallTime | None = None
    causes: Mapping[Cause, float] = field(default_factory=dict)  # of the wall time; they sum to 1
    second: SecondCause | None = None
    rank: int | None = None  # the one that holds the others up
    waiting_for_cpu: float = 0  # the share of the thread, and of those that worked for it
    in_other_threads: float = 0  # the share in which it slept, and their work is counted instead
    unseen_frameworks: tuple[str, ...] = ()  # imported, but their ops are not recorded
    tail_ns: int = 0  # the time after the steady state, which the verdict leaves out

    @property
    def is_worth_stating(self) -> bool:
        """Where no op was recorded, a warning says why."""
        return self.code != "no-ops"

    @property
    def between_ops(self) -> BetweenOps:
        return between_ops_of(self.wall_time) if self.wall_time else BetweenOps()

    @property
    def startup_ns(self) -> int:
        """The time before the steady state, which the verdict leaves out."""
        if self.wall_time is None:
            return int(self.evidence.get("startup_ns", 0))
        return self.wall_time.process.startup_ns


def _gpu_not_recorded(figures: Figures) -> Verdict | None:
    if figures.gpu is not None or figures.gpu_unobserved <= 0.5:
        return None
    return Verdict("gpu-not-recorded", {"gpu_unobserved": figures.gpu_unobserved})


def _gpu_bound(figures: Figures) -> Verdict | None:
    if (gpu := figures.gpu) is None:
        return None
    wait = figures.wall.shares.get("wait")
    if gpu.at_least < _BUSY_GPU_SHARE and min(wait or 0, gpu.at_most) <= 0.5:
        return None
    evidence = {"gpu_at_least": gpu.at_least, "wait": wait}
    return Verdict("gpu-bound", evidence, "gpu", _gain(gpu.at_most))


def _gpu_partly_recorded(figures: Figures) -> Verdict | None:
    if figures.gpu and (figures.wall.process.gpu_is_partial or figures.gpu_unobserved > 0.5):
        return Verdict("gpu-partly-recorded", {})
    return None


def _maybe_gpu_bound(figures: Figures) -> Verdict | None:
    if (gpu := figures.gpu) is None or gpu.at_most < _BUSY_GPU_SHARE:
        return None
    return Verdict("maybe-gpu-bound", {"gpu_at_least": gpu.at_least, "gpu_at_most": gpu.at_most})


def _idle(figures: Figures) -> Verdict | None:
    if figures.largest != "requests":
        return None
    return Verdict("idle", {"requests": figures.limits["requests"]}, "idle")


def _input_bound(figures: Figures) -> Verdict | None:
    share = figures.split.of("input")
    if figures.largest != "input" or share < figures.unclassified:
        return None
    steps = figures.wall.process.steps
    in_steps_ns = (steps.parts_ns or {}).get("input") if steps else None
    evidence: dict[str, float | None] = {"input": share, "step_ns": None, "step_input_ns": None}
    # A step's figures would belie the share if most of the waiting is elsewhere, as in validation.
    if steps and in_steps_ns and in_steps_ns * 2 > share * figures.wall.wall_ns:
        whole = steps.totals.whole
        evidence |= {"step_ns": whole.ave_ns, "step_input_ns": in_steps_ns / whole.calls}
    return Verdict("input-bound", evidence, "input", _gain(share))


def _paused(figures: Figures) -> Verdict | None:
    for kind in PAUSE_KINDS:
        if kind == figures.largest and (share := figures.split.of(kind)) >= figures.unclassified:
            cause = main_cause(figures.wall, kind)
            evidence = {"share": share, "cause": cause, "holder": holder_of(figures.wall, cause)}
            return Verdict("paused", evidence, _KIND_OF_PAUSE.get(kind, "overhead"), _gain(share))
    return None


def _unseen_framework(figures: Figures) -> Verdict | None:
    """Applies unless the time that such a framework could hide in is too short to matter."""
    process = figures.wall.process
    if not unseen_in(process):
        return None
    # Its arrays are computed lazily, so NumPy's ops may wait for them.
    in_numpy_ns = sum(
        row.self_ns for key, row in process.ops.items() if key.op.framework == "numpy"
    )
    maybe_hidden = figures.split.of("python", "asleep", "unclassified")
    if maybe_hidden + in_numpy_ns / figures.wall.wall_ns < _MIN_HIDDEN_SHARE:
        return None
    return Verdict("unseen-framework", {})


def _starved(figures: Figures) -> Verdict | None:
    share, overhead = figures.waiting_for_cpu, figures.limits["overhead"]
    if share < max(STARVED_SHARE, figures.limits["waiting"]):
        return None
    # Overhead comes first if it would be most of the time even with a core of its own.
    if overhead - share > 1 - overhead:
        return None
    if 2 * (throttled := throttled_share(figures.wall)) > share:
        evidence = {"waiting_for_cpu": share, "throttled": min(throttled, share)}
        return Verdict("throttled", evidence, "starved", _gain(share))
    return Verdict("cpu-starved", {"waiting_for_cpu": share}, "starved", _gain(share))


def _too_close_to_call(figures: Figures) -> Verdict | None:
    limits = figures.limits
    # Unclassified time is either compute or overhead, never waiting.
    rival = max(limits[name] for name in ("compute", "overhead") if name != figures.largest)
    if rival + figures.unclassified <= limits[figures.largest]:
        return None
    if figures.unclassified < _MINOR_UNCLASSIFIED_SHARE:
        evidence = {
            "largest": dict([*limits.items()][:2]),
            "unclassified": figures.unclassified,
            "framework": figures.framework,
            "python": figures.python,
        }
        return Verdict("near-tie", evidence)
    op = figures.wall.most_unclassified if figures.wall.share("unclassified") else None
    return Verdict("unclassified", {"unclassified": figures.unclassified, "op": op and op.name})


def _compute_bound(figures: Figures) -> Verdict | None:
    if figures.largest != "compute":
        return None
    share = figures.limits["compute"]
    gain = _gain(share + figures.unclassified)
    return Verdict("compute-bound", {"compute": share}, "compute", gain)


def _waiting(figures: Figures) -> Verdict | None:
    if figures.largest != "waiting":
        return None
    split = figures.split
    device, ranks, asleep = split.of("device"), split.of("ranks"), split.of("asleep")
    if device > max(ranks, asleep):
        return Verdict("device-wait", {"wait": device}, "waiting", _gain(device))
    if ranks > asleep:
        return Verdict("communication", {"ranks": ranks}, "waiting", _gain(ranks))
    return Verdict("sleeping", {"waiting": asleep}, "waiting", _gain(asleep))


def _sleep_not_measured(figures: Figures) -> Verdict | None:
    """Applies if overhead leads only by time between ops that may have been sleep."""
    scheduling = figures.wall.scheduling
    if scheduling and scheduling.asleep is not None:
        return None
    overhead, compute, waiting = (
        figures.limits[name] for name in ("overhead", "compute", "waiting")
    )
    maybe_asleep = min(1 - scheduling.on_cpu if scheduling else 1, figures.python)
    lead = overhead - max(compute, waiting) - figures.unclassified
    if maybe_asleep <= min(lead, (overhead - waiting) / 2):
        return None
    return Verdict("sleep-not-measured", {"between_ops": figures.python})


def _profiler_overhead(figures: Figures) -> Verdict | None:
    """Applies if overhead leads only by what the profiler that wrote the trace may have added."""
    process = figures.wall.process
    if figures.gpu or not process.id.startswith(TRACE_ID):
        return None
    limits = figures.limits
    calls = sum(totals.whole.calls for totals in process.ops.values())
    added = calls * _MAX_PROFILER_NS_PER_CALL / figures.wall.wall_ns
    if limits["overhead"] - added > max(limits["compute"], limits["waiting"]):
        return None
    return Verdict("profiler-overhead", {"overhead": limits["overhead"]})


def _too_short(figures: Figures) -> Verdict | None:
    """Applies where first calls and opprof's own work may be most of the overhead."""
    running_ns = figures.wall.wall_ns * (1 - figures.waiting_for_cpu)
    return Verdict("too-short", {}) if running_ns < _MIN_NS_FOR_OVERHEAD else None


def _overhead_bound(figures: Figures) -> Verdict:
    code = "overhead-bound"
    python, scheduling = figures.python, figures.wall.scheduling
    # A thread that others keep waking waits for a CPU each time, and runs no Python meanwhile.
    if scheduling and figures.split.in_other_threads > _MUCH_IN_OTHER_THREADS:
        python -= scheduling.waiting_for_cpu or 0
    if python > 2 * figures.framework:
        code = "maybe-python-bound" if figures.is_python_doubtful else "python-bound"
    evidence = {
        "framework": figures.framework,
        "python": figures.python,
        "compute": figures.limits["compute"],
        "gpu_at_most": figures.gpu.at_most if figures.gpu else None,
        "launches": figures.split.of("launches"),
        "tiny_ops": figures.split.of("tiny_ops"),
        "executor": figures.split.of("executor"),
    }
    removable = figures.limits["overhead"] + figures.unclassified
    if (in_pool := least_busy_share(figures.wall)) > figures.limits["compute"]:
        evidence["xla_at_least"] = in_pool
        removable = min(removable, 1 - in_pool)
    if figures.gpu:
        removable = min(removable, 1 - figures.gpu.stream_mean)
    return Verdict(code, evidence, "overhead", _gain(removable))


def _gain(removable_share: float) -> float | None:
    return None if removable_share > 1 - 1 / _MAX_GAIN else 1 / (1 - removable_share)


# Each rule may assume that none before it applies. The last one always applies.
RULES: tuple[Callable[[Figures], Verdict | None], ...] = (
    _gpu_not_recorded,
    _gpu_bound,
    _gpu_partly_recorded,
    _maybe_gpu_bound,
    _idle,
    _input_bound,
    _paused,
    _unseen_framework,
    _starved,
    _too_close_to_call,
    _compute_bound,
    _waiting,
    _sleep_not_measured,
    _profiler_overhead,
    _too_short,
    _overhead_bound,
)

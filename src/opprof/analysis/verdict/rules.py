"""The rules that decide what limits a program. docs/verdict.md explains them.

To add one, write a function, put it in RULES, and word its code in formats/text/findings.py.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from opprof.analysis.findings import Finding
from opprof.analysis.verdict.figures import Figures, figures_of
from opprof.analysis.verdict.wall_time import WallTime, busiest_thread
from opprof.model.process import Process

Kind = Literal["compute", "overhead", "waiting", "starved", "gpu", "unknown"]

_STARVED_SHARE = 0.25
_BUSY_GPU_SHARE = 0.7
_MINOR_UNCLASSIFIED_SHARE = 0.1
_MAX_GAIN = 100  # a larger bound would rest on a remainder that is too small to measure


@dataclass(frozen=True, slots=True)
class Verdict(Finding):
    kind: Kind = "unknown"
    most_gain: float | None = None  # how many times faster, with the limit gone altogether
    wall_time: WallTime | None = None

    @property
    def startup_ns(self) -> int:
        """The time before the steady state, which the verdict leaves out."""
        return self.wall_time.process.startup_ns if self.wall_time else 0


def judge(processes: Iterable[Process]) -> Verdict:
    """Returns the verdict of the first rule that applies to the busiest thread."""
    if (wall := busiest_thread(processes)) is None:
        return Verdict("no-ops", {})
    figures = figures_of(wall)
    verdict = next(filter(None, (rule(figures) for rule in RULES)))
    return replace(verdict, wall_time=wall)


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


def _starved(figures: Figures) -> Verdict | None:
    scheduling = figures.wall.scheduling
    share = scheduling.waiting_for_cpu if scheduling else None
    if share is None or share < max(_STARVED_SHARE, figures.waiting):
        return None
    return Verdict("cpu-starved", {"waiting_for_cpu": share}, "starved", _gain(share))


def _too_close_to_call(figures: Figures) -> Verdict | None:
    first, second, _ = figures.limits
    # Unclassified time is either compute or overhead, never waiting.
    rival = max(share for name, share in figures.limits[1:] if name != "waiting")
    if rival + figures.unclassified <= first[1]:
        return None
    if figures.unclassified < _MINOR_UNCLASSIFIED_SHARE:
        evidence = {"largest": dict([first, second]), "unclassified": figures.unclassified}
        return Verdict("near-tie", evidence)
    share, op = figures.wall.share("unclassified"), figures.wall.most_unclassified
    return Verdict("unclassified", {"unclassified": share, "op": op.name if op else None})


def _compute_bound(figures: Figures) -> Verdict | None:
    if figures.compute < max(figures.overhead, figures.waiting):
        return None
    gain = _gain(figures.compute + figures.unclassified)
    return Verdict("compute-bound", {"compute": figures.compute}, "compute", gain)


def _waiting(figures: Figures) -> Verdict | None:
    if figures.waiting < figures.overhead:
        return None
    wait, gain = figures.wall.share("wait"), _gain(figures.waiting)
    if wait * 2 > figures.waiting:
        return Verdict("device-wait", {"wait": wait}, "waiting", gain)
    return Verdict("sleeping", {"waiting": figures.waiting}, "waiting", gain)


def _sleep_not_measured(figures: Figures) -> Verdict | None:
    """Applies if overhead leads only by time between ops that may have been sleep."""
    scheduling = figures.wall.scheduling
    if scheduling and scheduling.asleep is not None:
        return None
    maybe_asleep = min(1 - scheduling.on_cpu if scheduling else 1, figures.python)
    lead = figures.overhead - max(figures.compute, figures.waiting) - figures.unclassified
    if maybe_asleep <= min(lead, (figures.overhead - figures.waiting) / 2):
        return None
    return Verdict("sleep-not-measured", {"between_ops": figures.wall.share("between_ops")})


def _overhead_bound(figures: Figures) -> Verdict:
    code = "overhead-bound"
    if figures.python > 2 * figures.framework:
        code = "maybe-python-bound" if figures.is_python_doubtful else "python-bound"
    evidence = {
        "framework": figures.framework,
        "python": figures.python,
        "compute": figures.compute,
        "gpu_at_most": figures.gpu.at_most if figures.gpu else None,
        **figures.reclassified,
    }
    removable = figures.overhead + figures.unclassified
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
    _starved,
    _too_close_to_call,
    _compute_bound,
    _waiting,
    _sleep_not_measured,
    _overhead_bound,
)

"""A thread's time and a missing GPU in words, for the screen and the report."""

from __future__ import annotations

from opprof.analysis.epochs import process_count
from opprof.analysis.profile import Profile
from opprof.analysis.verdict.rules import Verdict
from opprof.analysis.verdict.wall_time import WallTime
from opprof.formats import text
from opprof.formats.text.causes import share
from opprof.formats.text.pauses import describe_throttling
from opprof.model.process import Process

MIN_STATED_WAIT_FOR_CPU = 0.1

_MIN_STATED_STARTUP_NS = 100_000_000
_MIN_STATED_TAIL_NS = 2_000_000_000
_MIN_STATED_SHARE_OF_OTHERS = 0.05


def describe_owner(process: Process) -> str:
    return f"pid {process.pid}" if process.rank is None else f"rank {process.rank}"


def describe_judged(profile: Profile, *, is_brief: bool = False) -> str:
    """Names the thread that the verdict is about. Brief, it is only told from the others."""
    wall = profile.verdict.wall_time
    assert wall is not None
    process = wall.process
    thread = "main thread" if wall.tid == process.pid else f"thread {wall.tid}"
    if wall.tid is None:
        thread = "short-lived threads"
    owner = describe_owner(process)
    if not is_brief:
        return f"{thread} of {owner}"
    if process_count(profile.processes) == 1:
        return thread
    return owner if wall.tid == process.pid else f"{thread} of {owner}"


def has_startup(verdict: Verdict) -> bool:
    """Returns whether there was enough to speak of."""
    return verdict.startup_ns >= _MIN_STATED_STARTUP_NS


def has_tail(verdict: Verdict) -> bool:
    """Returns whether more followed the loop than a program's exit or a slow step explains."""
    if (wall := verdict.wall_time) is None:
        return False
    steps = wall.process.steps
    step_ns = (steps.totals.whole.max_ns or 0) if steps else 0
    return verdict.tail_ns >= max(_MIN_STATED_TAIL_NS, wall.wall_ns / 4, 2 * step_ns)


def describe_startup(verdict: Verdict) -> str:
    return f"after {text.duration(verdict.startup_ns)} of start-up" if has_startup(verdict) else ""


def describe_tail(verdict: Verdict) -> str:
    return f"without the last {text.duration(verdict.tail_ns)}" if has_tail(verdict) else ""


def describe_other_threads(verdict: Verdict) -> str:
    """Returns a sentence, or "" if other threads did little for the judged one."""
    if verdict.in_other_threads < _MIN_STATED_SHARE_OF_OTHERS:
        return ""
    sentence = (
        f"For {share(verdict.in_other_threads)} of the time other threads worked for it, and their "
        "work is counted as its own."
    )
    if verdict.waiting_for_cpu < MIN_STATED_WAIT_FOR_CPU:
        return sentence
    return f"{sentence} With them, it waited for a CPU {share(verdict.waiting_for_cpu)}."


def describe_scheduling(wall: WallTime) -> str:
    """Returns "" where it was not measured."""
    shares = zip(("on CPU", "waiting for a CPU", "asleep"), wall.scheduling or (), strict=False)
    parts = [f"{name} {text.MISSING if value is None else share(value)}" for name, value in shares]
    if parts:
        parts[1] += describe_throttling(wall)
    return ", ".join(parts)


def describe_overhead(overhead: float) -> str:
    return "overhead <1%" if overhead < 0.005 else f"overhead ≈{overhead:.0%}"


def why_no_gpu(profile: Profile) -> str:
    processes = profile.processes
    if any(each.gpu for each in processes):
        return "No GPU lanes: no kernel, copy or memset has been seen, so its use is unknown."
    if reasons := [each.why_no_gpu for each in processes if each.why_no_gpu]:
        return text.printable(reasons[0])
    if any(label.kind == "call" for each in processes for label in each.timeline.labels):
        return "No GPU lanes: the program called the GPU, but no kernel or copy was recorded."
    versions = [each.frameworks["torch"] for each in processes if "torch" in each.frameworks]
    if versions and all(version.endswith("+cpu") for version in versions):
        return "No GPU lanes: this torch was built for the CPU only."
    return "No GPU lanes: no GPU work was recorded in this run."

"""Checks of recordings that begin late, end early, or share the program with another profiler."""

import statistics
import time
from collections.abc import Iterator

from opprof.analysis.gpu.activity import device_activities
from opprof.model.gpu import GRAPH_REPLAY
from tools.gpu.backend import REPEATS
from tools.gpu.program import GRAPH_NODES, LONG_KERNEL_S, LONG_KERNELS
from tools.gpu.results import Result, launched_in, on_our_clock
from tools.gpu.running import Harness, Running

# opprof waits for a second before it finalises CUPTI, or comes back after another tool.
_CUPTI_RELEASE_S = 2


def late_attach(harness: Harness) -> Iterator[Result]:
    """Attaches twice, and then checks that torch.profiler can still use CUPTI."""
    names, ends_ns = ("first", "second"), []
    with harness.running() as program:
        program.ask("capture")
        before_ns = _launch_ns(program)
        for name in names:
            with harness.attached(program, name):
                program.ask("graph")
                ends_ns.append(program.ask("kernels"))
                time.sleep(1)
        time.sleep(_CUPTI_RELEASE_S)
        program.ask("synchronize")
        ratio = _launch_ns(program) / before_ns
        expected = program.ask("kernels_under_peer").get("count")
    for name, ended_ns in zip(names, ends_ns, strict=True):
        profile = harness.profile(name)
        count = launched_in(profile, "kernels").calls
        yield Result(f"{name} attach", count == expected, f"{count}, torch.profiler {expected}")
        yield on_our_clock(f"{name} attach: clock", profile, ended_ns)
        nodes = launched_in(profile, "graph", GRAPH_REPLAY.name).calls
        has_warning = any("graph" in each for each in profile.warnings)
        seen = " ".join([f"{nodes} kernels under their replay.", *profile.warnings])
        yield Result(f"{name} attach: graph", nodes == REPEATS * GRAPH_NODES or has_warning, seen)
    yield Result("speed after detaching", ratio < 1.05, f"{ratio:.3f}× of the time before")


def blocks(harness: Harness) -> Iterator[Result]:
    """Runs two `opprof.profile()` blocks in a row, and a third after CUPTI is finalised."""
    with harness.running() as program:
        saved = [program.ask("kernels_in_a_block") for _ in range(2)]
        time.sleep(_CUPTI_RELEASE_S)
        program.ask("synchronize")
        saved.append(program.ask("kernels_in_a_block"))
        expected = program.ask("kernels_under_peer").get("count")
    for number, (name, ended_ns) in enumerate(saved, 1):
        count = launched_in(profile := harness.profile(name), "kernels").calls
        yield Result(f"block {number}", count == expected, f"{count}, torch.profiler {expected}")
        yield on_our_clock(f"block {number}: clock", profile, ended_ns)


def peer_starting_later(harness: Harness) -> Iterator[Result]:
    with harness.running(harness.recorder()) as program:
        program.ask("kernels")
        theirs = program.ask("kernels_under_peer").get("count", 0)
        time.sleep(_CUPTI_RELEASE_S)
        ended_ns = program.ask("kernels")
    profile = harness.profile()
    ours, has_warning = launched_in(profile, "kernels").calls, "profiler" in str(profile.warnings)
    seen = " ".join([f"It saw {theirs}, and opprof {ours} before and after.", *profile.warnings])
    yield Result("torch.profiler later", ours == 2 * theirs > 0 and has_warning, seen)
    yield on_our_clock("clock after torch.profiler", profile, ended_ns)


def long_kernels(harness: Harness) -> Iterator[Result]:
    """Checks that the GPU does not look idle while CUPTI holds back the newest records."""
    with harness.running() as program, harness.attached(program):
        program.ask("start_long_kernels")
        began_ns = time.monotonic_ns()
        time.sleep(LONG_KERNELS * LONG_KERNEL_S / 2)
    [process] = harness.profile().processes
    usages = (each.usage(began_ns, process.end_ns) for each in device_activities(process))
    if (usage := next(usages, None)) is None:
        yield Result("long kernels", False, "none was seen")
        return
    busy, observed = usage.busy_share, usage.observed_ns / (process.end_ns - began_ns)
    seen = f"{busy:.0%} busy, in the {observed:.0%} that was observed"
    yield Result("long kernels", busy > 0.9 and observed > 0.5, seen)


def _launch_ns(program: Running) -> float:
    return float(statistics.median(program.ask("block") for _ in range(5)))

"""The first checks, which need no framework. Each adds one thing that could crash or hang."""

import time
from collections.abc import Iterator

from tools.gpu.backend import REPEATS
from tools.gpu.results import Result, launched_in
from tools.gpu.running import Harness

_COUNTERS_START_S = 2


def cuda(harness: Harness) -> Iterator[Result]:
    with harness.running() as program:
        program.ask("small_work")
    yield Result("CUDA without opprof", True, "")


def launched(harness: Harness) -> Iterator[Result]:
    with harness.running(harness.recorder()) as program:
        program.ask("small_work")
    yield _has_the_memsets("tracing from the start", harness)


def attached(harness: Harness) -> Iterator[Result]:
    with harness.running() as program, harness.attached(program):
        program.ask("small_work")
        time.sleep(1)
    yield _has_the_memsets("tracing after an attach", harness)


def pm_sampling(harness: Harness) -> Iterator[Result]:
    with harness.running(harness.recorder("--gpu-counters")) as program:
        program.ask("small_work")
        time.sleep(_COUNTERS_START_S)
    profile = harness.profile()
    sources = {each.source for process in profile.processes for each in process.counters}
    yield Result("PM sampling", "CUPTI" in sources, " ".join([*sorted(sources), *profile.warnings]))


def _has_the_memsets(name: str, harness: Harness) -> Result:
    profile = harness.profile()
    count = launched_in(profile, "small_work", kind="memset").calls
    reasons = [each.why_no_gpu for each in profile.processes]
    # Any count shows that tracing works. Later checks look for exact counts.
    return Result(name, count > 0, " ".join([f"{count} of {REPEATS} memsets.", *reasons]).strip())

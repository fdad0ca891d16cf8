"""The first checks, which need no framework. Each adds one thing that could crash or hang."""

import time
from collections.abc import Iterator

from tools.gpu.backend import REPEATS
from tools.gpu.results import Result, launched_in
from tools.gpu.running import Bench

_COUNTERS_START_S = 2


def cuda(bench: Bench) -> Iterator[Result]:
    with bench.running() as program:
        program.ask("small_work")
    yield Result("CUDA without opprof", True, "")


def launched(bench: Bench) -> Iterator[Result]:
    with bench.running(bench.recorder()) as program:
        program.ask("small_work")
    yield _has_the_memsets("tracing from the start", bench)


def attached(bench: Bench) -> Iterator[Result]:
    with bench.running() as program, bench.attached(program):
        program.ask("small_work")
        time.sleep(1)
    yield _has_the_memsets("tracing after an attach", bench)


def pm_sampling(bench: Bench) -> Iterator[Result]:
    with bench.running(bench.recorder("--gpu-counters")) as program:
        program.ask("small_work")
        time.sleep(_COUNTERS_START_S)
    profile = bench.profile()
    sources = {each.source for process in profile.processes for each in process.counters}
    yield Result("PM sampling", "CUPTI" in sources, " ".join([*sorted(sources), *profile.warnings]))


def _has_the_memsets(name: str, bench: Bench) -> Result:
    profile = bench.profile()
    count = launched_in(profile, "small_work", kind="memset").calls
    reasons = [each.why_no_gpu for each in profile.processes]
    # It is enough that tracing works. Later checks look for exact counts.
    return Result(name, count > 0, " ".join([f"{count} of {REPEATS} memsets.", *reasons]).strip())

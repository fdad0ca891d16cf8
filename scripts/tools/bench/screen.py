"""What a frame of the timeline costs as the events grow."""

import asyncio
import statistics
import time
from collections.abc import Iterator

import numpy as np

from opprof.analysis.gpu.attribution import LAUNCH, attribute
from opprof.analysis.profile import Profile
from opprof.model.counters import CounterSeries
from opprof.model.gpu import Work, blank_gpu_events
from opprof.model.process import Process
from opprof.model.timeline import EVENT, Label, Timeline
from opprof.session.feed import SavedFeed
from opprof.tui.app import OpprofApp
from tools.bench.figure import Figure

_COLUMNS, _LINES = 200, 50
_NAMES = 40
_EVENTS_PER_OP = 4  # the op, its launch, its kernel and a counter's sample
_ZOOMS = "+" * 6 + "-" * 6


def measure() -> Iterator[Figure]:
    few, many = (asyncio.run(_frame_ms(_traced_run(count))) for count in (10_000, 1_000_000))
    yield Figure("a frame of 10,000 events", few, " ms", f"at {_COLUMNS}x{_LINES}")
    yield Figure("a frame of 1,000,000 events", many, " ms")
    yield Figure("the one over the other", many / few, "x", at_most=2, decimals=2)


def _traced_run(event_count: int) -> Profile:
    """Builds ops that each launch a kernel on one of three streams, with gaps between them."""
    count, random = event_count // _EVENTS_PER_OP, np.random.default_rng(0)
    starts_ns = random.integers(20_000, 60_000, count).cumsum()
    names = random.integers(0, _NAMES, count)
    events = np.zeros((2, count), EVENT)
    events["start_ns"] = starts_ns, starts_ns + 5000
    events["duration_ns"], events["label"] = [[15_000], [5000]], [names, np.full(count, _NAMES)]
    labels = [Label(f"aten::op{number}", "op", "torch") for number in range(_NAMES)]
    timeline = Timeline((*labels, Label("cudaLaunchKernel", "call", "")), events.ravel())

    launches, kernels = np.zeros(count, LAUNCH), blank_gpu_events(count)
    launches["start_ns"], launches["correlation"] = starts_ns + 5000, np.arange(count)
    kernels["start_ns"], kernels["work"], kernels["device"] = starts_ns + 12_000, names, 0
    kernels["duration_ns"], kernels["stream"] = random.integers(1000, 50_000, count), names % 3
    works = tuple(Work(f"kernel{number}") for number in range(_NAMES))
    process = Process(
        *("run", 1, "host", ("python",)),
        end_ns=int(starts_ns[-1]) + 100_000,
        threads=(1,),
        timeline=timeline,
        gpu=attribute(kernels, works, np.arange(count), launches, timeline),
        counters=(
            CounterSeries("Allocated", starts_ns, random.uniform(0, 1e9, count), "bytes", 0),
        ),
    )
    return Profile((process,))


async def _frame_ms(profile: Profile) -> float:
    """Returns the median CPU time from a zoom to the finished screen, after the first frame."""
    times_ms = []
    async with OpprofApp(SavedFeed(profile)).run_test(size=(_COLUMNS, _LINES)) as pilot:
        await pilot.press("2")
        await pilot.pause()
        screen = pilot.app.screen
        assert screen.focused is not None and screen.focused.parent is not None
        for key in _ZOOMS * 4:
            began_s = time.process_time()
            await pilot.app.run_action(f"zoom({2 if key == '+' else 0.5})", screen.focused.parent)
            await pilot.pause(0.05)
            times_ms.append((time.process_time() - began_s) * 1000)
    return statistics.median(times_ms)

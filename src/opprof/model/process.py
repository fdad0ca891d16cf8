"""All that one process recorded in one epoch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.model.breakdowns import Breakdowns
from opprof.model.compiles import Compiled
from opprof.model.counters import CounterSeries
from opprof.model.cpu_use import CpuUse
from opprof.model.environment import Environment
from opprof.model.gpu import Gpu
from opprof.model.keys import OpKey, OpName, RangeKey
from opprof.model.loaders import Loaders, waits_since
from opprof.model.main_thread import MainThread
from opprof.model.masking import masked
from opprof.model.memory import Memory
from opprof.model.op_counters import OpCounters, counters_since
from opprof.model.stacks import Stacks
from opprof.model.stalls import BegunCall, Stall
from opprof.model.steps import Steps
from opprof.model.thread_time import ThreadTime
from opprof.model.timeline import MAX_EVENTS, Missing, Timeline
from opprof.model.totals import Totals, totals_since
from opprof.model.warnings import CodedWarning


class OpSlices(NamedTuple):
    """An op's sums in each slice of time."""

    calls: tuple[int, ...]
    total_ns: tuple[int, ...]
    self_ns: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Slices:
    """The run cut into intervals, whose variance tells noise from change."""

    ends_ns: tuple[int, ...] = ()
    ops: Mapping[OpName, OpSlices] = field(default_factory=dict)


class Checkpoints(NamedTuple):
    """Earlier readings of a process, without events. Subtracting one gives a part of the run."""

    steady_start: Process | None = None  # None if the steady state begins with the recording
    steady_end: Process | None = None  # None if it lasts to the last op
    at_round_times: tuple[Process, ...] = ()  # for `report --warmup`
    is_steady: bool = False  # the process has been cut down to its steady state already

    @property
    def all(self) -> list[Process]:
        return [*filter(None, (self.steady_start, self.steady_end)), *self.at_round_times]


TRACE_ID = "trace "  # begins the id of a process that was read from another profiler's file

# The fields that hold for any part of a recording. All others are measurements.
_DESCRIPTION = (
    *("id", "pid", "host", "command", "epoch", "rank", "exit_code", "frameworks", "complete"),
    *("wall_offset_ns", "start_ns", "end_ns", "threads", "thread_names", "device_names"),
    *("warnings", "why_no_gpu", "gpu_is_partial", "gpu_unobserved", "gpu_was_interrupted"),
    *("environment", "is_whole_run", "world_size"),
    *("startup_ns", "unseen_frameworks", "compiled"),
)


@dataclass(frozen=True, slots=True)
class Process:
    """One process in one epoch. Times are on the host's CLOCK_MONOTONIC, or a trace's own clock.

    Adding `wall_offset_ns` gives Unix time. A trace may not name its host, which is then "".
    """

    id: str
    pid: int
    host: str
    command: tuple[str, ...]
    epoch: int = 1
    rank: int | None = None
    world_size: int | None = None  # how many ranks its job has, on all nodes
    exit_code: int | None = None
    frameworks: Mapping[str, str] = field(default_factory=dict)  # their versions
    environment: Environment = field(default_factory=Environment)
    wall_offset_ns: int = 0
    start_ns: int = 0
    end_ns: int = 0
    threads: tuple[int | None, ...] = ()  # OS ids; None where short-lived threads share an entry
    ops: Mapping[OpKey, Totals] = field(default_factory=dict)
    ranges: Mapping[RangeKey, Totals] = field(default_factory=dict)
    slices: Slices = field(default_factory=Slices)
    timeline: Timeline = field(default_factory=Timeline)
    lost_events: int = 0
    warnings: tuple[CodedWarning, ...] = ()
    gpu: Gpu | None = None  # None where no GPU was observed
    gpu_is_partial: bool = False  # work may be absent anywhere, so idle time is not known
    gpu_unobserved: tuple[tuple[int, int], ...] = ()  # intervals in which work may be absent
    gpu_was_interrupted: bool = False  # an op's work may all lie in those, so none is not 0
    why_no_gpu: str = ""  # a sentence, in a live recording that has none
    counters: tuple[CounterSeries, ...] = ()
    device_names: Mapping[int, str] = field(default_factory=dict)
    thread_names: Mapping[int, str] = field(default_factory=dict)  # by index into `threads`
    breakdowns: Breakdowns = field(default_factory=Breakdowns)
    op_counters: OpCounters = field(default_factory=dict)
    memory: Memory | None = None
    stacks: Stacks | None = None
    steps: Steps | None = None
    loaders: Loaders = field(default_factory=dict)
    thread_times: Mapping[int, ThreadTime] = field(default_factory=dict)  # by index too
    cpu_use: CpuUse = field(default_factory=CpuUse)
    open_calls: tuple[BegunCall, ...] = ()  # at `end_ns`
    collectives_made: int | None = None  # since it started; None if some may have been missed
    stall: Stall | None = None  # if no op had ended for a while
    # Whether its recording reached the end that it was meant to have; None if that is not known.
    complete: bool | None = None
    # False if --warmup, --duration or attaching left out a part of the program; None if not known.
    is_whole_run: bool | None = None
    startup_ns: int = 0  # how long it was watched before `start_ns`, as during its imports
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    main_thread: MainThread = field(default_factory=MainThread)
    unseen_frameworks: tuple[str, ...] = ()  # it imported them, and their ops are not recorded
    compiled: Compiled = field(default_factory=Compiled)

    def __post_init__(self) -> None:
        # Every source of processes comes through here: recordings, snapshots and traces.
        object.__setattr__(self, "command", masked(self.command))

    def __repr__(self) -> str:
        rank = "" if self.rank is None else f", rank {self.rank}"
        return f"<Process: pid {self.pid} on {self.host or 'an unknown host'}{rank}>"

    @property
    def event_count(self) -> int:
        """The number of events and samples that count toward the timeline's cap."""
        on_gpu = len(self.gpu.events) if self.gpu else 0
        samples = sum(len(counter.times_ns) for counter in self.counters)
        return len(self.timeline.events) + on_gpu + samples

    def without_measurements(self) -> Process:
        """Returns the process's description alone.

        Code that derives a process from others starts from this. A measurement that such code
        does not handle is then absent, rather than copied from the wrong period.
        """
        return Process(**{name: getattr(self, name) for name in _DESCRIPTION})

    def since(self, earlier: Process) -> Process:
        """Returns what was measured after an earlier reading of this process."""
        later = self._with_events_after(earlier.end_ns)
        start = self.checkpoints.steady_start
        return replace(
            self.without_measurements(),
            start_ns=max(self.start_ns, earlier.end_ns),
            startup_ns=self.startup_ns if earlier.end_ns <= self.start_ns else 0,
            ops=totals_since(self.ops, earlier.ops),
            ranges=totals_since(self.ranges, earlier.ranges),
            timeline=later.timeline,
            gpu=later.gpu.since(earlier.gpu) if later.gpu else None,
            counters=later.counters,
            breakdowns=self.breakdowns.since(earlier.breakdowns),
            op_counters=counters_since(self.op_counters, earlier.op_counters),
            memory=self.memory,
            stacks=later.stacks.since(earlier.stacks) if later.stacks else None,
            steps=self.steps.since(earlier.steps) if self.steps else None,
            loaders=waits_since(self.loaders, earlier.loaders),
            thread_times={
                thread: time.since(earlier.thread_times.get(thread))
                for thread, time in self.thread_times.items()
            },
            cpu_use=self.cpu_use.since(earlier.cpu_use),
            lost_events=self.lost_events - earlier.lost_events,
            main_thread=self.main_thread.since(
                earlier.main_thread, duration_ns=self.end_ns - earlier.end_ns
            ),
            checkpoints=Checkpoints(
                start.since(earlier) if start and start.end_ns > earlier.end_ns else None
            ),
            open_calls=self.open_calls,
            collectives_made=self.collectives_made,
            stall=self.stall,
        )

    def until(self, earlier: Process) -> Process:
        """Returns an earlier reading of this process, with the events that had ended by then."""
        end_ns = earlier.end_ns
        events = self.timeline.events.compress(self.timeline.ends_ns <= end_ns)
        gpu, stacks, steps = earlier.gpu, earlier.stacks, earlier.steps
        if gpu and self.gpu:
            work = self.gpu.events.compress(self.gpu.ends_ns <= end_ns)
            gpu = replace(gpu, works=self.gpu.works, origins=self.gpu.origins, events=work)
        if stacks and self.stacks:
            samples = self.stacks.intervals
            samples = samples.compress(samples["start_ns"] < end_ns)
            tables = {name: getattr(self.stacks, name) for name in ("frames", "nodes", "threads")}
            stacks = replace(stacks, **tables, intervals=samples)
        if steps and self.steps:
            slowest = tuple(step for step in self.steps.slowest if step.end_ns <= end_ns)
            steps = replace(steps, slowest=slowest, typical=self.steps.typical)
        return replace(
            earlier,
            **{name: getattr(self, name) for name in _DESCRIPTION if name != "end_ns"},
            timeline=replace(self.timeline, events=events),
            counters=tuple(counter.until(end_ns) for counter in self.counters),
            memory=self.memory,
            gpu=gpu,
            stacks=stacks,
            steps=steps,
        )

    def expired_until(self, time_ns: int) -> Process:
        """Drops the events that had ended by then, and marks that interval as expired."""
        kept = self._with_events_after(time_ns)
        if kept.event_count == self.event_count:
            return self
        earlier = (each.end_ns for each in self.timeline.missing if each.reason == "expired")
        until_ns = max(min(time_ns, self.end_ns), self.start_ns, *earlier)
        lost = (each for each in kept.timeline.missing if each.reason != "expired")
        missing = (Missing(self.start_ns, until_ns, "expired"), *lost)
        return replace(kept, timeline=replace(kept.timeline, missing=missing))

    def _with_events_after(self, time_ns: int) -> Process:
        return replace(
            self,
            timeline=self.timeline.ending_after(time_ns),
            gpu=self.gpu.ending_after(time_ns) if self.gpu else None,
            stacks=self.stacks.ending_after(time_ns) if self.stacks else None,
            counters=tuple(counter.after(time_ns) for counter in self.counters),
        )


def with_newest_events(processes: Sequence[Process], limit: int = MAX_EVENTS) -> list[Process]:
    """Drops the oldest events, until the processes have at most `limit` among them."""
    if sum(process.event_count for process in processes) <= limit:
        return list(processes)
    ends = np.concatenate([ns + each.wall_offset_ns for each in processes for ns in _ends_ns(each)])
    ends.partition(-limit - 1)
    newest_dropped = int(ends[-limit - 1])
    del ends
    return [each.expired_until(newest_dropped - each.wall_offset_ns) for each in processes]


def _ends_ns(process: Process) -> Iterator[NDArray[np.int64]]:
    yield process.timeline.ends_ns
    if process.gpu:
        yield process.gpu.ends_ns
    yield from (counter.times_ns for counter in process.counters)

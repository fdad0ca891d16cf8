"""Follows one process's segment."""

from __future__ import annotations

import os
import socket
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from opprof import procfs
from opprof.instrument import layout
from opprof.instrument.note_layout import NOTE_BYTES
from opprof.instrument.options import GPU_COUNTERS, STACKS
from opprof.model.keys import OpKey, RangeKey
from opprof.model.loaders import Loaders
from opprof.model.process import Process
from opprof.model.timeline import MAX_EVENTS
from opprof.model.totals import MAX_FIGURE
from opprof.model.warnings import CodedWarning, Warn
from opprof.sampler.checkpoints import Activity, Checkpointer
from opprof.sampler.gpu.sampler import GpuSampler
from opprof.sampler.memory import MemorySampler
from opprof.sampler.schedule import SHORTEST_PERIOD_NS, Schedule
from opprof.sampler.segment.breakdowns import BreakdownReader
from opprof.sampler.segment.compiles import read_compiled
from opprof.sampler.segment.events import Batch, EventReader
from opprof.sampler.segment.loaders import read_loaders
from opprof.sampler.segment.mapping import Segment
from opprof.sampler.segment.op_counters import read_op_counters
from opprof.sampler.segment.open_calls import OpenCallReader
from opprof.sampler.segment.steps import StepReader
from opprof.sampler.segment.time_slices import Slicer
from opprof.sampler.segment.totals import RowReader
from opprof.sampler.stacks.sampler import StackSampler
from opprof.sampler.system.environment import EnvironmentReader
from opprof.sampler.system.main_thread import MainThreadWatcher
from opprof.sampler.system.scheduler import ThreadTimes

_LIMITS = {
    layout.Loss.TOO_DEEP: layout.MAX_DEPTH,
    layout.Loss.TOO_MANY_THREADS: layout.MAX_THREADS,
    layout.Loss.NAME_CUT: layout.MAX_NAME_BYTES,
    layout.Loss.TOO_MANY_BLOCKS: layout.MAX_TENSOR_BLOCKS,
    layout.Loss.NOTES_FULL: NOTE_BYTES >> 10,
}


class ProcessCapture(NamedTuple):
    """A process at one moment. Any thread may call `with_events`, which is the slow part."""

    totals: Process
    with_events: Callable[[int], Process]  # takes how many of the newest events are wanted


class ProcessSampler:
    def __init__(self, segment: Segment, pid: int, identity: str | None = None) -> None:
        self.segment = segment
        self.pid = pid
        # Every viewer gets the same id from the agent, so their snapshots merge without doubling.
        self.id = identity or dict(segment.notes()).get("id") or uuid.uuid4().hex
        self._clock_lead_ns = procfs.clock_offset_ns(pid) - procfs.clock_offset_ns(os.getpid())
        self._epoch = segment.header("epoch")
        self._rows = RowReader(segment)
        self._events = EventReader(segment)
        self.gpu = GpuSampler(segment, pid, self._now_ns)
        self._breakdowns = BreakdownReader(segment, pid)
        self.open_calls = OpenCallReader(segment, self._breakdowns.site)
        self._stacks: StackSampler | None = None
        self._steps = StepReader(segment, self._rows, self._events.labels, self.gpu.work_between)
        self.thread_times = ThreadTimes(segment, pid, self._now_ns)
        self._op_counters = read_op_counters(segment)
        self._environment = EnvironmentReader(segment, pid)
        self._loaders: Loaders = {}
        self._memory = MemorySampler(segment, pid, self._breakdowns)
        self._slicer = Slicer()
        self._checkpointer = Checkpointer(self._measurements)
        self._watched_from_ns = self._now_ns()
        self._main_thread = MainThreadWatcher(pid, self._watched_from_ns)
        self._schedule = Schedule(self._watched_from_ns)
        self._activity = Activity(0, 0, 0, 0)
        self._just_run: set[int] = set()  # the threads that the last glance found new ops of
        self._end_ns = 0
        self._has_stopped_counting = False
        self.had_last_poll = False

    @property
    def has_missed_calls(self) -> bool:
        """Whether the agent switched off while it was watched, or a forked child ran unrecorded."""
        return self._has_stopped_counting or layout.Loss.UNSEEN_CHILD in self.segment.losses()

    @property
    def events_ended(self) -> int | None:
        """How many ops and ranges have ended. None once the agent has stopped telling."""
        return None if self._has_stopped_counting else self._events.count

    @property
    def is_warming_up(self) -> bool:
        return bool(self.segment.header("first_op_ns")) and not self.started_ns

    @property
    def is_ready(self) -> bool:
        """Whether an op that begins now is seen."""
        return not self.segment.is_switched_on or self._now_ns() > self.segment.header("ready_ns")

    def was_warming_up(self, at_ns: int) -> bool:
        """Returns whether the warm-up has left out ops since `at_ns`."""
        return self.is_warming_up or (
            bool(self.segment.header("warmup_ns")) and self.started_ns > at_ns
        )

    @property
    def started_ns(self) -> int:
        return self.segment.header("started_ns")

    def skip_earlier_events(self) -> None:
        self._events.skip_backlog()
        self.gpu.skip_backlog()
        self.thread_times.skip_backlog()

    def switch_on(self, requested: int, rate_hz: int) -> None:
        """Adds options to the running recording. `requested` has the bits of instrument.options."""
        self.segment.request_options(requested & ~GPU_COUNTERS)
        if requested & GPU_COUNTERS:
            self.segment.request_gpu_counters()
        if requested & STACKS and self._stacks is None:
            self._stacks = StackSampler(self.segment, self.pid, self._now_ns, rate_hz)

    @property
    def glance_period_ns(self) -> float:
        if self._needs_every_event:
            return SHORTEST_PERIOD_NS
        return self._schedule.glance_period_ns(self._now_ns())

    def glance(self) -> bool:
        """Reads the little that cannot wait, and returns whether a poll is due."""
        if not (rss_bytes := procfs.resident_bytes(self.pid)):
            return True  # it may have ended
        self._just_run = self._follow(alive=True, is_final=False)
        has_run_ops, now_ns = bool(self._just_run), self._now_ns()
        # A server's idle time and a GPU's load are sampled at glances, so those keep their rate.
        if not has_run_ops or self._main_thread.is_idle or self.gpu.is_in_use:
            self._schedule.note_break(now_ns)
        if self._checkpointer.is_due or self._schedule.is_poll_due(now_ns, has_run_ops=has_run_ops):
            return True
        self._memory.glance(now_ns, rss_bytes, has_run_ops=has_run_ops)
        return False

    def poll(self, *, alive: bool = True, is_last: bool = False) -> None:
        is_final = is_last or not alive
        self._rows.poll(writer_is_dead=not alive)
        self._steps.poll()
        self._breakdowns.poll(writer_is_dead=not alive)
        self._op_counters = read_op_counters(self.segment)
        just_run = self._just_run | self._follow(alive=alive, is_final=is_final)
        self._just_run = set()
        self.thread_times.poll(just_run if alive else ())
        if alive:
            self._environment.poll()
        self._memory.poll(self._now_ns(), alive=alive, has_run_ops=bool(just_run))
        if self.segment.header("epoch") == self._epoch:
            self._loaders = read_loaders(self.segment, self._end_ns)
        if alive and self.started_ns and self._slicer.is_due(self._end_ns):
            self._slicer.add(self._end_ns, self._rows.sums())
        if self._checkpointer.is_due and not is_final:
            self._checkpointer.take()
        self._schedule.note_poll(self._now_ns(), has_run_ops=bool(just_run))
        self.had_last_poll = is_final

    @property
    def _needs_every_event(self) -> bool:
        return self._stacks is not None or self.gpu.has_begun

    def _follow(self, *, alive: bool, is_final: bool) -> set[int]:
        """Keeps up with the process's progress, and returns the threads that have run ops."""
        self.gpu.fetch(writer_is_dead=not alive)
        ends_ns = self._events.poll()
        self.thread_times.note_ends(ends_ns)
        batches: list[Batch] = []
        if self._needs_every_event:
            batches = self._events.drain()
            self.gpu.process_events(batches, self._events.labels, is_final=is_final)
        else:
            self._events.skip()
        if self.gpu.last_end_ns:
            self._steps.collect_gpu_work(self._now_ns(), is_final=is_final)
        if alive:
            self._poll_main_thread(ends_ns)
        self._advance_end(alive=alive)
        if self._stacks is not None:
            self._stacks.poll(batches, is_final=is_final)
        if (started_ns := self.started_ns) and not is_final and self.pid != os.getpid():
            self._activity = self._read_activity(has_run_ops=bool(ends_ns))
            if ends_ns:
                self._schedule.note_ops(self._end_ns, self._activity)
                self._schedule.note_long_steps(self._steps.time_in_long_steps_ns())
            self._checkpointer.note(started_ns, self._end_ns, self._activity)
        return set(ends_ns)

    def _advance_end(self, *, alive: bool) -> None:
        if not self.segment.is_switched_on or self.segment.header("epoch") != self._epoch:
            self._has_stopped_counting = True
        # A dead process is known to have lived only until the last glance, or until its last op.
        is_counting = alive and not self._has_stopped_counting
        ends_ns = self._events.last_end_ns, self.gpu.last_end_ns
        self._end_ns = max(
            [self._now_ns() if is_counting else self._end_ns]
            + [each for each in ends_ns if each < MAX_FIGURE]
        )

    def collect_last_stacks(self) -> bool:
        """Takes py-spy's last samples, after the last poll. Returns False until they have come."""
        return self._stacks is None or self._stacks.collect_last()

    def totals(self) -> Process:
        """Returns the process as of the last poll, without the slices and the timeline."""
        process = self._measurements()
        before_ns = process.start_ns - self._watched_from_ns - self._main_thread.idle_before_ns
        return replace(
            process,
            startup_ns=max(before_ns, 0),
            open_calls=() if self._has_stopped_counting else self.open_calls.calls(self._now_ns()),
            collectives_made=self.open_calls.collectives_made,
            memory=self._memory.memory(),
            compiled=read_compiled(self.segment),
            checkpoints=self._checkpointer.checkpoints(process),
        )

    def _poll_main_thread(self, ends_ns: Mapping[int, int]) -> None:
        threads = self.segment.threads()
        entries = zip(threads["tid"].tolist(), threads["first_op_ns"].tolist(), strict=False)
        tids = {thread: tid for thread, (tid, first_op_ns) in enumerate(entries) if first_op_ns}
        latest = max(ends_ns.keys() & tids, key=ends_ns.__getitem__, default=None)
        latest_tid = None if latest is None else tids[latest]
        self._main_thread.poll(self._now_ns(), [*tids.values()], latest_tid)

    def _read_activity(self, *, has_run_ops: bool) -> Activity:
        steps = self.segment.part("steps")["sums"]
        first_step_ns, last_step_ns = int(steps["first_start_ns"]), int(steps["last_end_ns"])
        # Steps measure progress where there are any, and summing the calls reads every row.
        calls = (
            self._rows.live_calls() if has_run_ops and not last_step_ns else self._activity.calls
        )
        return Activity(self.segment.header("row_count"), calls, first_step_ns, last_step_ns)

    def _measurements(self) -> Process:
        times = self.thread_times.times()
        causes = (cause for each in times.values() for cause in each.pauses_ns)
        self._breakdowns.add_sources(cause.site for cause in causes if cause.site)
        process = replace(self._cpu_totals(), thread_times=times)
        process = self.gpu.added_to(process)
        if self._stacks is not None:
            process = self._stacks.added_to(process)
        steps = self._steps.steps(with_events=False)
        return replace(process, steps=steps, loaders=self._loaders)

    def capture(self) -> ProcessCapture:
        totals = self.totals()
        build_slices = self._slicer.capture(self._end_ns, self._rows.sums(), self._rows.keys)
        events = self._events.capture()
        of_kernel = self.thread_times.counters.series()
        add_gpu_events = self.gpu.capture_events()
        steps = self._steps.steps(with_events=True)
        stacks = totals.stacks
        if stacks is not None and self._stacks is not None:
            stacks = replace(stacks, intervals=self._stacks.intervals)

        def with_events(limit: int) -> Process:
            timeline, levels = events.read(limit)
            process = replace(totals, slices=build_slices(), steps=steps, stacks=stacks)
            process = replace(process, timeline=timeline, counters=(*levels, *of_kernel))
            return add_gpu_events(process)

        return ProcessCapture(totals, with_events)

    def process(self) -> Process:
        return self.capture().with_events(MAX_EVENTS)

    def _cpu_totals(self) -> Process:
        notes = self.segment.notes()

        def noted(wanted: str) -> list[str]:
            return [value for key, value in notes if key == wanted]

        def noted_number(wanted: str) -> int | None:
            numbers = [int(each) for each in noted(wanted) if each.isdecimal() and len(each) < 10]
            return numbers[-1] if numbers else None

        ops, ranges = self._rows.totals()
        versions = (framework.partition(" ") for framework in noted("framework"))
        return Process(
            id=self.id,
            pid=self.pid,
            host=socket.gethostname(),
            command=tuple(noted("argument")),
            epoch=self._epoch,
            rank=noted_number("rank"),
            world_size=noted_number("world_size"),
            frameworks={name: version for name, _, version in versions},
            environment=self._environment.environment(dict(notes), ops),
            unseen_frameworks=tuple(dict.fromkeys(noted("unseen"))),
            main_thread=self._main_thread.figures,
            wall_offset_ns=wall_offset_ns() - self._clock_lead_ns,
            start_ns=min(self.started_ns or self._end_ns, self._end_ns),
            end_ns=self._end_ns,
            threads=tuple(
                tid if owner_count == 1 and tid < 2**31 else None
                for tid, owner_count in self.segment.threads()[["tid", "owner_count"]].tolist()
            ),
            ops=ops,
            ranges=ranges,
            breakdowns=self._breakdowns.breakdowns(),
            op_counters=self._op_counters,
            cpu_use=self.thread_times.cpu_use.total,
            lost_events=self._events.lost,
            warnings=(
                *_agent_warnings(notes),
                *self._limit_warnings({*ops, *ranges}),
                *self._breakdowns.warnings(),
            ),
        )

    def _now_ns(self) -> int:
        return time.monotonic_ns() + self._clock_lead_ns

    def _limit_warnings(self, keys: set[OpKey | RangeKey]) -> Iterator[CodedWarning]:
        for loss, count in self.segment.losses().items():
            yield Warn[loss.name].of(count=count, limit=_LIMITS.get(loss))
        names = [name.text for name in self.segment.names()[: layout.OTHER_OPS + 1]]
        used = {key.op.name if isinstance(key, OpKey) else key.name for key in keys}
        used.update(key.range for key in keys if isinstance(key, OpKey) and key.range)
        for overflow in (*names[layout.OTHER_RANGES :][:1], *names[layout.OTHER_OPS :]):
            if overflow in used:
                yield Warn.TOTALS_FULL.of(row=overflow)


def _agent_warnings(notes: list[tuple[str, str]]) -> Iterator[CodedWarning]:
    for key, text in notes:
        kind, _, framework = key.partition(":")
        if kind == "not_hooked":
            yield Warn.NOT_HOOKED.of(failure=text, framework=framework)
        elif kind == "partly_hooked":
            yield Warn.PARTLY_HOOKED.of(limitation=text, framework=framework)
        elif kind == "warning":
            yield Warn.AGENT.of(note=text)


@cache
def wall_offset_ns() -> int:
    """Returns Unix time minus monotonic time. One value keeps a host's processes aligned."""
    return time.time_ns() - time.monotonic_ns()

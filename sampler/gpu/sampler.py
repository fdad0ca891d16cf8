"""Reads the GPU part of one process's segment at each poll."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.gpu.call_kinds import CallKind, call_kind
from opprof.instrument import gpu_layout
from opprof.model.arrays import groups, joined
from opprof.model.counters import DRAM, SM, TENSOR
from opprof.model.gpu import GPU_EVENT, UNKNOWN, Gpu
from opprof.model.process import Process
from opprof.model.timeline import Label, Missing
from opprof.model.warnings import Warn
from opprof.sampler.gpu import notes
from opprof.sampler.gpu.call_rows import with_call_rows
from opprof.sampler.gpu.calls import GpuCalls, with_calls
from opprof.sampler.gpu.counters import Series, SeriesKey
from opprof.sampler.gpu.coverage import GpuCoverage
from opprof.sampler.gpu.launches import Launches
from opprof.sampler.gpu.memory import GpuMemory
from opprof.sampler.gpu.nvml import NvmlReader
from opprof.sampler.gpu.ring import NO_LAUNCH, GpuRing, Kind
from opprof.sampler.gpu.work import GpuWork
from opprof.sampler.gpu.work_origins import WorkOrigins
from opprof.sampler.segment.events import Batch
from opprof.sampler.segment.mapping import Segment

_COUNTER_NAMES = (SM, TENSOR, DRAM)  # by gpu_layout.GpuCounter
# Work that was launched before an attach never gets a launch record.
_LAUNCH_TIMEOUT_S = 5.0
_MAX_WAITING = 1_000_000
_MAX_LOST_GAPS = 1000
_TOLERABLE_LOSS = 0.01  # beyond this, a gap between kernels may well be lost work
_ENDED = (gpu_layout.GpuState.FINISHED, gpu_layout.GpuState.UNAVAILABLE, gpu_layout.GpuState.FAILED)


class GpuSampler:
    def __init__(self, segment: Segment, pid: int, now_ns: Callable[[], int]) -> None:
        self._segment, self._now_ns = segment, now_ns
        self._ring = GpuRing(segment)
        self._launches = Launches()
        self._calls = GpuCalls()
        self._work = GpuWork()
        self._series = Series()
        self._memory = GpuMemory(self._series)
        self._coverage = GpuCoverage()
        self._origins = WorkOrigins(self._launches, self._calls)
        self._nvml = NvmlReader(self._series)
        self._unnoticed_cuda = notes.UnnoticedCuda(pid)
        self._fetched: list[NDArray[np.void]] = []
        # Work, with a deadline for its launch.
        self._waiting: list[tuple[float, NDArray[np.void]]] = []
        self._missing: list[Missing] = []
        self._call_kinds: list[CallKind] = []  # by name
        self._watermark_ns = self._fetched_until_ns = self._last_sample_ns = 0
        self._counts_from_ns = 0
        self._cupti_losses = 0
        self._has_stopped = self._was_cut_off = False

    @property
    def last_end_ns(self) -> int:
        return max(self._work.last_end_ns, self._watermark_ns, self._last_sample_ns)

    @property
    def last_work_end_ns(self) -> int:
        return self._work.last_end_ns

    @property
    def has_begun(self) -> bool:
        return bool(self._ring.field("name_count"))

    @property
    def is_in_use(self) -> bool:
        """Whether the program has started CUDA, even if CUPTI cannot record it."""
        idle_states = gpu_layout.GpuState.OFF, gpu_layout.GpuState.WAITING
        return self._ring.field("state") not in idle_states

    def skip_backlog(self) -> None:
        self._ring.skip_backlog()
        self._counts_from_ns = self._now_ns()

    def fetch(self, *, writer_is_dead: bool) -> None:
        """Copies the new GPU records.

        Call it before the threads' events are read, so that those include every op that ended
        before the watermark.
        """
        if not self.has_begun:
            return
        state = self._ring.field("state")
        self._has_stopped = state in _ENDED
        self._was_cut_off = writer_is_dead and state == gpu_layout.GpuState.RECORDING
        self._fetched_until_ns = self._ring.field("complete_ns")
        records, follows_a_loss = self._ring.read()
        losses = self._ring.field("dropped") + self._ring.field("broken_buffers")
        if follows_a_loss or losses != self._cupti_losses:
            self._cupti_losses = losses
            has_next = follows_a_loss and len(records)
            self._notice_loss(int(records["start_ns"][0]) if has_next else self._now_ns())
        if len(records):
            self._fetched.append(records)

    def process_events(
        self, batches: Sequence[Batch], labels: Callable[[], tuple[Label, ...]], *, is_final: bool
    ) -> None:
        """Attributes the fetched work to ops and ranges, using the threads' new events."""
        if not self.has_begun:
            return
        if not self._has_stopped or self._fetched or self._waiting:
            self._attribute(batches, labels, is_final=is_final or self._has_stopped)
        if not self._fetched:
            held_ns = (int(records["start_ns"].min()) for _, records in self._waiting)
            self._coverage.complete_ns = min([self._fetched_until_ns, *held_ns])

    def look_from_outside(self) -> None:
        """Samples NVML, and checks for CUDA use that the collector missed. For viewers only."""
        state = self._ring.field("state")
        if state == gpu_layout.GpuState.WAITING:
            self._unnoticed_cuda.check()
        elif self.is_in_use and self._nvml.is_due and self._segment.header("started_ns"):
            noted = self._segment.notes()
            has_cupti = state in (gpu_layout.GpuState.RECORDING, gpu_layout.GpuState.FINISHED)
            is_sampling = has_cupti and self._segment.part("control")["wants_gpu_counters"]
            refused = notes.counter_refusals(noted)
            for ordinal, device in notes.devices(noted).items():
                with_load = not is_sampling or ordinal in refused
                self._nvml.sample(ordinal, device.uuid, self._now_ns(), with_load=with_load)

    def work_between(self, start_ns: int, end_ns: int) -> Gpu | None:
        """Returns the work in a window, or None unless all of it is known."""
        if any(each.start_ns < end_ns and each.end_ns > start_ns for each in self._missing):
            return None
        if self._coverage.unobserved(start_ns, end_ns):
            return None
        return self._work.between(start_ns, end_ns, tuple(self._launches.origins))

    def added_to(self, process: Process) -> Process:
        noted = self._segment.notes()
        origins = tuple(self._launches.origins)
        gpu = self._work.gpu(origins, self._ring.overwritten)
        process = self._launches.rows.added_to(process)
        absence, is_a_fault = notes.why_no_gpu(self._ring, noted, self._unnoticed_cuda.is_found)
        # A launcher imports the framework too, and may start CUDA just to count the devices.
        is_refused = self._ring.field("state") > gpu_layout.GpuState.FINISHED
        is_idle_helper = not (process.ops or self._waiting or is_refused)
        start_ns = min(process.start_ns, self._work.first_start_ns or process.start_ns)
        devices = notes.devices(noted)
        is_in_use = gpu is not None or (is_refused and bool(devices))
        unobserved = self._coverage.unobserved(start_ns, process.end_ns) if is_in_use else ()
        is_missed = gpu is None and is_a_fault and not is_idle_helper
        warnings = (
            *([Warn.GPU_NOT_RECORDED.of(reason=absence)] if is_missed else []),
            *notes.losses(
                self._ring, self._launches.without_spans, self._origins.unattributed_graph_work
            ),
            *(notes.interruptions(self._ring, noted, unobserved) if gpu else ()),
            *([Warn.GPU_CUT_OFF.of()] if gpu and self._was_cut_off else []),
            *notes.counter_warnings(noted, self._nvml.sources),
        )
        return replace(
            process,
            start_ns=start_ns,
            threads=self._calls.with_other_threads(process.threads),
            lost_events=process.lost_events + self._ring.lost,
            warnings=(*process.warnings, *warnings),
            gpu=None if gpu is None else replace(gpu, allocations=dict(self._memory.allocations)),
            gpu_is_partial=gpu is not None and self._is_partial(gpu),
            gpu_unobserved=unobserved,
            gpu_was_interrupted=gpu is not None and notes.was_interrupted(self._ring),
            why_no_gpu="" if gpu else absence,
            counters=(*process.counters, *self._series.counters(only_newest=True)),
            device_names={each: device.name for each, device in devices.items()},
        )

    def capture_events(self) -> Callable[[Process], Process]:
        """Returns a function that adds the events so far to a process, on any thread."""
        work = tuple(self._work.events)
        calls = tuple(self._calls.recent.batches)
        row_calls = tuple(self._launches.rows.recent.batches)
        names = tuple(self._ring.names())
        missing = tuple(self._missing)
        series = self._series.copy()

        def add_events(process: Process) -> Process:
            timeline = with_calls(with_call_rows(process.timeline, row_calls), calls, names)
            return replace(
                process,
                timeline=replace(timeline, missing=(*timeline.missing, *missing)),
                gpu=replace(process.gpu, events=joined(work, GPU_EVENT)) if process.gpu else None,
                counters=(*process.counters, *series.counters(only_newest=False)),
            )

        return add_events

    def _attribute(
        self, batches: Sequence[Batch], labels: Callable[[], tuple[Label, ...]], *, is_final: bool
    ) -> None:
        self._launches.add_spans(batches)
        self._calls.update_threads(self._segment.threads()["tid"].tolist())
        # No launch can be placed until the next watermark, and larger batches cost less.
        if is_final or (self._fetched and (self._fetched[-1]["kind"] == Kind.WATERMARK).any()):
            if self._fetched:
                records = joined(self._fetched, self._fetched[0].dtype)
                self._origins.add_records(records, labels())
                self._dispatch(records)
                self._fetched.clear()
            self._launches.place(labels(), is_final=is_final)
            self._join(is_final=is_final)

    def _is_partial(self, gpu: Gpu) -> bool:
        """Returns whether work is missing at unknown times."""
        field = self._ring.field
        absent = field("dropped") + field("untimed") - field("unfinished")
        present = sum(totals.whole.calls for totals in gpu.totals.values())
        # The record of a pause may be among those that were overwritten.
        may_lack_a_pause = field("pauses") > 0 and self._ring.lost > 0
        return absent > present * _TOLERABLE_LOSS or field("silences") > 0 or may_lack_a_pause

    def _notice_loss(self, until_ns: int) -> None:
        self._memory.notice_loss()
        since_ns = self._watermark_ns or self._segment.header("started_ns")
        self._missing = [
            *self._missing[-_MAX_LOST_GAPS:],
            Missing(since_ns, until_ns, "lost"),
        ]

    def _dispatch(self, records: NDArray[np.void]) -> None:
        """Passes each kind of record to the part that handles it."""
        kinds = records["kind"]
        self._work.add_names(self._ring.names())
        self._advance_watermark(records.compress(kinds >= Kind.OPEN_OP))
        self._coverage.add_gaps(gaps := records.compress(kinds == Kind.UNOBSERVED))
        if len(gaps) and self._ring.field("pauses"):
            self._memory.notice_loss()
        self._coverage.notice_work(records["start_ns"].compress(kinds <= Kind.MEMSET))
        calls = records.compress(kinds == Kind.CALL)
        launches = self._calls.launches(calls)
        started_ns = self._segment.header("started_ns") or 2**62
        counts = launches["start_ns"] >= (started_ns if self._segment.header("warmup_ns") else 0)
        new_names = self._ring.names()[len(self._call_kinds) :]
        self._call_kinds += (
            call_kind(name.text) if name.kind == Kind.CALL else CallKind.OTHER for name in new_names
        )
        call_kinds = np.array(self._call_kinds, np.uint8)[calls["name"]]
        call_kinds[~counts | (launches["start_ns"] < self._counts_from_ns)] = CallKind.OTHER
        launches["correlation"][launches["correlation"] == NO_LAUNCH] = UNKNOWN
        self._launches.add(launches, call_kinds)
        self._calls.recent.add(launches.compress(counts), calls["name"][counts])
        self._memory.add_to_lanes(records[(kinds == Kind.ALLOCATION) | (kinds == Kind.FREE)])
        launched = records.compress((kinds <= Kind.FREE) & (kinds != Kind.CALL))
        if len(launched):
            self._waiting.append((time.monotonic() + _LAUNCH_TIMEOUT_S, launched))
        samples = records[(kinds == Kind.COUNTER) & (records["name"] < len(_COUNTER_NAMES))]
        ends_ns = samples["start_ns"] + samples["duration_ns"]
        self._last_sample_ns = int(ends_ns.max(initial=self._last_sample_ns))
        for (device, name), members in groups([samples["device"], samples["name"]]):
            key = SeriesKey(_COUNTER_NAMES[name], "%", device, "CUPTI")
            percents = samples["bytes"][members] / gpu_layout.COUNTER_SCALE
            self._series.add(key, samples["start_ns"][members].astype(np.int64), percents)

    def _advance_watermark(self, reports: NDArray[np.void]) -> None:
        ends = np.flatnonzero(reports["kind"] == Kind.WATERMARK)
        if len(ends):
            self._watermark_ns = int(reports["start_ns"][ends[-1]])
            first = ends[-2] + 1 if len(ends) > 1 else 0
            self._launches.set_watermark(self._watermark_ns, reports[first : ends[-1]])

    def _join(self, *, is_final: bool) -> None:
        """Matches waiting work to its launches, and adds what has one or has timed out."""
        waiting, self._waiting = self._waiting, []
        is_crowded = sum(len(records) for _, records in waiting) > _MAX_WAITING
        for deadline, records in waiting:
            is_due, launches = self._launches.find(records["correlation"].astype(np.int64))
            launches["start_ns"][~is_due] = UNKNOWN
            is_due |= records["correlation"] == NO_LAUNCH
            if is_final or is_crowded or time.monotonic() > deadline:
                is_due[:] = True
            elif not is_due.all():
                self._waiting.append((deadline, records.compress(~is_due)))
            # CUPTI may deliver work from before a profile() block only within it.
            has_launch = launches["start_ns"] != UNKNOWN
            began_ns = np.where(
                has_launch, launches["start_ns"], records["start_ns"].view(np.int64)
            )
            is_due &= began_ns >= self._counts_from_ns
            if not is_due.any():
                continue
            work = is_due & (records["kind"] <= Kind.MEMSET)
            own, own_launches = records.compress(work), launches[work]
            self._launches.count_blocking_copies(own_launches, self._work.directions(own))
            indexes, sizes = self._origins.refine(
                own, own_launches, self._work.are_of_collectives(own)
            )
            self._origins.count_unattributed(own, indexes)
            origins = tuple(self._launches.origins)
            self._work.add(own, launches["start_ns"][work], indexes, sizes, origins)
            memory = is_due & ~work
            self._memory.add_to_origins(records[memory], launches["origin"][memory], origins)

"""opprof's own Chrome export. It has a run's timeline, and so the totals of that alone."""

from __future__ import annotations

import re
import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.spans.index import Track
from opprof.analysis.steps.pauses import pauses_in
from opprof.formats.export import description
from opprof.formats.export.description import Description
from opprof.formats.traces import fields
from opprof.formats.traces.events import Event, Events, Identifier, identifier, pack_span
from opprof.formats.traces.gpu_events import GpuEvents
from opprof.formats.traces.json_stream import Malformed
from opprof.formats.traces.tools.reader import Handlers, Metadata, Reader, ignore
from opprof.model.arrays import groups
from opprof.model.gpu import GPU_KINDS, UNKNOWN, Gpu, GpuKind, collective_bytes_of, totals_of
from opprof.model.process import Process
from opprof.model.thread_time import PAUSE_KINDS, PauseCause, ThreadTime
from opprof.model.timeline import Label, SpanKind, Timeline
from opprof.model.totals import PHASES
from opprof.model.warnings import CodedWarning, Warn

_ORIGIN = np.dtype([("pid", np.int64), ("origin", np.int64)])
_pack_origin = struct.Struct("=qq").pack
_ON_A_DEVICE = re.compile(r"GPU (\d{1,4}) (.*)", re.DOTALL)
_MAX_FRAMEWORK_BYTES = 32


class ExportReader(Reader):
    framework = "user"
    has_raw_calls = False

    def __init__(self, events: Events) -> None:
        super().__init__(events)
        self._processes: dict[Identifier, Description] = {}
        self._tracks: dict[tuple[Identifier, Identifier], int] = {}  # the thread of each
        self._gaps: dict[tuple[Identifier, int], list[int]] = {}
        self._count = 0
        self._calls_held: Counter[Identifier] = Counter()
        # Each event names its origin, so none goes through the attribution of a trace's GPU work.
        self._gpu, self._origins = GpuEvents(), bytearray()
        self._work: dict[int, NDArray[np.void]] = {}

    @staticmethod
    def recognises(event: Event, metadata: Metadata) -> bool:
        return event.get("name") == "process_name" and description.KEY in event["args"]

    def by_category(self) -> Handlers:
        kinds: tuple[SpanKind, ...] = ("op", "range", "phase", "call", "pause")
        return {
            **{kind: partial(self._add_span, kind) for kind in kinds},
            **{kind: partial(self._add_work, kind) for kind in GPU_KINDS},
            **dict.fromkeys(("arrival", "missing", "sampled"), ignore),
        }

    def by_type(self) -> Handlers:
        return {"M": self._add_track, "C": self._add_sample}

    def end(self, *, nested: bool) -> bool:
        work, launches_ns = self._gpu.take()
        origins = np.frombuffer(self._origins, _ORIGIN)
        work["launch_ns"], work["origin"] = launches_ns, origins["origin"]
        self._work = {pid: work[members] for (pid,), members in groups([origins["pid"]])}
        self.events.notes += self._gpu.warnings()
        return all(each.nested for each in self._processes.values())

    def pids(self) -> list[Identifier]:
        return list(self._processes)

    def threads_of(self, pid: Identifier) -> list[Identifier]:
        return list(range(len(self._processes[pid].process.threads)))

    def finish(self, process: Process, metadata: Metadata) -> Process:
        described, _, calls_made, open_calls = self._processes[process.pid]
        missing = described.timeline.missing
        expired_ns = [each.end_ns for each in missing if each.reason == "expired"]
        start_ns = max([described.start_ns, *expired_ns])
        is_partial = bool(missing) or self._calls_held[process.pid] != calls_made
        warnings = described.warnings
        if is_partial and Warn.EXPORT_PARTIAL.code not in (each.code for each in warnings):
            warnings += (self._partial_warning(),)
        if open_calls:
            warnings += (Warn.EXPORT_OPEN_CALLS.of(pid=described.pid),)
        has_gaps = any(each.reason == "lost" for each in missing)
        timeline = replace(process.timeline, missing=missing)
        return replace(
            described,
            start_ns=start_ns,
            end_ns=max(described.end_ns, start_ns),
            wall_offset_ns=process.wall_offset_ns,
            ops=process.ops,
            ranges=process.ranges,
            # Where events were lost, slices and steps would seem to have had fewer calls.
            slices=described.slices if has_gaps else process.slices,
            steps=None if has_gaps else process.steps,
            loaders=process.loaders,
            timeline=timeline,
            counters=process.counters,
            gpu=self._gpu_of(process.pid, described.gpu),
            thread_times=dict(_thread_times(described, timeline, start_ns)),
            warnings=warnings,
            complete=None if is_partial and described.complete else described.complete,
            # Its steady state is found anew, so a diff must not compare its length with a run's.
            is_whole_run=False,
        )

    def _partial_warning(self) -> CodedWarning:
        """Returns the same warning for every process, so that it is shown once."""
        held, made = self._calls_held.total(), sum(each.calls for each in self._processes.values())
        reason = f"it has {held:,} events of ops, and the run made {made:,} calls"
        return Warn.EXPORT_PARTIAL.of(reason="it has gaps" if held == made else reason)

    def _gpu_of(self, pid: int, described: Gpu | None) -> Gpu | None:
        if described is None:
            return None
        events = self._work.get(pid, described.events)
        works, origins = tuple(self._gpu.works), described.origins
        sizes = collective_bytes_of(events, origins)
        return Gpu(totals_of(events, works, origins), works, origins, events, {}, sizes)

    def _add_track(self, event: Event) -> None:
        pid, args = fields.number(event["pid"]), event["args"]
        if event["name"] == "process_name":
            try:
                if pid is None or pid < 0 or pid in self._processes:
                    raise ValueError(pid)
                described = self._processes[pid] = description.parse(args[description.KEY])
            except fields.BAD_VALUE:
                raise Malformed("the description of a process is not valid") from None
            self.events.spans[pid] = {}
            for thread in range(len(described.process.threads)):
                self.events.thread(pid, thread)
                gaps = described.process.timeline.missing
                if spans := [each[:2] for each in gaps if each.thread in (None, thread)]:
                    self._gaps[pid, thread] = _edges_ns(spans)
        elif event["name"] == "thread_name" and "thread" in args and pid is not None:
            count = len(self._processes[pid].process.threads)
            if (thread := fields.integer(args["thread"], count, UNKNOWN)) != UNKNOWN:
                self._tracks[pid, identifier(event["tid"])] = thread

    def _add_span(self, kind: SpanKind, event: Event) -> None:
        start_ns, duration_ns = fields.start_and_duration_ns(event)
        pid, tid = event["pid"], event["tid"]
        if (pid, tid) not in self._tracks:
            pid, tid = identifier(pid), identifier(tid)
        thread = self._tracks[pid, tid]
        framework = (event.get("args") or {}).get("framework", "user" if kind == "range" else "")
        label = self.events.label(event["name"], (kind, framework), _label)
        # An op that reaches into a gap may lack phases or inner ops, which would count as `other`.
        gaps = self._gaps.get((pid, thread)) if kind == "op" else None
        if gaps and _reaches_into(gaps, start_ns, start_ns + duration_ns):
            return
        self._count += 1  # the file has outer spans first
        spans = self.events.thread(pid, thread)
        spans += pack_span(start_ns, duration_ns, self._count, label)
        self._calls_held[pid] += kind == "op"

    def _add_work(self, kind: GpuKind, event: Event) -> None:
        args, pid = event["args"], identifier(event["pid"])
        gpu = self._processes[pid].process.gpu
        origin = fields.integer(args["origin"], len(gpu.origins) if gpu else 0, UNKNOWN)
        if origin == UNKNOWN:
            raise ValueError(origin)
        start_ns, _ = fields.start_and_duration_ns(event)
        delay_ns = fields.number(args.get("launch_delay_ns"))
        translated = {
            **{name: args.get(name) for name in ("bytes", "device", "stream")},
            **{name: str(args.get(name)).split(" x ") for name in ("grid", "block")},
            "fromDevice": str(args.get("source")).removeprefix("GPU "),
            "toDevice": str(args.get("destination")).removeprefix("GPU "),
        }
        # The column of correlation ids is free, and carries the time of the launch.
        if delay_ns is not None and abs(delay_ns) < fields.MAX_TIME_NS:
            translated["correlation"] = start_ns - delay_ns
        self._gpu.add(kind, event | {"args": translated})
        self._origins += _pack_origin(pid, origin)

    def _add_sample(self, event: Event) -> None:
        [(unit, value)] = event["args"].items()
        name, device = fields.text(event["name"]), None
        if found := _ON_A_DEVICE.fullmatch(name):
            name, device = found[2], int(found[1])
        unit = "" if unit == "value" else fields.text(unit)
        self.events.counters.add(event, name, value, unit=unit, device=device)


def _edges_ns(gaps: list[tuple[int, int]]) -> list[int]:
    """Returns the starts and ends of the gaps in turn, with those that overlap joined."""
    edges_ns: list[int] = []
    for start_ns, end_ns in sorted(each for each in gaps if each[1] > each[0]):
        if edges_ns and start_ns <= edges_ns[-1]:
            edges_ns[-1] = max(edges_ns[-1], end_ns)
        else:
            edges_ns += start_ns, end_ns
    return edges_ns


def _reaches_into(edges_ns: list[int], start_ns: int, end_ns: int) -> bool:
    after = bisect_right(edges_ns, start_ns)
    return after % 2 == 1 or (after < len(edges_ns) and edges_ns[after] < end_ns)


def _label(name: str, listed_as: tuple[SpanKind, str]) -> Label:
    kind, framework = listed_as
    if (kind == "phase" and name not in PHASES) or (
        kind == "pause" and framework not in PAUSE_KINDS
    ):
        raise ValueError(name)
    if kind == "op" and not framework:
        raise ValueError(name)
    return Label(name, kind, fields.text(framework, _MAX_FRAMEWORK_BYTES))


def _thread_times(
    described: Process, timeline: Timeline, start_ns: int
) -> Iterator[tuple[int, ThreadTime]]:
    """Yields the time for which each thread's events are held, and its pauses."""
    times = described.thread_times
    if not times and timeline.missing:
        whole = ThreadTime(described.start_ns, described.end_ns)
        times = dict.fromkeys(range(len(described.threads)), whole)
    for thread, time in times.items():
        first_ns = max(time.start_ns, start_ns)
        last_ns = max(time.end_ns, first_ns)
        pauses_ns = {
            PauseCause(kind, label.name): ns
            for label, ns in pauses_in(timeline, thread, first_ns, last_ns).items()
            for kind in PAUSE_KINDS
            if kind == label.framework
        }
        if gaps := [each[:2] for each in timeline.missing if each.thread in (None, thread)]:
            # Where events were lost the thread was not between ops, so that time is left out. The
            # scheduler's figures are for the whole run, and do not hold for the rest.
            lost_ns = Track.of(gaps).covered_between(first_ns, last_ns)
            time = ThreadTime(first_ns + lost_ns, last_ns)
        yield thread, time._replace(pauses_ns=pauses_ns)

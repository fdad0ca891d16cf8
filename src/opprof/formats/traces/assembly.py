"""Builds processes from a trace's events."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.gpu.attribution import LAUNCH, attribute
from opprof.formats.text import plural
from opprof.formats.traces import fields
from opprof.formats.traces.events import Events, Identifier
from opprof.formats.traces.origins import trace_breakdowns
from opprof.formats.traces.steps import loaders_of, steps_of
from opprof.formats.traces.threads import Labels, ThreadSpans
from opprof.formats.traces.tools.reader import Metadata, Reader
from opprof.model.arrays import groups, indexes_in
from opprof.model.counters import CounterSeries
from opprof.model.gpu import UNKNOWN
from opprof.model.keys import OpName
from opprof.model.process import TRACE_ID, OpSlices, Process, Slices
from opprof.model.timeline import EVENT, Timeline
from opprof.model.warnings import Warn

_SLICES = 64
_SECOND_NS = 10**9


def assemble(reader: Reader, metadata: Metadata, *, nested: bool) -> tuple[Process, ...]:
    """Builds one process for each pid with CPU events. Consumes the events, and adds notes."""
    events = reader.events
    if not events.found_any:
        return ()
    labels = Labels(reader)
    parts = [_ProcessBuilder(reader, pid, labels, nested=nested) for pid in reader.pids()]
    _assign_gpu_work(reader, parts)
    by_pid = {part.process.pid: part for part in parts}
    for pid, counter in events.counters.take():
        (parts[0] if pid is None else by_pid.get(pid, parts[0])).counters.append(counter)
    return tuple(reader.finish(_with_metadata(each.finish(), metadata), metadata) for each in parts)


class _ProcessBuilder:
    """Collects the parts of one process."""

    def __init__(self, reader: Reader, pid: Identifier, labels: Labels, *, nested: bool) -> None:
        events, tids = reader.events, reader.threads_of(pid)
        packed = events.spans.get(pid, {})
        # A trace has no epochs, so a hash of its content serves as one. A trace that is given twice
        # then counts once, while the traces of several steps of one process add up.
        self._hash = hashlib.blake2b(repr(labels.all).encode(), digest_size=7)
        for tid in tids:
            self._hash.update(packed[tid])
        details = events.details
        threads = [
            ThreadSpans(packed[tid], index, labels, reader, nested=nested)
            for index, tid in enumerate(tids)
        ]
        layer_calls = [details.layer_calls[id(packed[tid])] for tid in tids]
        breakdowns = trace_breakdowns(threads, layer_calls, details, labels)
        ops = {key: totals for each in threads for key, totals in each.op_totals().items()}
        ranges = {key: totals for each in threads for key, totals in each.range_totals().items()}
        slices, steps = _slices(threads, labels), steps_of(threads, labels)
        self.launches = _joined([each.launches for each in threads], LAUNCH)
        columns = [
            column
            for each in threads
            for column in (
                *(each.range_events, each.op_events, each.phase_events),
                *(each.call_events, each.pause_events),
            )
        ]
        del threads
        names = {
            index: name
            for index, tid in enumerate(tids)
            if (name := events.thread_names.get((pid, tid), tid if isinstance(tid, str) else ""))
        }
        command = events.process_names.get(pid, pid if isinstance(pid, str) else "")
        self.counters: list[CounterSeries] = []
        self.process = Process(
            id=str(pid),
            pid=fields.integer(pid, 2**63, 0),
            host="",
            command=(command,) if command else (),
            frameworks={reader.framework: ""},
            threads=tuple(tid if isinstance(tid, int) else None for tid in tids),
            thread_names=names,
            ops=ops,
            ranges=ranges,
            slices=slices,
            steps=steps,
            loaders=loaders_of(ranges),
            breakdowns=breakdowns,
            timeline=Timeline(labels.all, _joined(columns, EVENT)),
        )

    def finish(self) -> Process:
        process = self.process
        starts_ns = [process.timeline.events["start_ns"]]
        ends_ns = [process.timeline.ends_ns]
        if process.gpu:
            starts_ns.append(process.gpu.events["start_ns"])
            ends_ns.append(process.gpu.ends_ns)
            self._hash.update(ends_ns[-1].data)
        return replace(
            process,
            epoch=int.from_bytes(self._hash.digest(), "big"),
            start_ns=min((int(each.min()) for each in starts_ns if len(each)), default=0),
            end_ns=max((int(each.max()) for each in ends_ns if len(each)), default=0),
            counters=tuple(self.counters),
        )


def _joined(columns: list[NDArray[np.void]], dtype: np.dtype[np.void]) -> NDArray[np.void]:
    """Concatenates the arrays, emptying the list as it goes so that memory is not doubled."""
    joined = np.empty(sum(map(len, columns)), dtype)
    end = len(joined)
    while columns:
        column = columns.pop()
        joined[end - len(column) : end] = column
        end -= len(column)
    return joined


def _slices(threads: Sequence[ThreadSpans], labels: Labels) -> Slices:
    """Sums the ops over equal slices of the time in which they ended."""
    threads = [each for each in threads if len(each.op_events)]
    if not threads:
        return Slices()
    ends_ns = [each.op_events["start_ns"] + each.op_events["duration_ns"] for each in threads]
    first_ns, last_ns = min(int(ns.min()) for ns in ends_ns), max(int(ns.max()) for ns in ends_ns)
    bounds_ns = sorted(
        {first_ns + (last_ns - first_ns) * n // _SLICES for n in range(1, _SLICES + 1)}
    )
    sums: dict[int, NDArray[np.int64]] = {}
    for thread, thread_ends_ns in zip(threads, ends_ns, strict=True):
        for (label,), members in groups([thread.op_events["label"]]):
            slice_of = np.searchsorted(bounds_ns, thread_ends_ns[members])
            calls, total_ns, self_ns = sums.setdefault(
                label, np.zeros((3, len(bounds_ns)), np.int64)
            )
            np.add.at(calls, slice_of, 1)
            np.add.at(total_ns, slice_of, thread.op_events["duration_ns"][members])
            np.add.at(self_ns, slice_of, thread.self_ns[members])
    ops = {
        OpName(labels.all[label].name, labels.all[label].framework): OpSlices(
            *map(tuple, columns.tolist())
        )
        for label, columns in sums.items()
    }
    return Slices(tuple(bounds_ns), ops)


def _assign_gpu_work(reader: Reader, parts: Sequence[_ProcessBuilder]) -> None:
    events = reader.events
    work, correlations = events.gpu.take()
    cpu_starts_ns = parts[0].process.timeline.events["start_ns"]
    # CUPTI writes 0 for work that it could not time, which is then long before everything else.
    untimed = work["start_ns"] == 0
    if untimed.any() and len(cpu_starts_ns) and cpu_starts_ns.min() > _SECOND_NS:
        count = plural(int(untimed.sum()), "GPU event")
        events.notes.append(Warn.TRACE_UNTIMED_WORK.of(events=count))
        work, correlations = work[~untimed], correlations[~untimed]
    if not len(work) and any(len(part.launches) for part in parts):
        events.notes.append(Warn.TRACE_NO_GPU_WORK.of(remedy=reader.gpu_remedy))
    for part, chosen in _owners(events, parts, correlations):
        own, described = work[chosen], list(events.gpu.collectives)
        kernels = np.flatnonzero(own["origin"])
        collectives = [
            (collective, kernels[members])
            for (index,), members in groups([own["origin"][kernels]])
            if (collective := described[index])
        ]
        works, timeline = tuple(events.gpu.works), part.process.timeline
        gpu = attribute(
            own, works, correlations[chosen], part.launches, timeline, collectives=collectives
        )
        part.process = replace(part.process, gpu=gpu)
    for part in parts:
        del part.launches


def _owners(
    events: Events, parts: Sequence[_ProcessBuilder], correlations: NDArray[np.int64]
) -> Iterator[tuple[_ProcessBuilder, NDArray[np.intp] | slice]]:
    """Yields each process's GPU events, found through the calls that launched them."""
    if len(parts) == 1 and len(correlations):
        yield parts[0], slice(None)
        return
    owners, claims = np.zeros((2, len(correlations)), np.int32)
    for index, part in enumerate(parts):
        launched = indexes_in(part.launches["correlation"], correlations) >= 0
        owners[launched] = index
        claims += launched
    if (is_ambiguous := claims > 1).any():
        owners[is_ambiguous], correlations[is_ambiguous] = 0, UNKNOWN
        count = plural(int(is_ambiguous.sum()), "GPU event")
        events.notes.append(Warn.TRACE_SHARED_IDS.of(events=count))
    for (index,), members in groups([owners]):
        yield parts[index], members


def _with_metadata(process: Process, metadata: Metadata) -> Process:
    job, devices = metadata.get("distributedInfo"), metadata.get("deviceProperties")
    rank = fields.integer(job.get("rank"), 2**31, UNKNOWN) if isinstance(job, dict) else UNKNOWN
    host = fields.text(name) if isinstance(name := metadata.get("host_name"), str) else ""
    device_names = {
        index: fields.text(device["name"])
        for device in (devices if isinstance(devices, list) else ())
        if isinstance(device, dict)
        and isinstance(device.get("name"), str)
        and (index := fields.integer(device.get("id"), 2**15, UNKNOWN)) != UNKNOWN
    }
    return replace(
        process,
        id=f"{TRACE_ID}{host} {rank} {process.id}",
        host=host,
        complete=True,
        rank=None if rank == UNKNOWN else rank,
        wall_offset_ns=fields.integer(metadata.get("baseTimeNanoseconds"), fields.MAX_TIME_NS, 0),
        device_names=device_names,
    )

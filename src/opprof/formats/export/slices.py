"""One process's events as the slices that trace viewers draw, with the arrows between them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.spans.nesting import NONE, Nesting
from opprof.formats.export.names import device_name, thread_name
from opprof.model.arrays import groups, indexes_in, rows
from opprof.model.gpu import HOST, UNKNOWN, Gpu
from opprof.model.process import Process
from opprof.model.stacks import Stacks

_OUTERMOST_FIRST = ("range", "op", "phase", "call", "pause")


class Slice(NamedTuple):
    start_ns: int
    duration_ns: int
    name: str
    category: str
    arguments: Mapping[str, int | str] = {}
    arrows_out: Sequence[int] = ()
    arrows_in: Sequence[int] = ()
    identity: Mapping[str, int | str] = {}  # further arguments, with which opprof reads it back


class ExportLane(NamedTuple):
    name: str
    slices: Iterator[Slice]  # by their start, each after those around it
    thread: int | None = None  # an index into Process.threads, for a CPU lane
    is_stack: bool = False


class ProcessSlices:
    def __init__(self, process: Process, first_arrow: int) -> None:
        """Reserves two arrow ids for each GPU event: from its launch, and to another device."""
        self._process = process
        self._gpu = process.gpu or Gpu()
        self._first_arrow = first_arrow
        self.next_arrow = first_arrow + 2 * len(self._gpu.events)
        events = self._gpu.events
        self._has_launch_arrow = np.zeros(len(events), np.bool_)
        self._crosses_devices = (events["destination"] >= 0) & (
            events["destination"] != events["device"]
        )

    def lanes(self) -> Iterator[ExportLane]:
        """Yields the lanes, with the threads first, as they decide which launches have arrows."""
        process, events = self._process, self._gpu.events
        threads = [NONE if each.thread is None else each.thread for each in self._gpu.origins]
        launching = np.array(threads, np.int64)[events["origin"]]
        launched = {thread: members for (thread,), members in groups([launching])}
        for (thread,), members in groups([process.timeline.events["thread"]]):
            spans = self._in_nesting_order(process.timeline.events[members])
            arrows = self._launch_arrows(spans, launched.get(thread, np.zeros(0, np.intp)))
            yield ExportLane(thread_name(process, thread), self._thread(spans, arrows), thread)
        for (device, stream), members in groups([events["device"], events["stream"]]):
            yield ExportLane(f"{device_name(device)} stream {stream}", self._stream(members))
        copies = np.flatnonzero(self._crosses_devices)
        for (device,), members in groups([events["destination"][copies]]):
            yield ExportLane(f"{device_name(device)} arrivals", self._arrivals(copies[members]))
        if stacks := process.stacks:
            for (thread,), members in groups([stacks.intervals["thread"]]):
                slices = _frames(stacks, stacks.intervals[members])
                yield ExportLane(f"{stacks.threads[thread].label}, sampled", slices, is_stack=True)
        if process.timeline.missing or process.gpu_is_partial or process.gpu_unobserved:
            yield ExportLane("missing events", self._missing())

    def _in_nesting_order(self, spans: NDArray[np.void]) -> NDArray[np.void]:
        ranks = np.array(
            [_OUTERMOST_FIRST.index(each.kind) for each in self._process.timeline.labels]
        )
        keys = (spans["depth"], ranks[spans["label"]], -spans["duration_ns"], spans["start_ns"])
        return spans[np.lexsort(keys)]

    def _launch_arrows(
        self, spans: NDArray[np.void], launched: NDArray[np.intp]
    ) -> dict[int, list[int]]:
        """Returns each span's arrows. They start at the launching call, or the span around it."""
        launches_ns = self._gpu.events["launch_ns"][launched]
        sources = Nesting(spans["start_ns"], spans["start_ns"] + spans["duration_ns"]).innermost(
            launches_ns, launches_ns
        )
        is_call = np.array([each.kind == "call" for each in self._process.timeline.labels])
        calls = np.flatnonzero(is_call[spans["label"]])
        places = indexes_in(spans["start_ns"][calls], launches_ns)
        sources[places != NONE] = calls[places[places != NONE]]
        # The GPU's clock can be a little off, and viewers drop an arrow that points back in time.
        drawn = (sources != NONE) & (launches_ns != UNKNOWN)
        drawn &= spans["start_ns"][sources] <= self._gpu.events["start_ns"][launched]
        self._has_launch_arrow[launched[drawn]] = True
        arrows: dict[int, list[int]] = {}
        for source, index in zip(sources[drawn].tolist(), launched[drawn].tolist(), strict=True):
            arrows.setdefault(source, []).append(self._first_arrow + 2 * index)
        return arrows

    def _thread(self, spans: NDArray[np.void], arrows: Mapping[int, list[int]]) -> Iterator[Slice]:
        labels = self._process.timeline.labels
        identities = [
            {"framework": each.framework} if each.kind in ("op", "pause") else {} for each in labels
        ]
        for index, (start_ns, duration_ns, label) in enumerate(
            rows(spans["start_ns"], spans["duration_ns"], spans["label"])
        ):
            name, kind, _ = labels[label]
            yield Slice(
                *(start_ns, duration_ns, name, kind),
                arrows_out=arrows.get(index, ()),
                identity=identities[label],
            )

    def _stream(self, members: NDArray[np.intp]) -> Iterator[Slice]:
        events = self._gpu.events
        members = members[np.lexsort((events["duration_ns"][members], events["start_ns"][members]))]
        names = events.dtype.names or ()
        for index, *values in rows(members, *(events[name][members] for name in names)):
            event = dict(zip(names, values, strict=True))
            work = self._gpu.works[event["work"]]
            arrow = self._first_arrow + 2 * index
            yield Slice(
                start_ns=event["start_ns"],
                duration_ns=event["duration_ns"],
                name=work.name,
                category=work.kind,
                arguments=dict(self._arguments(event)),
                arrows_out=(arrow + 1,) if self._crosses_devices[index] else (),
                arrows_in=(arrow,) if self._has_launch_arrow[index] else (),
                identity={name: event[name] for name in ("origin", "device", "stream")},
            )

    def _arguments(self, event: Mapping[str, Any]) -> Iterator[tuple[str, int | str]]:
        origin = self._gpu.origins[event["origin"]]
        if origin.op_name:
            yield "op", origin.op_name.name
        if origin.range is not None:
            yield "range", origin.range
        if event["launch_ns"] != UNKNOWN:
            yield "launch_delay_ns", event["start_ns"] - event["launch_ns"]
        if event["bytes"] != UNKNOWN:
            yield "bytes", event["bytes"]
        for end in ("source", "destination"):
            if event[end] != UNKNOWN:
                yield end, "host" if event[end] == HOST else device_name(event[end])
        for shape in ("grid", "block"):
            if UNKNOWN not in event[shape]:
                yield shape, " x ".join(map(str, event[shape]))

    def _arrivals(self, copies: NDArray[np.intp]) -> Iterator[Slice]:
        """Marks each copy's end on the receiving device. The copy's own slice is on the sender."""
        ends_ns = self._gpu.ends_ns[copies]
        for end_ns, index in sorted(rows(ends_ns, copies)):
            name = f"from {device_name(int(self._gpu.events['device'][index]))}"
            yield Slice(end_ns, 0, name, "arrival", arrows_in=(self._first_arrow + 2 * index + 1,))

    def _missing(self) -> Iterator[Slice]:
        process = self._process
        if process.gpu_is_partial:
            duration_ns = process.end_ns - process.start_ns
            yield Slice(process.start_ns, duration_ns, "some GPU work may be lost", "missing")
        intervals = [(*each, "GPU not observed") for each in process.gpu_unobserved]
        for each in process.timeline.missing:
            where = "" if each.thread is None else f" on {thread_name(process, each.thread)}"
            intervals.append((each.start_ns, each.end_ns, each.reason + where))
        for start_ns, end_ns, name in sorted(intervals, key=lambda each: each[:2]):
            yield Slice(start_ns, max(end_ns - start_ns, 0), name, "missing")


def _frames(stacks: Stacks, intervals: NDArray[np.void]) -> Iterator[Slice]:
    """Yields a slice for each run of samples that found a function at one place in the stack."""
    spans: list[tuple[int, str]] = []
    ends_ns: dict[int, int] = {}
    open_spans: list[int] = []
    until_ns = None
    for start_ns, duration_ns, stack, _ in sorted(intervals.tolist()):
        names = [frame.label(with_line=False) for frame in stacks.frames_of(stack)]
        shared = 0
        if start_ns != until_ns:
            open_spans.clear()
        for span, name in zip(open_spans, names, strict=False):
            if spans[span][1] != name:
                break
            shared += 1
        open_spans[shared:] = range(len(spans), len(spans) + len(names) - shared)
        spans += ((start_ns, name) for name in names[shared:])
        until_ns = start_ns + duration_ns
        ends_ns |= dict.fromkeys(open_spans, until_ns)
    for span, (start_ns, name) in enumerate(spans):
        yield Slice(start_ns, ends_ns[span] - start_ns, name, "sampled")

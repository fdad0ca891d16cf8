"""The kinds of lane, and how each is drawn. Only `paint` takes Unix times."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.text import Text

from opprof.formats import text
from opprof.model.counters import Counter
from opprof.model.gpu import Work
from opprof.model.gpu_activity import DeviceActivity
from opprof.model.nesting import NONE
from opprof.model.process import Process
from opprof.model.ranks import is_collective_kernel
from opprof.model.timeline import Label, SpanKind
from opprof.model.totals import PHASES
from opprof.model.tracks import Tally, Times, Track
from opprof.tui import palette
from opprof.tui.history import key_of
from opprof.tui.kernel_names import short_name
from opprof.tui.timeline.cells import Block, Cells, first_that_fits, runs

_NARROWEST_BLOCK = 2
_NARROWEST_LABEL = 4
_FRAMEWORK_PREFIXES = ("aten::", "autograd::engine::evaluate_function: ")


class Mark(NamedTuple):
    span: int  # an index into the lane's track
    glyph: str


@dataclass(eq=False)
class Heading:
    process: Process
    title: str
    devices: Sequence[DeviceActivity]
    importance = 0


class Lane:
    """Its track holds what can be selected. The least `importance` is the last to be left out."""

    track: Track
    thread: int | None = None
    importance = 0
    subtitle = ""  # shown where a lane has two lines

    def __init__(self, process: Process, group: str, title: str, *identity: object) -> None:
        self.process, self.group, self.title = process, group, title
        self.key = (key_of(process), type(self), *identity)

    def paint(self, edges_ns: Times, height: int, mark: Mark | None = None) -> list[Text]:
        edges_ns = edges_ns - self.process.wall_offset_ns
        cells, blocks = self._cells(edges_ns)
        for reason, track in self._missing.items():
            absent = (track.covered(edges_ns) > 0) & (blocks == NONE)
            for is_absent, x, width in runs(absent.astype(np.intp)):
                if is_absent:
                    label = first_that_fits(width, f" {reason} ", reason)
                    cells.put(x, Block(width, [label], palette.MISSING_STRETCH[reason], "╱"))
        is_marked = False
        for index, x, width in runs(blocks):
            if index != NONE:
                glyph = mark.glyph if mark and mark.span == index else ""
                cells.put(x, self._block(index, width, glyph))
                is_marked |= bool(glyph)
        if mark and not is_marked:
            start_ns, end_ns = self.track.span(mark.span)
            if edges_ns[0] <= end_ns and start_ns <= edges_ns[-1]:
                x = int(edges_ns[1:-1].searchsorted((start_ns + end_ns) // 2, "right"))
                cells.put(x, Block(1, [mark.glyph] * height, palette.MARKED))
        return cells.lines(height)

    def _cells(self, edges_ns: Times) -> tuple[Cells, NDArray[np.intp]]:
        """The shading, and for each cell the span that is drawn over it as a block, or NONE."""
        raise NotImplementedError

    def _block(self, index: int, width: int, glyph: str) -> Block:
        raise NotImplementedError

    @cached_property
    def _missing(self) -> dict[str, Track]:
        own = [each for each in self.process.timeline.missing if each.thread in (None, self.thread)]
        return {
            reason: Track.of(each[:2] for each in own if each.reason == reason)
            for reason in sorted({each.reason for each in own})
        }


class EventLane(Lane):
    """Rows of the CPU's or the GPU's events, each with a name."""

    def _index(self, events: NDArray[np.void], rows: NDArray[np.intp], names: str) -> None:
        starts_ns = events["start_ns"][rows]
        if (starts_ns[1:] < starts_ns[:-1]).any():
            order = starts_ns.argsort(kind="stable")
            rows, starts_ns = rows[order], starts_ns[order]
        self.rows, self._name_column = rows, events[names]
        self.track = Track(starts_ns, starts_ns + events["duration_ns"][rows])

    def name_number(self, index: int) -> int:
        return int(self._name_column[self.rows[index]])

    def name(self, number: int) -> str:
        raise NotImplementedError

    def colour(self, number: int) -> str:
        raise NotImplementedError

    @cached_property
    def tally(self) -> Tally:
        return Tally(self.track, self._name_column[self.rows])

    def _shade(self, number: int) -> str:
        """Cells too crowded for blocks differ in colour by the kind of work only, to stay calm."""
        raise NotImplementedError

    @cached_property
    def _tracks_by_shade(self) -> dict[str, Track]:
        numbers = self._name_column[self.rows]
        of_shade: dict[str, list[int]] = {}
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            of_shade.setdefault(self._shade(number), []).append(number)
        if len(of_shade) == 1:
            return dict.fromkeys(of_shade, self.track)
        chosen = {shade: np.flatnonzero(np.isin(numbers, each)) for shade, each in of_shade.items()}
        starts_ns, ends_ns = self.track.starts_ns, self.track.ends_ns
        return {shade: Track(starts_ns[each], ends_ns[each]) for shade, each in chosen.items()}

    def _main_shades(self, edges_ns: Times) -> str | list[str]:
        """For each cell, that of the kind which takes most of its time."""
        shades, tracks = list(self._tracks_by_shade), self._tracks_by_shade.values()
        if len(shades) == 1:
            return shades[0]
        claims = [each.covered(edges_ns) + (each.touching(edges_ns) != NONE) for each in tracks]
        return [shades[place] for place in np.argmax(claims, axis=0).tolist()]

    def _cells(self, edges_ns: Times) -> tuple[Cells, NDArray[np.intp]]:
        track, lengths_ns = self.track, np.maximum(np.diff(edges_ns), 1)
        used = track.touching(edges_ns) != NONE
        cells = Cells(track.covered(edges_ns) / lengths_ns, used, self._main_shades(edges_ns))
        under_way = track.at((edges_ns[:-1] + edges_ns[1:]) // 2)
        durations_ns = track.ends_ns[under_way] - track.starts_ns[under_way]
        return cells, np.where(durations_ns >= _NARROWEST_BLOCK * lengths_ns, under_way, NONE)

    def _block(self, index: int, width: int, glyph: str) -> Block:
        number, (start_ns, end_ns) = self.name_number(index), self.track.span(index)
        name, duration = self.name(number), text.duration(end_ns - start_ns)
        if len(name) >= width:
            name = without_prefix(name)
        if len(name) >= width:
            name = name[: width - 2] + "…" if width >= _NARROWEST_LABEL else ""
        edge = glyph or "▏"
        lines = [edge + name, edge + first_that_fits(width - 1, duration)]
        return Block(width, lines, f"reverse {palette.MARKED if glyph else self.colour(number)}")


class ThreadLane(EventLane):
    """One level of a thread's ranges or ops, or all its phases, or its calls to the GPU."""

    def __init__(
        self, process: Process, thread: int, kind: SpanKind, depth: int, rows: NDArray[np.intp]
    ) -> None:
        title = "GPU calls" if kind == "call" else f"{kind}s"
        super().__init__(process, thread_name(process, thread), title, thread, kind, depth)
        self.thread, self.kind, self.depth = thread, kind, depth
        self._index(process.timeline.events, rows, "label")

    def label(self, index: int) -> Label:
        return self.process.timeline.labels[self.name_number(index)]

    def name(self, number: int) -> str:
        return text.printable(self.process.timeline.labels[number].name)

    def colour(self, number: int) -> str:
        if self.kind == "phase":
            return self._shade(number)
        return _one_of(palette.SPAN_COLOURS[self.kind], self.name(number))

    def _shade(self, number: int) -> str:
        name = self.process.timeline.labels[number].name
        phase = next((each for each in PHASES if each == name and self.kind == "phase"), None)
        return palette.PHASE_COLOURS[phase] if phase else palette.SPAN_COLOURS[self.kind][0]


class StreamLane(EventLane):
    def __init__(self, activity: DeviceActivity, stream: int, rows: NDArray[np.intp]) -> None:
        device = activity.device
        super().__init__(activity.process, f"GPU {device}", f"stream {stream}", device, stream)
        self.activity, self.stream = activity, stream
        self._index(activity.gpu.events, rows, "work")

    def name(self, number: int) -> str:
        return short_name(self.activity.gpu.works[number])

    def colour(self, number: int) -> str:
        return _one_of(_colours_of(self.activity.gpu.works[number]), self.name(number))

    def _shade(self, number: int) -> str:
        return _colours_of(self.activity.gpu.works[number])[0]


class DeviceLane(Lane):
    """How busy all streams together keep a device. What can be selected here is its gaps."""

    def __init__(self, activity: DeviceActivity) -> None:
        super().__init__(activity.process, f"GPU {activity.device}", "busy", activity.device)
        self.activity, self.track = activity, activity.gaps

    def _cells(self, edges_ns: Times) -> tuple[Cells, NDArray[np.intp]]:
        busy, lengths_ns = self.activity.busy, np.maximum(np.diff(edges_ns), 1)
        busy_ns, used = busy.covered(edges_ns), busy.touching(edges_ns) != NONE
        only_talks = 2 * self.activity.computing.covered(edges_ns) < busy_ns
        kinds = np.where(only_talks, "collective", "kernel").tolist()
        cells = Cells(busy_ns / lengths_ns, used, [palette.WORK_COLOURS[kind][0] for kind in kinds])
        is_idle = ~used & (self.track.covered(edges_ns) == lengths_ns)
        return cells, np.where(is_idle, self.track.at(edges_ns[:-1]), NONE)

    def _block(self, index: int, width: int, glyph: str) -> Block:
        start_ns, end_ns = self.track.span(index)
        length = text.duration(end_ns - start_ns)
        label = first_that_fits(width, f" {glyph}idle {length} ", glyph + length, glyph)
        return Block(width, [label], f"reverse {palette.MARKED}" if glyph else palette.WARNING, "·")


class CounterLane(Lane):
    """Each cell shows the mean, on a scale from zero to the run's highest value."""

    def __init__(self, process: Process, counter: Counter) -> None:
        group = "host" if counter.device is None else f"GPU {counter.device}"
        title = text.printable(counter.name)
        super().__init__(process, group, title, counter.name, counter.device)
        self.counter = counter
        times_ns = counter.times_ns
        ends_ns = np.append(times_ns[1:], max(process.end_ns, times_ns[-1]))
        self.track = Track(times_ns, ends_ns)
        self._areas = np.append(0, (counter.values * (ends_ns - times_ns)).cumsum())
        self._lowest = min(float(counter.values.min()), 0)
        self.highest = float(counter.values.max())
        self.subtitle = f"up to {self.show(self.highest)}"

    def show(self, value: float) -> str:
        if self.counter.unit == "bytes":
            return "-" * (value < 0) + text.size(abs(value))
        number = text.count(value) if value >= 1000 else f"{value:.4g}"
        return number + text.printable(self.counter.unit)

    def _cells(self, edges_ns: Times) -> tuple[Cells, NDArray[np.intp]]:
        track, values = self.track, self.counter.values
        inside_ns = edges_ns.clip(track.starts_ns[0], track.ends_ns[-1])
        last = track.starts_ns.searchsorted(inside_ns, "right") - 1
        areas = self._areas[last] + values[last] * (inside_ns - track.starts_ns[last])
        lengths_ns = np.diff(inside_ns)
        means = np.where(
            last[1:] == last[:-1], values[last[1:]], np.diff(areas) / np.maximum(lengths_ns, 1)
        )
        shares = (means - self._lowest) / ((self.highest - self._lowest) or 1)
        cells = Cells(shares, lengths_ns > 0, palette.COUNTER)
        label = f" {self.show(float(values[last[-1]]))}"
        if lengths_ns.any() and len(label) < len(means):
            cells.put(len(means) - len(label), Block(len(label), [label], palette.COUNTER))
        return cells, np.full(len(means), NONE)


def without_prefix(name: str) -> str:
    """For where there is little room."""
    for prefix in _FRAMEWORK_PREFIXES:
        name = name.removeprefix(prefix)
    return name


def thread_name(process: Process, thread: int) -> str:
    tid = process.threads[thread] if thread < len(process.threads) else None
    if tid is not None:
        return f"thread {tid}"
    return text.printable(process.thread_names.get(thread, "several threads"))


def _colours_of(work: Work) -> tuple[str, ...]:
    return palette.WORK_COLOURS["collective" if is_collective_kernel(work.name) else work.kind]


@lru_cache(maxsize=4096)
def _one_of(colours: tuple[str, ...], name: str) -> str:
    """The same for a name in every run."""
    return colours[zlib.crc32(name.encode()) % len(colours)]

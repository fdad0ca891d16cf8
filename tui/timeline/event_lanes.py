"""The lanes of threads and of streams."""

from __future__ import annotations

import zlib
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.gpu.activity import DeviceActivity
from opprof.analysis.ranks import is_collective_kernel
from opprof.analysis.spans.index import CategorySums, Times, Track
from opprof.analysis.spans.nesting import NONE
from opprof.formats import text
from opprof.formats.text.kernel_names import short_name
from opprof.model.gpu import Work
from opprof.model.process import Process
from opprof.model.timeline import Label, SpanKind
from opprof.model.totals import PHASES
from opprof.tui import palette
from opprof.tui.timeline.cells import Block, Cells, first_that_fits
from opprof.tui.timeline.lanes import Lane

_MIN_BLOCK_WIDTH = 2
_MIN_LABEL_WIDTH = 4
_FRAMEWORK_PREFIXES = ("aten::", "autograd::engine::evaluate_function: ")


class EventLane(Lane):
    """Rows of the CPU's or the GPU's events, each with a name."""

    def _index(self, events: NDArray[np.void], rows: NDArray[np.intp], names: str) -> None:
        starts_ns = events["start_ns"][rows]
        if (starts_ns[1:] < starts_ns[:-1]).any():
            order = starts_ns.argsort(kind="stable")
            rows, starts_ns = rows[order], starts_ns[order]
        self.rows, self._numbers = rows, events[names][rows]
        self.track = Track(starts_ns, starts_ns + events["duration_ns"][rows])

    def name_number(self, index: int) -> int:
        return int(self._numbers[index])

    def name(self, number: int) -> str:
        raise NotImplementedError

    def colour(self, number: int) -> str:
        raise NotImplementedError

    @cached_property
    def tally(self) -> CategorySums:
        return CategorySums(self.track, self._numbers)

    def _shade(self, number: int) -> str:
        """Returns the colour of a crowded cell. Only the kind of work sets it, so it is steady."""
        raise NotImplementedError

    @cached_property
    def _tracks_by_shade(self) -> dict[str, Track]:
        shades: dict[str, int] = {}
        shade_indexes = np.zeros(self._numbers.max() + 1, np.uint8)
        shade_indexes[self._numbers] = 1
        for number in np.flatnonzero(shade_indexes).tolist():
            shade_indexes[number] = shades.setdefault(self._shade(number), len(shades))
        if len(shades) == 1:
            return dict.fromkeys(shades, self.track)
        of_events, track = shade_indexes.take(self._numbers), self.track
        chosen = {shade: np.flatnonzero(of_events == index) for shade, index in shades.items()}
        return {
            shade: Track(track.starts_ns.take(each), track.ends_ns.take(each))
            for shade, each in chosen.items()
        }

    def _main_shades(self, edges_ns: Times) -> str | list[str]:
        """Returns, for each cell, the shade of the kind of work that takes most of its time."""
        shades, tracks = list(self._tracks_by_shade), self._tracks_by_shade.values()
        if len(shades) == 1:
            return shades[0]
        scores = [each.covered(edges_ns) + (each.touching(edges_ns) != NONE) for each in tracks]
        return [shades[index] for index in np.argmax(scores, axis=0).tolist()]

    def _cells(self, edges_ns: Times) -> tuple[Cells, NDArray[np.intp]]:
        track, lengths_ns = self.track, np.maximum(np.diff(edges_ns), 1)
        used = track.touching(edges_ns) != NONE
        cells = Cells(track.covered(edges_ns) / lengths_ns, used, self._main_shades(edges_ns))
        under_way = track.at((edges_ns[:-1] + edges_ns[1:]) // 2)
        durations_ns = track.ends_ns[under_way] - track.starts_ns[under_way]
        return cells, np.where(durations_ns >= _MIN_BLOCK_WIDTH * lengths_ns, under_way, NONE)

    def _block(self, index: int, width: int, glyph: str) -> Block:
        number, (start_ns, end_ns) = self.name_number(index), self.track.span(index)
        name, duration = self.name(number), text.duration(end_ns - start_ns)
        if len(name) >= width:
            name = without_prefix(name)
        if len(name) >= width:
            name = name[: width - 2] + "…" if width >= _MIN_LABEL_WIDTH else ""
        edge = glyph or "▏"
        lines = [edge + name, edge + first_that_fits(width - 1, duration)]
        return Block(width, lines, f"reverse {palette.MARKED if glyph else self.colour(number)}")


class ThreadLane(EventLane):
    """One level of a thread's ranges or ops, or all its phases, pauses or calls to the GPU."""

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
        return colour_for(palette.SPAN_COLOURS[self.kind], self.name(number))

    def _main_shades(self, edges_ns: Times) -> str | list[str]:
        if self.kind == "phase":
            return super()._main_shades(edges_ns)
        return palette.SPAN_COLOURS[self.kind][0]

    def _shade(self, number: int) -> str:
        name = self.process.timeline.labels[number].name
        phase = next((each for each in PHASES if each == name and self.kind == "phase"), None)
        return palette.PHASE_COLOURS[phase] if phase else palette.SPAN_COLOURS[self.kind][0]


class StreamLane(EventLane):
    shows_gpu_work = True

    def __init__(self, activity: DeviceActivity, stream: int, rows: NDArray[np.intp]) -> None:
        device = activity.device
        super().__init__(activity.process, f"GPU {device}", f"stream {stream}", device, stream)
        self.activity, self.stream = activity, stream
        self._index(activity.gpu.events, rows, "work")

    def name(self, number: int) -> str:
        return short_name(self.activity.gpu.works[number])

    def colour(self, number: int) -> str:
        return colour_for(_colours_of(self.activity.gpu.works[number]), self.name(number))

    def _shade(self, number: int) -> str:
        return _colours_of(self.activity.gpu.works[number])[0]


def without_prefix(name: str) -> str:
    """Drops a framework's prefix from a name, to save room."""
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
def colour_for(colours: tuple[str, ...], name: str) -> str:
    """Picks one of the colours, the same for a name in every run."""
    return colours[zlib.crc32(name.encode()) % len(colours)]

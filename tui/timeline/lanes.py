"""What all lanes share, and those that show a level rather than events."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.text import Text

from opprof.analysis.gpu.activity import DeviceActivity
from opprof.analysis.spans.index import Times, Track
from opprof.analysis.spans.nesting import NONE
from opprof.formats import text
from opprof.model.counters import CounterSeries
from opprof.model.process import Process
from opprof.session.history import key_of
from opprof.tui import palette
from opprof.tui.timeline.cells import Block, Cells, first_that_fits, runs

# opprof samples a GPU's load more often than this, except while that source is off.
_MAX_SAMPLE_AGE_NS = 1_000_000_000


class Highlight(NamedTuple):
    span: int  # an index into the lane's track
    glyph: str


@dataclass(eq=False)
class Heading:
    process: Process
    title: str
    devices: Sequence[DeviceActivity]
    importance = 0


class Lane:
    """A row of the timeline. Its track holds what can be selected."""

    track: Track
    thread: int | None = None
    shows_gpu_work = False
    importance = 0  # lanes with a higher number are left out first
    subtitle = ""  # shown where a lane has two lines

    def __init__(self, process: Process, group: str, title: str, *identity: object) -> None:
        self.process, self.group, self.title = process, group, title
        self.key = (key_of(process), type(self), *identity)

    def paint(self, edges_ns: Times, height: int, highlight: Highlight | None = None) -> list[Text]:
        """Renders the lane. The edges are Unix times, unlike all other times in a lane."""
        edges_ns = edges_ns - self.process.wall_offset_ns
        cells, blocks = self._cells(edges_ns)
        self.mark_missing(cells, edges_ns, blocks == NONE)
        is_marked = False
        for index, x, width in runs(blocks):
            if index != NONE:
                glyph = highlight.glyph if highlight and highlight.span == index else ""
                cells.put(x, self._block(index, width, glyph))
                is_marked |= bool(glyph)
        if highlight and not is_marked:
            start_ns, end_ns = self.track.span(highlight.span)
            if edges_ns[0] <= end_ns and start_ns <= edges_ns[-1]:
                x = int(edges_ns[1:-1].searchsorted((start_ns + end_ns) // 2, "right"))
                cells.put(x, Block(1, [highlight.glyph] * height, palette.MARKED))
        return cells.lines(height)

    def mark_missing(self, cells: Cells, edges_ns: Times, where: NDArray[np.bool_] | bool) -> None:
        for reason, track in self._missing.items():
            if not track.within(edges_ns[0], edges_ns[-1]):
                continue
            absent = (track.covered(edges_ns) > 0) & where
            for is_absent, x, width in runs(absent.astype(np.intp)):
                if is_absent:
                    label = first_that_fits(width, f" {reason} ", reason)
                    cells.put(x, Block(width, [label], palette.MISSING_COLOURS[reason], "╱"))

    @cached_property
    def unobserved(self) -> Track:
        return Track.of(
            each.span(index) for each in self._missing.values() for index in range(len(each))
        )

    def _cells(self, edges_ns: Times) -> tuple[Cells, NDArray[np.intp]]:
        """Returns the shading, and for each cell the span drawn over it as a block, or NONE."""
        raise NotImplementedError

    def _block(self, index: int, width: int, glyph: str) -> Block:
        raise NotImplementedError

    @cached_property
    def _missing(self) -> dict[str, Track]:
        own = [each for each in self.process.timeline.missing if each.thread in (None, self.thread)]
        tracks: dict[str, Track] = {
            reason: Track.of(each[:2] for each in own if each.reason == reason)
            for reason in sorted({each.reason for each in own})
        }
        if self.shows_gpu_work and self.process.gpu_unobserved:
            tracks["unobserved"] = Track.of(self.process.gpu_unobserved)
        return tracks


class DeviceLane(Lane):
    """How busy all streams together keep a device. What can be selected here is its gaps."""

    shows_gpu_work = True

    def __init__(self, activity: DeviceActivity) -> None:
        super().__init__(activity.process, f"GPU {activity.device}", "busy", activity.device)
        self.activity, self.track = activity, activity.gaps

    @cached_property
    def _missing(self) -> dict[str, Track]:
        if self.process.gpu_is_partial:
            return {"lost": Track.of([(self.process.start_ns, self.process.end_ns)])}
        return super()._missing

    def _cells(self, edges_ns: Times) -> tuple[Cells, NDArray[np.intp]]:
        busy, lengths_ns = self.activity.busy, np.maximum(np.diff(edges_ns), 1)
        busy_ns, used = busy.covered(edges_ns), busy.touching(edges_ns) != NONE
        is_collective = 2 * self.activity.computing.covered(edges_ns) < busy_ns
        kinds = np.where(is_collective, "collective", "kernel").tolist()
        cells = Cells(busy_ns / lengths_ns, used, [palette.WORK_COLOURS[kind][0] for kind in kinds])
        is_idle = ~used & (self.track.covered(edges_ns) == lengths_ns)
        return cells, np.where(is_idle, self.track.at(edges_ns[:-1]), NONE)

    def _block(self, index: int, width: int, glyph: str) -> Block:
        start_ns, end_ns = self.track.span(index)
        length = text.duration(end_ns - start_ns)
        label = first_that_fits(width, f" {glyph}idle {length} ", glyph + length, glyph)
        return Block(width, [label], f"reverse {palette.MARKED}" if glyph else palette.WARNING, "·")


class CounterLane(Lane):
    """A counter's mean in each cell, on a scale from zero to its highest value, or 100%."""

    def __init__(self, process: Process, counter: CounterSeries) -> None:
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
            return ("-" if value < 0 else "") + text.size(abs(value))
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
        top = 100 if self.counter.unit == "%" else self.highest
        shares = (means - self._lowest) / ((top - self._lowest) or 1)
        is_known = lengths_ns > 0
        if self.counter.unit == "%" and self.counter.source.startswith(("CUPTI", "NVML")):
            is_known &= inside_ns[:-1] - track.starts_ns[last[1:]] < _MAX_SAMPLE_AGE_NS
        cells = Cells(shares * is_known, is_known, palette.COUNTER)
        label = f" {self.show(float(values[last[-1]]))}"
        if is_known[lengths_ns > 0][-1:].any() and len(label) < len(means):
            cells.put(len(means) - len(label), Block(len(label), [label], palette.COUNTER))
        return cells, np.full(len(means), NONE)

"""A line for each GPU with live counters, under the header."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rich.text import Text

from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.model import counters
from opprof.model.counters import CounterSeries
from opprof.tui import palette
from opprof.tui.widgets import charts
from opprof.tui.widgets.drawing import Lines, spread

_MAX_LINES = 4
_CELL_NS = 500_000_000
_TITLES = {
    counters.SM: "SM",
    counters.TENSOR: "Tensor",
    counters.DRAM: "DRAM",
    counters.GPU_BUSY: "Busy",
    counters.MEMORY_BUSY: "Memory busy",
}


class _Device(NamedTuple):
    title: str
    name: str
    counters: list[CounterSeries]
    now_ns: int


class GpuHeader(Lines):
    _devices: Sequence[_Device] = ()

    def show(self, profile: Profile) -> None:
        found: dict[tuple[str, int], _Device] = {}
        for process in profile.processes:
            for device, name in process.device_names.items():
                own = [each for each in process.counters if each.device == device]
                own = [
                    each
                    for each in own
                    if each.name in counters.DEVICE_COUNTERS and len(each.values)
                ]
                rank = "" if process.rank is None else f"rank {process.rank} "
                if own:
                    found[process.id, device] = _Device(
                        f"{rank}GPU {device}", name, own, process.end_ns
                    )
        self._devices = list(found.values())
        self.set_height(min(len(self._devices), _MAX_LINES))
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        lines = [_line(device, width) for device in self._devices[:_MAX_LINES]]
        if len(self._devices) > _MAX_LINES:
            more = len(self._devices) - _MAX_LINES + 1
            lines[-1] = Text(f" {more} more GPUs are in the Timeline tab", palette.FAINT)
        return lines


def _line(device: _Device, width: int) -> Text:
    title, name, own, now_ns = device
    cells = 4 if width < 100 else 8 if width < 160 else 20
    line = Text.assemble(" ", (title, "bold"))
    if width >= 120:
        line.append(" " + text.printable(name).removeprefix("NVIDIA ")[:24], palette.FAINT)
    loads = _of_newest_source([each for each in own if each.name in _TITLES])
    for counter in loads:
        means = _recent_means(counter, now_ns, cells)
        latest = next((mean for mean in means[:-3:-1] if mean is not None), None)
        share = None if latest is None else latest / 100
        line.append(f"  {_TITLES[counter.name]} {text.percent(share, 0):>4} ")
        bars = (" " if mean is None else charts.sparkline([mean], highest=100) for mean in means)
        line.append("".join(bars), palette.COUNTER)
    for counter in (each for each in own if each.name == counters.MEMORY_USED):
        line.append(f"  {text.size(float(counter.values[-1]))}{' used' if width >= 100 else ''}")
    sources = dict.fromkeys(text.printable(each.source) for each in loads or own)
    return spread(line, Text(f" {', '.join(sources)} ", palette.FAINT), width)


def _of_newest_source(loads: Sequence[CounterSeries]) -> list[CounterSeries]:
    """Keeps the counters of one source, as CUPTI and NVML can replace each other during a run."""
    newest = max(loads, key=lambda each: each.times_ns[-1], default=None)
    return [each for each in loads if newest and each.source == newest.source]


def _recent_means(counter: CounterSeries, now_ns: int, cells: int) -> list[float | None]:
    """Returns each cell's mean, or None if it has no sample, which must not look like idle."""
    edges = counter.times_ns.searchsorted(now_ns - _CELL_NS * np.arange(cells, -1, -1)).tolist()
    parts = (counter.values[first:end] for first, end in pairwise(edges))
    return [float(part.mean()) if len(part) else None for part in parts]

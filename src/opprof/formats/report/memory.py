"""Each process's memory, for the report and its JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from opprof.analysis.memory.growth import Growth
from opprof.analysis.memory.summary import MemoryUse, TensorUse
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.text.memory import TENSOR_TITLES, describe_device, describe_rss, tensor_cells

_PROCESSES_LISTED = 8
_LINES_LISTED = 10
_LINE_FIELDS = ("device", "site", "source", "layer", "live_bytes", "bytes_at_peak")

Cells = Sequence[Sequence[str]]


def memory_parts(profile: Profile, limit: int | None) -> Iterator[tuple[str, Cells]]:
    """Yields each line of text, with the cells of the table that follows it."""
    uses = profile.memory_use
    for use in uses[:_PROCESSES_LISTED]:
        whose = f" of pid {use.process.pid}" if len(uses) > 1 else ""
        yield f"Memory{whose}: {describe_rss(use)}", []
        if use.tensors:
            yield from _tensor_parts(use.tensors, limit or _LINES_LISTED)
    if (left_out := len(uses) - _PROCESSES_LISTED) > 0:
        yield f"The JSON report has {text.plural(left_out, 'more process', 'es')}.", []


def _tensor_parts(tensors: TensorUse, limit: int) -> Iterator[tuple[str, Cells]]:
    for device in tensors.devices:
        rows = [each for each in tensors.lines if each.device == device.device]
        if tensors.is_leak_check:  # which nobody asked for, so it shows only what it has found
            rows = [each for each in rows if each.keeps_growing]
        if rows:
            cells = [TENSOR_TITLES, *map(tensor_cells, rows[:limit])]
            yield describe_device(device, tensors), cells


def memory_record(use: MemoryUse) -> dict[str, object]:
    return {
        **{field: getattr(use.process, field) for field in ("pid", "host", "rank")},
        "rss_bytes": use.rss_bytes,
        "peak_rss_bytes": use.peak_rss_bytes,
        "growth": _growth_record(use.growth),
        "leak": _growth_record(use.leak),
        "available_bytes": use.memory.available_bytes,
        "limit": None if use.memory.available_bytes is None else use.memory.limit,
        "seconds_left": use.seconds_left,
        "tensors": _tensors_record(use.tensors) if use.tensors else None,
    }


def _tensors_record(tensors: TensorUse) -> dict[str, object]:
    return {
        "is_partial": tensors.is_partial,
        "is_leak_check": tensors.is_leak_check,
        "devices": [
            {field: getattr(each, field) for field in ("device", "live_bytes", "peak_bytes")}
            | {"growth": _growth_record(each.growth)}
            for each in tensors.devices
        ],
        "lines": [
            {field: getattr(each, field) for field in _LINE_FIELDS}
            | {"growth": _growth_record(each.growth)}
            for each in tensors.lines
        ],
    }


def _growth_record(growth: Growth | None) -> dict[str, object] | None:
    return growth._asdict() if growth else None

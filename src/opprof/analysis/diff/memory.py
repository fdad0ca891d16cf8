"""Compares the memory of two runs, and the lines whose tensors hold it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from opprof.analysis.memory.summary import LiveTensors, MemoryUse, TensorUse
from opprof.analysis.profile import Profile
from opprof.model.lines import is_cell

_Key = tuple[int | None, str, str | None, str | None]


class LineChange(NamedTuple):
    """The tensors of one line and layer. Pairs hold the first run's figure, then the second's."""

    device: int | None
    site: str | None  # in the second run, if the line is in both
    layer: str | None
    bytes_at_peak: tuple[int, int]
    keeps_growing: tuple[bool, bool]


class MemoryChange(NamedTuple):
    before: MemoryUse
    after: MemoryUse
    # These two are empty unless both runs were recorded with --memory.
    peak_tensor_bytes: dict[int | None, tuple[int, int]]  # by device
    lines: Sequence[LineChange]  # those that changed, the largest difference first


def memory_change(before: Profile, after: Profile) -> MemoryChange | None:
    old, new = _main_use(before), _main_use(after)
    if old is None or new is None:
        return None
    if not (old.tensors and new.tensors) or old.tensors.is_leak_check or new.tensors.is_leak_check:
        return MemoryChange(old, new, {}, ())
    old_peaks, new_peaks = (
        {each.device: each.peak_bytes for each in tensors.devices}
        for tensors in (old.tensors, new.tensors)
    )
    peaks = {
        each: (old_peaks.get(each, 0), new_peaks.get(each, 0)) for each in old_peaks | new_peaks
    }
    return MemoryChange(old, new, peaks, _line_changes(old.tensors, new.tensors))


def _main_use(profile: Profile) -> MemoryUse | None:
    """Returns the largest process that leaks, or else the largest."""
    return max(profile.memory_use, key=lambda each: each.leak is not None, default=None)


def _line_changes(before: TensorUse, after: TensorUse) -> list[LineChange]:
    old, new = _by_key(before), _by_key(after)
    changes = []
    for key in old | new:
        sides = old[key], new[key]
        old_bytes, new_bytes = (sum(row.bytes_at_peak for row in rows) for rows in sides)
        grew, grows = (any(row.keeps_growing for row in rows) for rows in sides)
        if (old_bytes, grew) != (new_bytes, grows):
            row = (new[key] or old[key])[0]
            sizes = old_bytes, new_bytes
            changes.append(LineChange(row.device, row.site, row.layer, sizes, (grew, grows)))
    return sorted(changes, key=lambda each: -abs(each.bytes_at_peak[1] - each.bytes_at_peak[0]))


def _by_key(tensors: TensorUse) -> defaultdict[_Key, list[LiveTensors]]:
    """Knows a line by its text, because an edit above it changes its number."""
    rows: defaultdict[_Key, list[LiveTensors]] = defaultdict(list)
    for row in tensors.lines:
        path, _, number = (row.line or "").rpartition(":")
        # A cell has another number and name after each edit.
        file = "cell" if is_cell(path) and row.source else PurePosixPath(path).name
        rows[row.device, file, row.source or number, row.layer].append(row)
    return rows

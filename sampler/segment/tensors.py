"""Reads the live tensor bytes of each line and layer."""

from __future__ import annotations

import os
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from opprof.instrument import memory_layout
from opprof.model.memory import Period, TensorBytes, TensorKey, Tensors
from opprof.model.totals import MAX_FIGURE
from opprof.sampler.segment.breakdowns import BreakdownReader
from opprof.sampler.segment.mapping import Segment, decode, order_reads
from opprof.sampler.system.source_lines import read_source_lines

_SEQLOCK_ATTEMPTS = 3


class TensorReader:
    def __init__(self, segment: Segment, pid: int, breakdowns: BreakdownReader) -> None:
        self._segment = segment
        self._breakdowns = breakdowns
        self._pid = pid
        self._epoch = segment.header("epoch")
        self._table = segment.part("tensors")
        self._texts: dict[int, str | None] = {}  # by breakdown id
        self._source_lines: dict[str, str] = {}
        self._sequence = 0
        self._tensors: Tensors | None = None

    @property
    def is_following(self) -> bool:
        return int(self._table["epoch"]) == self._epoch and not self._table["end_ns"]

    def read(self) -> Tensors | None:
        """Returns the previous reading if the table is being rearranged, or is another epoch's."""
        table = self._table
        for _ in range(_SEQLOCK_ATTEMPTS):
            sequence = int(table["sequence"])
            order_reads()
            is_same_epoch = int(table["epoch"]) == self._segment.header("epoch") == self._epoch
            if sequence % 2 or not is_same_epoch:
                continue
            groups = table["groups"][: int(table["group_count"])].copy()
            peak_numbers = table["devices"]["peak_number"].copy()
            periods = table["periods"][: int(table["period_count"])].tolist()
            start_ns = min(int(table["start_ns"]), MAX_FIGURE)
            kind = bool(table["is_partial"]), bool(table["is_leak_check"])
            order_reads()
            if sequence > 0 and sequence == table["sequence"]:
                groups = groups[groups["device"] < len(peak_numbers)]
                keys = self._keys(groups)
                self._tensors = Tensors(
                    start_ns,
                    *kind,
                    end_ns=min(int(table["end_ns"]), MAX_FIGURE),
                    groups=_sizes(keys, groups, peak_numbers),
                    periods=tuple(Period(*(min(n, MAX_FIGURE) for n in each)) for each in periods),
                    # The screen keeps many readings, which share the floors while those stay alike.
                    floors=self._tensors.floors
                    if self._tensors and sequence == self._sequence
                    else _floors(keys, groups["floors"][:, : max(len(periods) - 1, 0)]),
                    source_lines=self._source_lines,
                )
                self._sequence = sequence
                break
        return self._tensors

    def _keys(self, groups: NDArray[np.void]) -> list[TensorKey]:
        self._learn_texts(
            {*groups["line"].tolist(), *groups["layer"].tolist()} - self._texts.keys()
        )
        return [
            TensorKey(
                None if device == memory_layout.MAX_DEVICES else device,
                self._texts[line],
                self._texts[layer],
            )
            for device, line, layer in groups[["device", "line", "layer"]].tolist()
        ]

    def _learn_texts(self, indexes: Iterable[int]) -> None:
        sites: dict[str, str] = {}  # by their spelling for the file system
        for index in indexes:
            found = self._breakdowns.value(index)
            self._texts[index] = decode(found[1]) if found else None
            if found and found[0] == "site":
                sites[os.fsdecode(found[1])] = decode(found[1])
        if sites:
            texts = {sites[site]: text for site, text in read_source_lines(self._pid, sites)}
            self._source_lines = self._source_lines | texts


def _sizes(
    keys: list[TensorKey], groups: NDArray[np.void], peak_numbers: NDArray[np.uint64]
) -> dict[TensorKey, TensorBytes]:
    has_changed = groups["peak_number"] == peak_numbers[groups["device"]]
    at_peak = np.where(has_changed, groups["bytes_at_peak"], groups["live_bytes"])
    sizes = _summed(keys, np.stack([groups["live_bytes"], at_peak], axis=1))
    return {key: TensorBytes(*each) for key, each in sizes.items()}


def _floors(keys: list[TensorKey], floors: NDArray[np.uint64]) -> dict[TensorKey, tuple[int, ...]]:
    return {key: each for key, each in _summed(keys, floors).items() if any(each)}


def _summed(keys: list[TensorKey], rows: NDArray[np.uint64]) -> dict[TensorKey, tuple[int, ...]]:
    """Adds up the rows of each key, as two byte strings can decode to the same text."""
    sums: dict[TensorKey, tuple[int, ...]] = {}
    for key, row in zip(keys, rows.clip(max=MAX_FIGURE >> 12).tolist(), strict=True):
        earlier = sums.get(key)
        sums[key] = tuple(row if earlier is None else map(sum, zip(earlier, row, strict=True)))
    return sums

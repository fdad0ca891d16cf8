"""Keeps the newest samples of a process's GPU counters."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opprof.model.counters import DEVICE_COUNTERS, CounterSeries

_MAX_SAMPLES = 6000  # one minute of PM sampling
_HEADER_SAMPLES = 1000


class SeriesKey(NamedTuple):
    name: str
    unit: str
    device: int
    source: str


class Series:
    def __init__(self) -> None:
        self._samples: dict[SeriesKey, deque[tuple[int, float]]] = {}

    def add(self, key: SeriesKey, times_ns: ArrayLike, values: ArrayLike) -> None:
        samples = self._samples.setdefault(key, deque(maxlen=_MAX_SAMPLES))
        newest = (np.atleast_1d(each)[-_MAX_SAMPLES:].tolist() for each in (times_ns, values))
        samples.extend(zip(*newest, strict=True))

    def copy(self) -> Series:
        series = Series()
        series._samples = {key: samples.copy() for key, samples in self._samples.items()}
        return series

    def counters(self, *, only_newest: bool) -> list[CounterSeries]:
        counters = []
        count = _HEADER_SAMPLES if only_newest else _MAX_SAMPLES
        for (name, unit, device, source), samples in sorted(self._samples.items(), key=_order):
            chosen = list(samples)[-count:]
            times_ns: NDArray[np.int64] = np.array([time for time, _ in chosen], np.int64)
            values = np.array([value for _, value in chosen], np.float64)
            order = times_ns.argsort(kind="stable")
            counters.append(
                CounterSeries(name, times_ns[order], values[order], unit, device, source)
            )
        return counters


def _order(item: tuple[SeriesKey, object]) -> tuple[int, int]:
    name, _, device, _ = item[0]
    return (*DEVICE_COUNTERS, name).index(name), device

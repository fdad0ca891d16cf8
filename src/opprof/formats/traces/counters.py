"""Reads a trace's counters: memory in use, kernel metrics and plain counter events."""

from __future__ import annotations

import math
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from opprof.formats.text import plural
from opprof.formats.traces import fields
from opprof.model.counters import CounterSeries
from opprof.model.warnings import CodedWarning, Warn

_SAMPLE = np.dtype([("time_ns", np.int64), ("value", np.float64)])
_pack = struct.Struct("=qd").pack
_CPU = 0  # as a memory event's "Device Type"
# Old traces give only each allocation's size, so the sum starts at 0, whatever was in use.
_NET_ALLOCATED = "Allocated since the start"
_IDS = ("External id", "Ev Idx", "correlation", "device", "context", "stream")
_OF_A_DEVICE = re.compile(r"\w+ ([0-9]{1,4}) Counters")  # the pid of hardware counters
MAX_SERIES = 20_000


class _Series(NamedTuple):
    pid: int | None  # None where the event does not name its process
    name: str
    unit: str = ""
    device: int | None = None


class CounterEvents:
    def __init__(self) -> None:
        self._samples: defaultdict[_Series, bytearray] = defaultdict(bytearray)
        self._has_kernel_metrics = False
        self._left_out = 0

    def add(
        self, event: dict[str, Any], name: str, value: object, *, unit: str, device: int | None
    ) -> None:
        self._add(_Series(fields.number(event.get("pid")), name, unit, device), event, value)

    def add_instant(self, event: dict[str, Any]) -> None:
        if event.get("name") != "[memory]":
            return
        args = event["args"]
        on_gpu = fields.integer(args.get("Device Type"), 2**15, _CPU) != _CPU
        device = fields.integer(args.get("Device Id"), 2**15, 0) if on_gpu else None
        if "Total Allocated" not in args:
            values = {_NET_ALLOCATED: args["Bytes"]}
        else:
            values = {"Allocated": args["Total Allocated"]}
            if on_gpu:  # the CPU's allocator reserves nothing, and writes 0
                values["Reserved"] = args.get("Total Reserved")
        for name, value in values.items():
            self.add(event, name, value, unit="bytes", device=device)

    def add_sample(self, event: dict[str, Any]) -> None:
        pid, title = event.get("pid"), fields.text(event["name"])
        device = int(found[1]) if (found := _OF_A_DEVICE.fullmatch(str(pid))) else None
        for key, value in event["args"].items():
            name = title if len(event["args"]) == 1 else fields.text(f"{title} {key}")
            self._add(_Series(fields.number(pid), name, device=device), event, value)

    def add_kernel_metrics(self, event: dict[str, Any]) -> None:
        self._has_kernel_metrics = True
        device = fields.integer(event.get("pid"), 2**15, 0)
        for name, value in event["args"].items():
            if name not in _IDS:
                self._add(_Series(None, fields.text(name), device=device), event, value)

    def take(self) -> Iterator[tuple[int | None, CounterSeries]]:
        """Yields each counter with its pid, and releases its samples."""
        for series in sorted(self._samples, key=str):
            samples = np.frombuffer(self._samples.pop(series), _SAMPLE)
            order = samples["time_ns"].argsort(kind="stable")
            times_ns, values = samples["time_ns"][order], samples["value"][order]
            if series.name == _NET_ALLOCATED:
                values = values.cumsum()
            yield (
                series.pid,
                CounterSeries(series.name, times_ns, values, series.unit, series.device),
            )

    def warnings(self) -> Iterator[CodedWarning]:
        if self._left_out:
            samples = plural(self._left_out, "sample")
            yield Warn.TRACE_TOO_MANY_COUNTERS.of(limit=MAX_SERIES, samples=samples)
        if self._has_kernel_metrics:
            yield Warn.TRACE_UNTIMED_METRICS.of()

    def _add(self, series: _Series, event: dict[str, Any], value: object) -> None:
        if isinstance(value, str):
            value = fields.number(value)
        if series not in self._samples and len(self._samples) >= MAX_SERIES:
            self._left_out += 1
        elif isinstance(value, int | Decimal) and math.isfinite(value):
            sample = _pack(fields.nanoseconds(event["ts"]), float(value))
            self._samples[series] += sample

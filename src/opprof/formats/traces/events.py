"""Sorts a trace's events, as they stream by, into packed columns."""

from __future__ import annotations

import re
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opprof.formats.text import plural
from opprof.formats.traces import fields
from opprof.formats.traces.counters import CounterEvents
from opprof.formats.traces.details import Details
from opprof.formats.traces.gpu_events import GpuEvents
from opprof.formats.traces.nodes import ENGINE_SCOPE
from opprof.model.gpu import UNKNOWN
from opprof.model.timeline import Label, SpanKind
from opprof.model.warnings import CodedWarning, Warn

SPAN = np.dtype(
    [
        ("start_ns", np.int64),
        ("duration_ns", np.int64),
        ("id", np.int64),  # a call's correlation id; for the others, a number that rises with time
        ("label", np.uint32),
    ]
)
_pack_span = struct.Struct("=qqqI").pack

_MAX_THREADS = 2**16 - 1
MAX_NAMES = 20_000  # of each kind, as every op takes 8 kB for its totals
_MAX_CATEGORIES, _MAX_CATEGORY_LENGTH = 10, 64  # in the warning about those that are skipped
_CALL_CATEGORIES = ("cuda_runtime", "cuda_driver", "Runtime", "xpu_runtime", "xpu_driver", "hpu_op")
# These categories repeat the time of ops, calls or GPU work, or are the profiler's own.
_REDUNDANT_CATEGORIES = (
    *("gpu_user_annotation", "cuda_sync", "cuda_event", "xpu_sync"),
    *("Trace", "overhead"),
)
_FRAMEWORKS = {"op": "torch", "range": "user", "call": ""}
# torch's own ranges, which traces from before `user_annotation` list among the ops.
_OLD_RANGE = re.compile(r"(ProfilerStep|Optimizer\.\w+|enumerate\(DataLoader\))#")
_THREAD_NAME = re.compile(r"thread -?\d+ \((.*)\)", re.DOTALL)

Event = dict[str, Any]
Identifier = int | str


class TooManyThreads(Exception):
    """The trace has too many threads. The message gives the limit."""


def identifier(written: object) -> Identifier:
    number = fields.number(written)
    return fields.text(str(written)) if number is None else number


class Events:
    def __init__(self) -> None:
        self.labels: dict[Label, int] = {}
        self.spans: dict[Identifier, dict[Identifier, bytearray]] = {}  # SPANs, by pid and tid
        self.details = Details()
        self.gpu = GpuEvents()
        self.counters = CounterEvents()
        self.process_names: dict[Identifier, str] = {}
        self.thread_names: dict[tuple[Identifier, Identifier], str] = {}
        self.notes: list[CodedWarning] = []
        self._unreadable = 0
        self._unfinished = 0
        self._cut_names = 0
        self._skipped: Counter[str] = Counter()  # timed events, by category
        self._thread_count = 0
        self._names: Counter[SpanKind] = Counter()
        self._unnamed: Counter[str] = Counter()  # calls, by the name that they share
        # Caches of the labels and threads, keyed by the raw values. Long values are not cached,
        # since they would stay in memory in full.
        self._labels_seen: dict[tuple[str, SpanKind], int] = {}
        self._threads_seen: dict[tuple[object, object], bytearray] = {}

    @property
    def found_any(self) -> bool:
        return bool(self.spans or self.gpu.works)

    def add_all(self, events: Iterable[Any]) -> None:
        by_category: dict[str, Callable[[Event], None]] = {
            **dict.fromkeys(("cpu_op", "Operator"), partial(self._add_span, "op")),
            "user_annotation": partial(self._add_span, "range"),
            **dict.fromkeys(_CALL_CATEGORIES, self._add_call),
            "python_function": self._add_python_call,
            "mtia_runtime": self._add_mtia_call,
            "mtia_ccp_events": self.gpu.add_from_mtia,
            **dict.fromkeys(("kernel", "Kernel"), partial(self.gpu.add, "kernel")),
            **dict.fromkeys(("gpu_memcpy", "Memcpy"), partial(self.gpu.add, "memcpy")),
            **dict.fromkeys(("gpu_memset", "Memset"), partial(self.gpu.add, "memset")),
            "cuda_profiler_range": self.counters.add_kernel_metrics,
            **dict.fromkeys(_REDUNDANT_CATEGORIES, lambda event: None),
        }
        by_type: dict[str, Callable[[Event], None]] = {
            "M": self._add_name,
            "C": self.counters.add_sample,
            **dict.fromkeys("iI", self.counters.add_instant),
            **dict.fromkeys("Bb", self._skip),  # the start of a span whose end comes later
        }
        for event in events:
            try:
                kind = event.get("ph")
                if kind == "X":
                    by_category.get(event.get("cat"), self._add_unlisted)(event)
                elif add := by_type.get(kind):
                    add(event)
            except fields.BAD_VALUE:
                self._unreadable += 1

    def warnings(self) -> Iterator[CodedWarning]:
        if self._unreadable:
            yield Warn.TRACE_BAD_EVENTS.of(events=plural(self._unreadable, "event"))
        if self._unfinished:
            yield Warn.TRACE_OPEN_CALLS.of(calls=plural(self._unfinished, "call"))
        for row, count in self._unnamed.items():
            calls = plural(count, "call")
            yield Warn.TRACE_TOO_MANY_NAMES.of(limit=MAX_NAMES, row=row, calls=calls)
        if self._cut_names:
            calls = plural(self._cut_names, "call")
            yield Warn.TRACE_NAME_CUT.of(calls=calls, limit=fields.MAX_NAME_BYTES)
        if self._skipped:
            counts = (f"{count:,} of {name}" for name, count in self._skipped.most_common())
            yield Warn.TRACE_UNKNOWN_CATEGORIES.of(counts=", ".join(counts))
        yield from self.gpu.warnings()
        yield from self.notes
        yield from self.counters.warnings()

    def _add_unlisted(self, event: Event) -> None:
        # Each vendor's build of the profiler has a category such as "mlu_runtime" for its calls.
        if str(event.get("cat")).endswith(("_runtime", "_driver")):
            self._add_call(event)
        else:
            self._skip(event)

    def _skip(self, event: Event) -> None:
        category = event.get("cat")
        name = (
            f'"{fields.text(str(category), _MAX_CATEGORY_LENGTH)}"' if category else "no category"
        )
        if name not in self._skipped and len(self._skipped) >= _MAX_CATEGORIES:
            name = "others"
        self._skipped[name] += 1

    def _add_mtia_call(self, event: Event) -> None:
        # The device's own side of a synchronisation is listed here too, with the device for a pid.
        if event.get("pid", 0) != (event.get("args") or {}).get("device"):
            self._add_call(event)

    def _add_call(self, event: Event) -> None:
        self._add_span("call", event, "correlation")
        if "size" in (args := event.get("args") or {}):
            self.gpu.add_size_of_launch(args)

    def _add_span(self, kind: SpanKind, event: Event, id_key: str = "External id") -> None:
        start_ns, duration_ns = fields.start_and_duration_ns(event)
        args = event.get("args") or {}
        label = self._labels_seen.get((event["name"], kind))
        if label is None:
            label = self._new_label(event["name"], kind)
        spans = self._spans_of_thread(event)
        spans += _pack_span(
            start_ns, duration_ns, fields.integer(args.get(id_key), 2**63, UNKNOWN), label
        )
        if kind == "op":
            self.details.add_op(id(spans), len(spans) // SPAN.itemsize - 1, event["name"], args)
        if args.get("finished") is False:
            self._unfinished += 1

    def _add_python_call(self, event: Event) -> None:
        if self.details.is_layer_call(event):
            self.details.add_layer_call(id(self._spans_of_thread(event)), event)

    def _spans_of_thread(self, event: Event) -> bytearray:
        thread = event.get("pid", 0), event.get("tid", 0)
        spans = self._threads_seen.get(thread)
        return self._new_thread(*thread) if spans is None else spans

    def _new_label(self, name: str, listed_as: SpanKind) -> int:
        kind = "range" if listed_as == "op" and _OLD_RANGE.match(name) else listed_as
        label = Label(fields.text(name), kind, _FRAMEWORKS[kind])
        is_cut = fields.is_too_long(name)
        self._cut_names += is_cut
        if label not in self.labels and self._names[kind] == MAX_NAMES:
            label = label._replace(name=f"(other {kind}s)")
            self._unnamed[label.name] += 1
            return self.labels.setdefault(label, len(self.labels))
        self._names[kind] += label not in self.labels
        index = self.labels.setdefault(label, len(self.labels))
        if label.name.startswith(ENGINE_SCOPE):  # its row will have the name of its node
            node = label._replace(name=label.name.removeprefix(ENGINE_SCOPE))
            self.labels.setdefault(node, len(self.labels))
        if not is_cut:
            self._labels_seen[name, listed_as] = index
        return index

    def _new_thread(self, pid: object, tid: object) -> bytearray:
        threads = self.spans.setdefault(identifier(pid), {})
        self._thread_count += identifier(tid) not in threads
        if self._thread_count > _MAX_THREADS:
            raise TooManyThreads(f"over {_MAX_THREADS:,} threads")
        spans = threads.setdefault(identifier(tid), bytearray())
        if not fields.is_too_long(f"{pid}{tid}"):
            self._threads_seen[pid, tid] = spans
        return spans

    def _add_name(self, event: Event) -> None:
        if len(self.process_names) + len(self.thread_names) > 2 * _MAX_THREADS:
            raise TooManyThreads(f"over {_MAX_THREADS:,} threads")
        if event.get("name") == "process_name":
            self.process_names[identifier(event["pid"])] = fields.text(event["args"]["name"])
        elif event.get("name") == "thread_name":
            name = fields.text(event["args"]["name"])
            within = _THREAD_NAME.fullmatch(name)
            thread = identifier(event["pid"]), identifier(event["tid"])
            self.thread_names[thread] = within[1] if within else name

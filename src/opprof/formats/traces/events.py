"""Holds a trace's events in packed columns, to which its tool's reader adds as they stream by."""

from __future__ import annotations

import re
import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import numpy as np

from opprof.formats.text import plural
from opprof.formats.traces import fields
from opprof.formats.traces.counters import CounterEvents
from opprof.formats.traces.details import Details, ThreadKey
from opprof.formats.traces.gpu_events import GpuEvents
from opprof.formats.traces.nodes import ENGINE_SCOPE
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
pack_span = struct.Struct("=qqqI").pack

_MAX_THREADS = 2**16 - 1
MAX_NAMES = 20_000  # of each kind, as every op takes 8 kB for its totals
_MAX_CATEGORIES, _MAX_CATEGORY_LENGTH = 10, 64  # in the warning about those that are skipped
_MAX_CACHED_NAMES = 200_000
_THREAD_NAME = re.compile(r"thread -?\d+ \((.*)\)", re.DOTALL)

Event = dict[str, Any]
Identifier = int | str
_Listing = TypeVar("_Listing", bound=Hashable)


class TooManyThreads(Exception):
    """The trace has too many threads. The message gives the limit."""


def identifier(written: object) -> Identifier:
    number = fields.number(written)
    return fields.text(str(written)) if number is None else number


class Events:
    def __init__(self) -> None:
        self.labels: dict[Label, int] = {}
        self.spans: dict[Identifier, dict[Identifier, bytearray]] = {}  # SPANs, by pid and tid
        # SPANs that launched GPU work, where the trace does not have the calls that did.
        self.launches: dict[ThreadKey, bytearray] = defaultdict(bytearray)
        self.details = Details()
        self.gpu = GpuEvents()
        self.counters = CounterEvents()
        self.process_names: dict[Identifier, str] = {}
        self.thread_names: dict[tuple[Identifier, Identifier], str] = {}
        self.notes: list[CodedWarning] = []
        self.unreadable = 0
        self.unfinished = 0
        self._cut_names = 0
        self._skipped: Counter[str] = Counter()  # timed events, by category
        self._thread_count = 0
        self._names: Counter[SpanKind] = Counter()
        self._unnamed: Counter[str] = Counter()  # calls, by the name that they share
        # Caches of the labels and threads, keyed by the raw values. Long values are not cached,
        # since they would stay in memory in full.
        self._labels_seen: dict[tuple[str, Hashable], int | None] = {}
        self._threads_seen: dict[tuple[object, object], bytearray] = {}

    @property
    def found_any(self) -> bool:
        return bool(self.spans or self.gpu.works)

    def label(
        self, name: str, listed_as: _Listing, translate: Callable[[str, _Listing], Label]
    ) -> int:
        """Returns the number of a name's label, which `translate` makes when the name is new."""
        index = self._labels_seen.get((name, listed_as))
        if index is None:
            index = self.optional_label(name, listed_as, translate)
            assert index is not None
        return index

    def optional_label(
        self, name: str, listed_as: _Listing, translate: Callable[[str, _Listing], Label | None]
    ) -> int | None:
        if (name, listed_as) in self._labels_seen:
            return self._labels_seen[name, listed_as]
        label = translate(fields.text(name), listed_as)
        is_cut = fields.is_too_long(name)
        self._cut_names += is_cut and label is not None
        if label and label not in self.labels and self._names[label.kind] == MAX_NAMES:
            label = label._replace(name=f"(other {label.kind}s)")
            self._unnamed[label.name] += 1
            return self.fixed_label(label)
        index = None if label is None else self._new_label(label)
        if not is_cut and len(self._labels_seen) < _MAX_CACHED_NAMES:
            self._labels_seen[name, listed_as] = index
        return index

    def fixed_label(self, label: Label) -> int:
        """Returns the number of a label whose name is opprof's own, and so takes no room."""
        return self.labels.setdefault(label, len(self.labels))

    def thread(self, pid: object, tid: object) -> bytearray:
        """Returns a thread's SPANs, to be added to."""
        spans = self._threads_seen.get((pid, tid))
        return self._new_thread(pid, tid) if spans is None else spans

    def warnings(self) -> Iterator[CodedWarning]:
        if self.unreadable:
            yield Warn.TRACE_BAD_EVENTS.of(events=plural(self.unreadable, "event"))
        if self.unfinished:
            yield Warn.TRACE_OPEN_CALLS.of(calls=plural(self.unfinished, "call"))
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

    def skip(self, event: Event) -> None:
        category = event.get("cat")
        name = (
            f'"{fields.text(str(category), _MAX_CATEGORY_LENGTH)}"' if category else "no category"
        )
        if name not in self._skipped and len(self._skipped) >= _MAX_CATEGORIES:
            name = "others"
        self._skipped[name] += 1

    def _new_label(self, label: Label) -> int:
        self._names[label.kind] += label not in self.labels
        index = self.fixed_label(label)
        if label.name.startswith(ENGINE_SCOPE):  # its row will have the name of its node
            self.fixed_label(label._replace(name=label.name.removeprefix(ENGINE_SCOPE)))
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

    def add_name(self, event: Event) -> None:
        if len(self.process_names) + len(self.thread_names) > 2 * _MAX_THREADS:
            raise TooManyThreads(f"over {_MAX_THREADS:,} threads")
        if event.get("name") == "process_name":
            self.process_names[identifier(event["pid"])] = fields.text(event["args"]["name"])
        elif event.get("name") == "thread_name":
            name = fields.text(event["args"]["name"])
            within = _THREAD_NAME.fullmatch(name)
            thread = identifier(event["pid"]), identifier(event["tid"])
            self.thread_names[thread] = within[1] if within else name

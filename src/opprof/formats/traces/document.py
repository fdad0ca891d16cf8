"""Reads a trace's top level: an array of events, alone or in an object with metadata."""

from __future__ import annotations

import codecs
import itertools
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from opprof.analysis.profile import Profile
from opprof.formats.traces import fields
from opprof.formats.traces.assembly import assemble
from opprof.formats.traces.events import Events
from opprof.formats.traces.json_stream import CutOff, JsonStream, Malformed
from opprof.formats.traces.tools import others
from opprof.formats.traces.tools.export import ExportReader
from opprof.formats.traces.tools.onnxruntime import OnnxRuntimeReader
from opprof.formats.traces.tools.others import OtherFormat
from opprof.formats.traces.tools.paddle import PaddleReader
from opprof.formats.traces.tools.reader import Reader, common_handlers
from opprof.formats.traces.tools.torch import LegacyTorchReader, TorchReader, is_torch_schema
from opprof.model.process import Process
from opprof.model.warnings import CodedWarning, Warn

# torch's comes last, because the others use some of its categories.
_READERS: tuple[type[Reader], ...] = (
    *(ExportReader, PaddleReader, OnnxRuntimeReader),
    *(LegacyTorchReader, TorchReader),
)
_PADDLE_KEYS = ("span_index", "span_indx")
_METADATA_KEYS = (
    *_PADDLE_KEYS,
    "schemaVersion",
    "baseTimeNanoseconds",
    "deviceProperties",
    "distributedInfo",
    "host_name",
)
_MAX_KEYS = 10_000
_NO_EVENTS = 'it is JSON without a "traceEvents" array'


class NotATrace(Exception):
    """The file is not a trace. The message says what it is instead."""

    def __init__(self, reason: str, other: OtherFormat | None = None) -> None:
        super().__init__(reason)
        self.other = other  # if the tool that wrote it is known


def read_trace(pieces: Iterator[bytes], name: str, *, nested: bool) -> Profile:
    """Reads a trace, which warnings call `name`.

    Raises NotATrace, or CutOff or Malformed for a trace that cannot be read.
    """
    stream = JsonStream(_as_text(pieces))
    document = _Document()
    warnings = []
    try:
        document.read(stream)
    except CutOff:
        if document.reader is None and document.other:
            raise NotATrace("it is cut off", document.other) from None
        if document.reader is None or not document.events.found_any:
            raise
        warnings.append(Warn.TRACE_CUT_OFF.of(lost=document.reader.lost_by_a_cut))
    except Malformed as error:
        is_trace = document.has_events_key or document.metadata
        if document.reader or (is_trace and not document.other):
            raise
        raise NotATrace(str(error), document.other) from None
    processes: tuple[Process, ...] = ()
    if reader := document.reader:
        nested = reader.end(nested=nested)
        processes = assemble(reader, document.metadata, nested=nested)
    elif not document.has_events_key:
        reason = "none of its events is an op or GPU work" if document.has_events else _NO_EVENTS
        raise NotATrace(reason, document.other)
    elif document.other or not document.is_of_a_known_tool:
        raise NotATrace("none of its events is an op or GPU work", document.other)
    if not processes:
        warnings.append(Warn.TRACE_EMPTY.of())
    if document.is_within_events:
        processes = tuple(replace(each, gpu_is_partial=True, complete=False) for each in processes)
    warnings += document.events.warnings()
    named = (CodedWarning(each.code, f"{name}: {each.text}") for each in warnings)
    return Profile(processes, nested, tuple(named))


def _as_text(pieces: Iterator[bytes]) -> Iterator[str]:
    first = next(pieces, b"")
    decoder = codecs.getincrementaldecoder(json.detect_encoding(first))("surrogateescape")
    try:
        yield from map(decoder.decode, itertools.chain([first], pieces))
    except UnicodeDecodeError:
        raise NotATrace("it is not text") from None


class _Document:
    def __init__(self) -> None:
        self.events = Events()
        self.metadata: dict[str, Any] = {}
        self.reader: Reader | None = None  # until an event shows which tool wrote the file
        self.other: OtherFormat | None = None
        self.has_events_key = self.has_events = self.is_within_events = False

    @property
    def is_of_a_known_tool(self) -> bool:
        """Whether it is torch's or Paddle's by its keys alone, as when nothing was recorded."""
        return is_torch_schema(self.metadata) or any(key in self.metadata for key in _PADDLE_KEYS)

    def read(self, stream: JsonStream) -> None:
        if stream.peek() == "[":
            self._read_events(stream)
        elif stream.peek() == "{":
            self._read_object(stream)
        else:
            raise NotATrace("it is not a JSON object or array")
        stream.require_end()

    def _read_object(self, stream: JsonStream) -> None:
        keys: set[str] = set()
        for count, key in enumerate(stream.member_names()):
            if key in others.KEYS:
                keys.add(key)
                self.other = others.by_keys(keys) or self.other
            if count > _MAX_KEYS and not self.has_events_key:
                raise NotATrace(_NO_EVENTS)
            if key == "traceEvents" and stream.peek() == "[":
                self.has_events_key = True
                self._read_events(stream)
            elif key in _METADATA_KEYS:
                self.metadata[key] = stream.value()
            else:
                stream.value()

    def _read_events(self, stream: JsonStream) -> None:
        items, self.is_within_events = stream.items(), True
        for first in itertools.islice(items, 1):
            if not self.has_events_key and not (isinstance(first, dict) and "ph" in first):
                raise NotATrace("it is a JSON array of something other than events")
            self.has_events = True
            self._add_all(itertools.chain([first], items))
        self.is_within_events = False

    def _add_all(self, items: Iterator[Any]) -> None:
        if self.reader is None:
            items = itertools.chain(self._find_reader(items), items)
        if self.reader:
            self.reader.add_all(items)

    def _find_reader(self, items: Iterator[Any]) -> list[Any]:
        """Reads until an event shows which tool wrote the file, and returns that one in a list."""
        common = common_handlers(self.events) | {"X": self.events.skip}
        for event in items:
            try:
                for reader in _READERS:
                    if reader.recognises(event, self.metadata):
                        self.reader = reader(self.events)
                        return [event]
                self.other = self.other or others.by_event(event)
                if add := common.get(event.get("ph")):
                    add(event)
            except fields.BAD_VALUE:
                self.events.unreadable += 1
        return []

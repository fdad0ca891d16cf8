"""Reads a trace's top level: an array of events, alone or in an object with metadata."""

from __future__ import annotations

import codecs
import itertools
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from opprof.analysis.profile import Profile
from opprof.formats.traces.assembly import assemble
from opprof.formats.traces.events import Events
from opprof.formats.traces.json_stream import CutOff, JsonStream, Malformed
from opprof.model.warnings import CodedWarning, Warn

# `opprof export` marks its Chrome JSON with this key.
EXPORT_KEY = "opprofVersion"

_METADATA_KEYS = (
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
        if not document.events.found_any:
            raise
        warnings.append(Warn.TRACE_CUT_OFF.of())
    except Malformed as error:
        if document.has_events_key or document.events.found_any or document.metadata:
            raise
        raise NotATrace(str(error)) from None
    if not document.events.found_any:
        if not document.has_events_key or "schemaVersion" not in document.metadata:
            raise NotATrace(
                "none of its events is an op or GPU work" if document.has_events_key else _NO_EVENTS
            )
        warnings.append(Warn.TRACE_EMPTY.of())
    processes = assemble(document.events, document.metadata, nested=nested)
    if document.is_within_events:
        processes = tuple(replace(each, gpu_is_partial=True) for each in processes)
    processes = tuple(replace(each, complete=not document.is_within_events) for each in processes)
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
        self.has_events_key = self.is_within_events = False

    def read(self, stream: JsonStream) -> None:
        if stream.peek() == "[":
            self._read_events(stream)
        elif stream.peek() == "{":
            self._read_object(stream)
        else:
            raise NotATrace("it is not a JSON object or array")
        stream.require_end()

    def _read_object(self, stream: JsonStream) -> None:
        for count, key in enumerate(stream.member_names()):
            if key == EXPORT_KEY:
                raise NotATrace("it is an export for other viewers, made by `opprof export`")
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
            self.events.add_all(itertools.chain([first], items))
        self.is_within_events = False

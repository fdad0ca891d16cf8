"""Chrome's trace event JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator

from opprof.analysis.profile import Profile
from opprof.formats.export import description, tracks
from opprof.formats.output_file import Kind
from opprof.formats.traces.tools.others import EXPORT_KEY
from opprof.version import VERSION

KIND = Kind("a Chrome trace that opprof exported", f'{{"{EXPORT_KEY}"'.encode())

_ARROW = '"cat": "arrow", "name": "arrow"'
# Perfetto shows the escapes in a name as they are written, so there are as few as possible.
_json = json.JSONEncoder(ensure_ascii=False).encode


def as_chrome(profile: Profile) -> Iterator[bytes]:
    heading = {
        EXPORT_KEY: VERSION,
        "displayTimeUnit": "ns",
        "baseTimeNanoseconds": tracks.origin_ns(profile),
    }
    yield f'{_json(heading).removesuffix("}")}, "traceEvents": ['.encode()
    separator = "\n"
    for entry in tracks.entries(profile):
        for event in _events(entry, nested=profile.nested):
            yield (separator + event).encode()
            separator = ",\n"
    yield b"\n]}\n"


def _events(entry: tracks.Entry, *, nested: bool) -> Iterator[str]:
    match entry:
        case tracks.Begin(track, time_ns, each):
            place = f'"pid": {track.pid}, "tid": {track.tid}, "ts": {_microseconds(time_ns)}'
            values = {**each.arguments, **each.identity}
            arguments = f', "args": {_json(values)}' if values else ""
            yield (
                f'{{"ph": "X", "cat": "{each.category}", "name": {_json(each.name)}, {place}, '
                f'"dur": {_microseconds(each.duration_ns)}{arguments}}}'
            )
            for end, arrows in (('"f", "bp": "e"', each.arrows_in), ('"s"', each.arrows_out)):
                for arrow in arrows:
                    yield f'{{"ph": {end}, {_ARROW}, "id": {arrow}, {place}}}'
        case tracks.Sample(counter, time_ns, value):
            yield (
                f'{{"ph": "C", "name": {_json(counter.name)}, "pid": {counter.pid}, '
                f'"ts": {_microseconds(time_ns)}, '
                f'"args": {_json({counter.unit or "value": value})}}}'
            )
        case tracks.ProcessTrack(pid, name, process, shift_ns):
            described = description.describe(process, nested=nested, shift_ns=shift_ns)
            args: dict[str, object] = {"name": name, description.KEY: described}
            yield _json({"ph": "M", "name": "process_name", "pid": pid, "args": args})
        case tracks.SliceTrack(pid, tid, name, thread):
            args = {"name": name} if thread is None else {"name": name, "thread": thread}
            yield _json({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": args})


def _microseconds(ns: int) -> str:
    """Formats the digits directly, because a float would lose nanoseconds in a long run."""
    return f"{ns // 1000}.{ns % 1000:03}"

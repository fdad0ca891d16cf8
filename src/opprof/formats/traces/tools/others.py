"""Names the tool behind a file that opprof does not read, and says what to do instead."""

from __future__ import annotations

import re
from collections.abc import Set
from typing import NamedTuple

from opprof.formats.traces.events import Event

# `opprof export` begins its Chrome JSON with this key.
EXPORT_KEY = "opprofVersion"


class OtherFormat(NamedTuple):
    what: str
    remedy: str


_RECORD = "record the program with `opprof record -o FILE -- COMMAND`."
_ORIGINAL = "Open the snapshot or trace that it was made from."
_IF_EXPORTED = "If opprof exported it, open the snapshot that it was made from."


def _viewed_with(what: str, viewer: str) -> OtherFormat:
    return OtherFormat(what, f"View it with {viewer}, or {_RECORD}")


_PERFETTO_UI = "https://ui.perfetto.dev"
_XLA = _viewed_with("a profile from jax.profiler or TensorFlow", "XProf or TensorBoard")
_CHROME = _viewed_with("a trace from Chrome or Node.js", _PERFETTO_UI)
_VIZTRACER = _viewed_with("a trace from VizTracer", "`vizviewer`")
_NSIGHT = _viewed_with("a report from Nsight Systems", "`nsys stats` or `nsys-ui`")
_REPORT = OtherFormat("a report or a diff that opprof wrote", _ORIGINAL)

# JSON that has all of these keys at its top level.
_BY_KEYS = {
    (EXPORT_KEY,): OtherFormat("an export with no events, or one from opprof 0.1", _ORIGINAL),
    ("schema", "duration_ns"): _REPORT,
    ("schema", "total"): _REPORT,
    ("viztracer_metadata",): _VIZTRACER,
    ("profiles", "shared"): _viewed_with("a speedscope profile, as from py-spy", "speedscope"),
    ("schema", "nodes"): OtherFormat(
        "an execution trace of torch, which has no times",
        "Open the file from `export_chrome_trace()` instead.",
    ),
    ("nodes", "startTime"): _viewed_with("a CPU profile from Chrome or Node.js", "speedscope"),
    ("meta", "threads"): _viewed_with("a Firefox Profiler file, as from samply", "`samply load`"),
    ("root_frame",): _viewed_with("a report from pyinstrument", "pyinstrument"),
    ("frame_records",): _viewed_with("a session of pyinstrument", "`pyinstrument --load`"),
    ("elapsed_time_sec", "files"): _viewed_with("a profile from Scalene", "Scalene's viewer"),
}
KEYS = frozenset(key for keys in _BY_KEYS for key in keys)

_BY_CATEGORY = {
    **dict.fromkeys(("fee", "FEE"), _VIZTRACER),
    **dict.fromkeys(("__metadata", "toplevel", "devtools.timeline", "blink", "v8"), _CHROME),
    **dict.fromkeys(("Op", "Tensor"), _viewed_with("a timeline from TensorFlow", _PERFETTO_UI)),
    "py-spy": _viewed_with("a trace from py-spy", _PERFETTO_UI),
}

_BY_OPENING = {
    rb"\n\x051\.\d\.\d\x10": OtherFormat(
        "paddle.profiler's protobuf format",
        "Write JSON instead, with `on_trace_ready=paddle.profiler.export_chrome_tracing(FOLDER)`.",
    ),
    rb"\n.{1,16}?\x12.(/host:|/device:|Task Environment)": _XLA,
    rb"(H.{8,20}?)?\n[\x04-\x08]\x08.{1,3}\x10": OtherFormat(
        "a pprof profile", f"View it with `go tool pprof`. {_IF_EXPORTED}"
    ),
    rb"NVIDIA Tegra Profiler Report": _NSIGHT,
    rb"NVR\0": _viewed_with("a report from Nsight Compute", "`ncu --import`"),
    rb"SQLite format 3\0": _viewed_with(
        "an SQLite database, as from Nsight Systems, nvprof or rocprof", "that tool"
    ),
    rb"PERFILE2": _viewed_with("a recording of Linux perf", "`perf report`"),
    rb"memray\0": _viewed_with("a capture of Memray", "`memray flamegraph`"),
    rb"[{\xfb][)\xa9]\x03": _viewed_with("a profile from cProfile", "`python -m pstats`"),
    rb"\x80[\x02-\x05].{0,40}?segments": _viewed_with(
        "a memory snapshot of torch", "https://pytorch.org/memory_viz"
    ),
    rb"[^\n\0;]+;[^\n\0]+ \d+\r?\n": _viewed_with(
        "a list of folded stacks, as from py-spy", "speedscope"
    ),
    rb"(?i)\s*<(!doctype (html|svg)|\?xml|html|svg)": _viewed_with(
        "a web page or a picture", "a browser"
    ),
}
_PERFETTO = OtherFormat("a Perfetto trace", f"View it with {_PERFETTO_UI}. {_IF_EXPORTED}")
_PACKET = re.compile(rb"\n([\x80-\xff]{0,3}[\0-\x7f])")
_MIN_PACKETS = 3
_OPENING_BYTES = 1 << 16


def by_keys(keys: Set[str]) -> OtherFormat | None:
    return next((other for wanted, other in _BY_KEYS.items() if keys >= set(wanted)), None)


def by_event(event: Event) -> OtherFormat | None:
    if event.get("name") == "process_name" and "/host:" in str(event["args"]["name"]):
        return _XLA
    return _BY_CATEGORY.get(str(event.get("cat")).partition(",")[0])


def by_opening(content: bytes) -> OtherFormat | None:
    """Takes the first bytes of a file that is not JSON, after any decompression."""
    opening = content[:_OPENING_BYTES]
    found = (other for each, other in _BY_OPENING.items() if re.match(each, opening, re.DOTALL))
    return next(found, _PERFETTO if _is_list_of_packets(opening) else None)


def _is_list_of_packets(opening: bytes) -> bool:
    """A Perfetto trace has no signature. It is one protobuf field, over and over."""
    position = count = 0
    while packet := _PACKET.match(opening, position):
        length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(packet[1]))
        position, count = packet.end() + length, count + 1
    return count >= _MIN_PACKETS and position >= len(opening) - 4 and not opening.isspace()

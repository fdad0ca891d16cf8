"""Reads a part of a snapshot, and seeks past the rest.

Protobuf's own parser can only take a whole message, most of which is single events.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from google.protobuf.message import Message

from opprof.analysis.profile import Profile
from opprof.formats.output_file import PathLike
from opprof.formats.snapshot import file, messages
from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.formats.snapshot.stored_totals import read_stored_totals
from opprof.formats.snapshot.totals import optional
from opprof.model.process import Checkpoints, Process
from opprof.model.timeline import Missing, Timeline

# By field number: None leaves a field out, and another such mapping leaves out parts of it.
_Cuts = Mapping[int, "_Cuts | None"]

_LENGTH_DELIMITED = 2
_FIXED_BYTES = {1: 8, 5: 4}
_MAX_HEADING_BYTES = 20
_BLOCK_BYTES = 1 << 14


def _cuts(message: type[Message], *left_out: str, **within: _Cuts) -> _Cuts:
    fields = message.DESCRIPTOR.fields_by_name
    named = dict.fromkeys(left_out) | within
    return {fields[name].number: cuts for name, cuts in named.items()}


def _of_processes(*left_out: str, **within: _Cuts) -> _Cuts:
    checkpoint = _cuts(pb.Process, *left_out, **within)
    process = {**checkpoint, **_cuts(pb.Process, steady_start=checkpoint, steady_end=checkpoint)}
    return _cuts(pb.Snapshot, processes=process)


_UNUSED_LIVE = ("slices", "at_round_times")
_FOR_DETAIL = _of_processes(*_UNUSED_LIVE)
_FOR_TOTALS = _of_processes(
    *_UNUSED_LIVE,
    *("timeline", "counters", "breakdowns", "op_counters", "stacks"),
    gpu=_cuts(pb.Gpu, "events"),
    memory=_cuts(pb.Memory, "held", "tensors"),
    steps=_cuts(pb.Steps, "ops", "slowest", typical=_cuts(pb.Steps.Kept, "timeline", "gpu")),
)
_UNUSED_IN_SUBTRACTING = ("steady_start", "steady_end", "timeline", "counters")


class Excerpt(NamedTuple):
    """What the live screen needs of a snapshot, still encoded."""

    content: bytes
    path: PathLike
    is_detailed: bool  # otherwise it lacks lines, layers, shapes, stacks and single events

    @classmethod
    def read(cls, descriptor: int, size: int, path: PathLike, *, is_detailed: bool) -> Excerpt:
        """A damaged file gives an excerpt that `decode` refuses."""
        try:
            content = _without(descriptor, 0, size, _FOR_DETAIL if is_detailed else _FOR_TOTALS)
        except (ValueError, IndexError):
            content = b""
        return cls(content, path, is_detailed)

    def decode(self, before: Profile | None = None) -> Profile:
        """Raises OpprofError if it is damaged. Checkpoints that `before` has are taken from it."""
        if self.is_detailed:
            return file.parse(self.content, self.path)
        return file.parse(self.content, self.path, lambda message: _totals(message, before))

    def for_subtracting(self) -> Excerpt:
        """Returns a smaller one, which is only good as the start of a window."""
        message = pb.Snapshot.FromString(self.content)
        for process in message.processes:
            for name in _UNUSED_IN_SUBTRACTING:
                process.ClearField(name)
            if process.HasField("gpu"):
                process.gpu.ClearField("events")
            if process.HasField("steps"):
                process.steps.ClearField("slowest")
                process.steps.ClearField("typical")
        return self._replace(content=message.SerializeToString())


def _totals(snapshot: pb.Snapshot, before: Profile | None) -> Profile:
    snapshot.DiscardUnknownFields()  # a damaged one could fail only when its row is summed
    known = {
        (process.id, process.epoch, checkpoint.end_ns): checkpoint
        for process in (before.processes if before else ())
        for checkpoint in (process.checkpoints.steady_start, process.checkpoints.steady_end)
        if checkpoint
    }

    def checkpoint(process: pb.Process, name: str) -> Process | None:
        if (message := optional(process, name)) is None:
            return None
        return known.get((process.id, process.epoch, message.end_ns)) or _process(message)

    processes = tuple(
        _process(
            each, Checkpoints(checkpoint(each, "steady_start"), checkpoint(each, "steady_end"))
        )
        for each in snapshot.processes
    )
    warnings = messages.read_warnings(snapshot)
    return Profile(processes, snapshot.nested, warnings, optional(snapshot, "exit_code"))


def _process(message: pb.Process, checkpoints: Checkpoints = Checkpoints()) -> Process:  # noqa: B008
    """Marks what was left out as missing, so that it does not pass for idle time."""
    process = messages.read_process(message, read_stored_totals)
    steps = process.steps
    return replace(
        process,
        timeline=Timeline(missing=(Missing(process.start_ns, process.end_ns, "expired"),)),
        steps=steps and replace(steps, steps_without_ops=steps.totals.whole.calls),
        checkpoints=checkpoints,
    )


def _without(descriptor: int, start: int, end: int, cuts: _Cuts) -> bytes:
    """Copies the message between two offsets. Raises ValueError or IndexError if it is damaged."""
    kept = []
    while start < end:
        block = os.pread(descriptor, min(end - start, _BLOCK_BYTES), start)
        # A field whose heading may be cut off is left for the next block.
        last = len(block) if start + len(block) == end else len(block) - _MAX_HEADING_BYTES
        if last <= 0:
            raise ValueError("the file has shrunk")
        kept_from = at = 0
        while at < last:
            field_at, tag, low = at, block[at], block[at + 1]
            # Most fields are rows, with one byte for the tag and one or two for the length.
            is_row = tag & 0x87 == _LENGTH_DELIMITED
            if is_row and low < 0x80:
                content_at = at + 2
                at = content_at + low
            elif is_row and (high := block[at + 2]) < 0x80:
                content_at = at + 3
                at = content_at + (low & 0x7F | high << 7)
            else:
                tag, content_at, at = _field(block, at)
            if start + at > end:
                raise ValueError("a field is longer than its message")
            if tag >> 3 in cuts:
                kept.append(block[kept_from:field_at])
                kept_from = at
                if (inner := cuts[tag >> 3]) is not None:
                    content = _without(descriptor, start + content_at, start + at, inner)
                    kept += _as_varint(tag), _as_varint(len(content)), content
        kept.append(block[kept_from:at])
        if kept_from < at > len(block):
            kept.append(os.pread(descriptor, at - len(block), start + len(block)))
        start += at
    return b"".join(kept)


def _field(block: bytes, at: int) -> tuple[int, int, int]:
    """Returns a field's tag, and where its content begins and ends."""
    tag, at = _varint(block, at)
    if not tag:  # as in the zeros of a copy that is not yet filled in
        raise ValueError("a field has no number")
    if (wire_type := tag & 7) in _FIXED_BYTES:
        return tag, at, at + _FIXED_BYTES[wire_type]
    value, at = _varint(block, at)
    return tag, at, at + value if wire_type == _LENGTH_DELIMITED else at


def _varint(block: bytes, at: int) -> tuple[int, int]:
    """Returns the value and its end."""
    value = shift = 0
    while (byte := block[at]) > 0x7F:
        value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | byte << shift, at + 1


def _as_varint(value: int) -> bytes:
    raw = bytearray()
    while value > 0x7F:
        raw.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*raw, value])

"""Reads and writes .opprof files."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable
from pathlib import Path

from google.protobuf.message import DecodeError, EncodeError

from opprof.analysis.profile import Profile
from opprof.errors import OpprofError
from opprof.formats.output_file import Kind, OutputFile, PathLike
from opprof.formats.snapshot import messages, snapshot_pb2

OPENING = snapshot_pb2.Snapshot(magic=messages.MAGIC).SerializeToString()
KIND = Kind("an opprof snapshot", OPENING)
MAX_BYTES = 2**31 - 1  # protobuf's own limit
_RECORD_AGAIN = "Copy it again, or record a new one with `opprof record -o FILE -- COMMAND`."


class NothingRecorded(OpprofError):
    """An empty profile was to replace a snapshot that has data."""


def read(pieces: Iterable[bytes], path: PathLike, stored_bytes: int) -> Profile:
    """Reads a snapshot. `stored_bytes` is the file's size, which a pipe or gzip understates."""
    content = io.BytesIO()
    for piece in pieces:
        if max(stored_bytes, content.tell() + len(piece)) > MAX_BYTES:
            raise OpprofError(f"{path} is damaged: no snapshot is over 2 GiB. {_RECORD_AGAIN}")
        content.write(piece)
    return parse(content.getvalue(), path)


def parse(
    content: bytes,
    path: PathLike,
    build: Callable[[snapshot_pb2.Snapshot], Profile] = messages.from_message,
) -> Profile:
    message = snapshot_pb2.Snapshot()
    try:
        message.ParseFromString(content)
    except (DecodeError, UnicodeDecodeError):
        message.Clear()
    if message.format_version > messages.FORMAT_VERSION:
        raise OpprofError(
            f"{path} has format version {message.format_version}, and this opprof reads up to "
            f"{messages.FORMAT_VERSION}. Upgrade to opprof {message.opprof_version} or newer."
        )
    if message.end_marker != messages.END_MARKER:
        raise OpprofError(f"{path} is truncated or damaged. {_RECORD_AGAIN}")
    try:
        return build(message)
    except ValueError as error:
        raise OpprofError(f"{path} is damaged: {error}. {_RECORD_AGAIN}") from error


def save(profile: Profile, path: PathLike) -> None:
    write(profile, OutputFile(path, KIND))


def write(
    profile: Profile, output: OutputFile, checkpoints: messages.CheckpointMessages | None = None
) -> None:
    path = output.path
    if not (profile.has_data or output.is_stream) and _has_data(path):
        raise NothingRecorded(
            f"will not replace {path}, which has data, with a profile that has none. "
            "Choose another name, or delete the file first."
        )
    try:
        content = messages.to_message(profile, checkpoints).SerializeToString()
    except EncodeError:  # some builds of protobuf refuse by themselves
        content = None
    if content is None or len(content) > MAX_BYTES:
        raise OpprofError(
            f"cannot write {path}: a snapshot holds 2 GiB at most. Put fewer processes in one."
        )
    output.write([content], profile.sources)


def _has_data(path: PathLike) -> bool:
    try:
        content = Path(path).read_bytes()
        return content.startswith(OPENING) and parse(content, path).has_data
    except FileNotFoundError:
        return False
    except (OSError, OpprofError):
        return True  # to be safe, as a later opprof may have written it

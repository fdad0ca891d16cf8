"""Reads and writes .opprof files."""

from __future__ import annotations

import io
from collections.abc import Iterable

from google.protobuf.message import DecodeError, EncodeError

from opprof.errors import OpprofError
from opprof.formats import output_file, snapshot, snapshot_pb2
from opprof.formats.output_file import PathLike
from opprof.model.profile import Profile

OPENING = snapshot_pb2.Snapshot(magic=snapshot.MAGIC).SerializeToString()
LARGEST_BYTES = 2**31 - 1  # protobuf's own limit
_RECORD_AGAIN = "Copy it again, or record a new one with `opprof record -o FILE -- COMMAND`."


def read(pieces: Iterable[bytes], path: PathLike, stored_bytes: int) -> Profile:
    """`stored_bytes` is the file's size, which says too little of a pipe or a gzip file."""
    content = io.BytesIO()
    for piece in pieces:
        if max(stored_bytes, content.tell() + len(piece)) > LARGEST_BYTES:
            raise OpprofError(f"{path} is damaged: no snapshot is over 2 GiB. {_RECORD_AGAIN}")
        content.write(piece)
    return parse(content.getvalue(), path)


def parse(content: bytes, path: PathLike) -> Profile:
    message = snapshot_pb2.Snapshot()
    try:
        message.ParseFromString(content)
    except (DecodeError, UnicodeDecodeError):
        message.Clear()
    if message.format_version > snapshot.FORMAT_VERSION:
        raise OpprofError(
            f"{path} has format version {message.format_version}, and this opprof reads up to "
            f"{snapshot.FORMAT_VERSION}. Upgrade to opprof {message.opprof_version} or newer."
        )
    if message.end_marker != snapshot.END_MARKER:
        raise OpprofError(f"{path} is truncated or damaged. {_RECORD_AGAIN}")
    try:
        return snapshot.from_message(message)
    except ValueError as error:
        raise OpprofError(f"{path} is damaged: {error}. {_RECORD_AGAIN}") from error


def save(profile: Profile, path: PathLike) -> None:
    try:
        content = snapshot.to_message(profile).SerializeToString()
    except EncodeError:  # some builds of protobuf refuse by themselves
        content = None
    if content is None or len(content) > LARGEST_BYTES:
        raise OpprofError(
            f"cannot write {path}: a snapshot holds 2 GiB at most. Put fewer processes in one."
        )
    output_file.write(path, [content])

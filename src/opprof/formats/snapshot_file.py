"""Reads and writes .opprof files."""

from __future__ import annotations

from google.protobuf.message import DecodeError

from opprof.errors import OpprofError
from opprof.formats import output_file, snapshot, snapshot_pb2
from opprof.formats.output_file import PathLike, check_writable
from opprof.model.profile import Profile

__all__ = ["OPENING", "check_writable", "parse", "save"]

OPENING = snapshot_pb2.Snapshot(magic=snapshot.MAGIC).SerializeToString()
_RECORD_AGAIN = "Copy it again, or record a new one with `opprof record -o FILE -- COMMAND`."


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
    output_file.write(path, [snapshot.to_message(profile).SerializeToString()])

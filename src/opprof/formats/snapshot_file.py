"""Reads and writes .opprof files."""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
import stat
from pathlib import Path

from google.protobuf.message import DecodeError

from opprof.errors import OpprofError
from opprof.formats import snapshot, snapshot_pb2
from opprof.model.profile import Profile

PathLike = str | os.PathLike[str]

_OPENING = snapshot_pb2.Snapshot(magic=snapshot.MAGIC).SerializeToString()
_RECORD_AGAIN = "Copy it again, or record a new one with `opprof record -o FILE -- COMMAND`."


def load(path: PathLike) -> Profile:
    try:
        with open(path, "rb") as file:
            opening = file.read(len(_OPENING))
            content = opening + file.read() if opening == _OPENING else opening
    except OSError as error:
        raise OpprofError(
            f"cannot read {path}: {error.strerror}. Name a snapshot from `opprof record`."
        ) from error
    if not content:
        raise OpprofError(f"{path} is empty. {_RECORD_AGAIN}")
    if not _OPENING.startswith(opening):
        raise OpprofError(
            f"{path} is not an opprof snapshot. Make one with `opprof record -o FILE -- COMMAND`."
        )
    return _parse(content, path)


def _parse(content: bytes, path: PathLike) -> Profile:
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
    """A reader sees the old file or the new one, never a part."""
    _write(path, snapshot.to_message(profile).SerializeToString())


def check_writable(path: PathLike) -> None:
    """Goes through the motions of `save`, and leaves everything as it was."""
    _write(path, None)


def _write(path: PathLike, content: bytes | None) -> None:
    try:
        # Renaming would replace a link, or /dev/null itself.
        target = Path(os.path.realpath(path))
        if target == Path(os.devnull):
            return
        if os.fspath(path).endswith(os.sep):
            raise OSError(errno.EISDIR, "It names a folder")
        _replace(target, content)
    except OSError as error:
        raise OpprofError(
            f"cannot write {path}: {error.strerror}. "
            "Choose a file in a folder that exists, is writable and has room."
        ) from error


def _replace(target: Path, content: bytes | None) -> None:
    mode = _mode_to_keep(target)
    temporary = target.with_name(f".opprof-{secrets.token_hex(4)}.tmp")
    try:
        with open(temporary, "xb") as file:
            if mode is not None:
                with contextlib.suppress(OSError):  # some file systems have no modes
                    os.fchmod(file.fileno(), mode)
            file.write(_OPENING if content is None else content)
        if content is not None:
            temporary.replace(target)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _mode_to_keep(target: Path) -> int | None:
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "It is a folder" if stat.S_ISDIR(mode) else "It is not a file")
    if not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "It is read-only")
    return stat.S_IMODE(mode)

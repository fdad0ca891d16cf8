"""Writes a file so that a reader sees the old one or the new one, never a part."""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Iterable
from pathlib import Path

from opprof.errors import OpprofError

PathLike = str | os.PathLike[str]


def write(path: PathLike, pieces: Iterable[bytes]) -> None:
    _write(path, pieces)


def check_writable(path: PathLike) -> None:
    """Goes through the motions of `write`, and leaves everything as it was."""
    _write(path, None)


def _write(path: PathLike, content: Iterable[bytes] | None) -> None:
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


def _replace(target: Path, content: Iterable[bytes] | None) -> None:
    mode = _mode_to_keep(target)
    temporary = target.with_name(f".opprof-{secrets.token_hex(4)}.tmp")
    try:
        with open(temporary, "xb") as file:
            if mode is not None:
                with contextlib.suppress(OSError):  # some file systems have no modes
                    os.fchmod(file.fileno(), mode)
            file.writelines([b"probe"] if content is None else content)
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

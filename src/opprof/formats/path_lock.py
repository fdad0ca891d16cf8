"""Reserves a path for one recorder.

The lock is on a hidden file beside it, because each save replaces the file itself. The kernel drops
the lock with its holder, so a hidden file that a killed recorder has left stands in nobody's way.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import weakref
from pathlib import Path

from opprof import log


class InUse(Exception):
    pass


class PathLock:
    """The lock on one path. The constructor raises InUse if another recorder holds it."""

    def __init__(self, target: Path) -> None:
        path = _lock_path(target)
        while True:
            descriptor = _open(path)
            try:
                _lock(descriptor, fcntl.LOCK_EX)
            except InUse:
                os.close(descriptor)
                raise
            if _is_at(path, descriptor):
                break
            os.close(descriptor)  # its last holder has deleted it meanwhile
        self.release = weakref.finalize(self, _release, path, descriptor)


def require_free(target: Path) -> None:
    """Raises InUse if a recorder holds the path."""
    with contextlib.suppress(OSError), open(_lock_path(target), "rb") as file:
        _lock(file.fileno(), fcntl.LOCK_SH)


def _lock_path(target: Path) -> Path:
    # The name itself may be as long as a name can be.
    digest = hashlib.sha256(os.fsencode(target.name)).hexdigest()
    return target.with_name(f".opprof-{digest[:16]}.lock")


def _open(path: Path) -> int:
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    except PermissionError:  # another user's
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)


def _lock(descriptor: int, kind: int) -> None:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InUse from None
    except OSError as error:
        log.exception(error)  # without locks, two recorders notice each other when they save


def _is_at(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except OSError:
        return False


def _release(path: Path, descriptor: int) -> None:
    if _is_at(path, descriptor):
        with log.suppress(OSError):
            path.unlink()
    os.close(descriptor)

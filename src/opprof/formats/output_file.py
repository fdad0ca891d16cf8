"""Writes a file without destroying one of another kind. A reader never sees a part of it."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import secrets
import stat
import weakref
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from opprof import log
from opprof.analysis.profile import Readers
from opprof.errors import OpprofError
from opprof.formats import path_lock

PathLike = str | os.PathLike[str]

_DESCRIPTOR = re.compile(r"/dev/std(out|err)|(/dev|/proc/self)/fd/\d+")
_STREAM_NAMES = {1: "standard output", 2: "standard error"}
_HEAD_BYTES = 1 << 16
_GZIP_WINDOW = 16 + zlib.MAX_WBITS


def is_page_name(path: str) -> bool:
    return path.lower().endswith((".html", ".htm"))


class Kind(NamedTuple):
    name: str
    opening: bytes  # what every such file begins with, once it is unpacked
    is_packed: bool = False

    def matches(self, head: bytes) -> bool:
        if self.is_packed:
            try:
                head = zlib.decompressobj(_GZIP_WINDOW).decompress(head, len(self.opening))
            except zlib.error:
                return False
        return head.startswith(self.opening)


class _Version(NamedTuple):
    """Differs after a file was replaced, written or truncated."""

    inode: int
    size: int
    modified_ns: int


class Overwritten(OpprofError):
    """Something else has written to a reserved path."""


class OutputFile:
    """A path to write to. The constructor changes nothing, and raises OpprofError if unusable."""

    def __init__(self, path: PathLike, kind: Kind) -> None:
        self.path = path
        self._kind = kind
        self._target = Path(os.path.realpath(path))  # renaming would replace a link
        self._lock: path_lock.PathLock | None = None
        self._known_version: _Version | None = None  # what was at the path when we last looked
        self._job_pid: int | None = None
        with self._explaining_errors():
            self._stream = _open_stream(path)
            if self._stream is None:
                with self._temporary() as (_, descriptor):
                    os.write(descriptor, b"probe")
                self._check_replaceable()
            else:
                self._close_stream = weakref.finalize(self, os.close, self._stream)

    @property
    def is_stream(self) -> bool:
        """Whether it is a pipe, /dev/stdout or the like, which can be written only once."""
        return self._stream is not None

    def reserve(self, job_pid: int) -> None:
        """Keeps every other opprof from writing here, until `close`.

        From now on, `write` raises Overwritten if something else has changed the file, or if
        `job_pid` or a process under it is writing to the file that was here before.
        """
        if not self.is_stream:
            with self._explaining_errors():
                self._lock = path_lock.PathLock(self._target)
                self._known_version = _version_of(self._target)
                self._job_pid = job_pid

    def write(self, pieces: Iterable[bytes], sources: Collection[Readers] = ()) -> None:
        """Writes the file atomically, with no wider permissions than any of its sources."""
        with self._explaining_errors():
            if self._stream is not None:
                with open(self._stream, "wb", closefd=False) as stream:
                    stream.writelines(pieces)
                self._close_stream()
                return
            with self._temporary(sources) as (temporary, descriptor):
                with open(descriptor, "wb", closefd=False) as file:
                    file.writelines(pieces)
                os.fsync(descriptor)  # or a crash of the machine could leave an empty file
                self._check_replaceable()
                temporary.replace(self._target)
                self._known_version = _version_of(descriptor)
                self._job_pid = None

    def close(self) -> None:
        if self._lock is not None:
            self._lock.release()

    def _check_replaceable(self) -> None:
        if self._lock is not None:
            # Some shared file systems keep their locks to one machine, and programs heed none.
            version = _version_of(self._target)
            if version is not None and (version != self._known_version or self._is_open_in_job()):
                raise Overwritten(f"Something else has written to {self.path}.")
            return
        head = self._head()
        if head and not self._kind.matches(head):
            raise OpprofError(
                f"will not replace {self.path}, which is not {self._kind.name}. "
                "Choose another name, or delete the file first."
            )
        path_lock.require_free(self._target)

    def _is_open_in_job(self) -> bool:
        """Whether the job has the file open to write, which its size and time may not show."""
        return self._job_pid is not None and _job_is_writing(self._job_pid, self._target)

    def _head(self) -> bytes:
        try:
            with open(self._target, "rb") as file:
                return file.read(_HEAD_BYTES)
        except FileNotFoundError:
            return b""

    @contextlib.contextmanager
    def _temporary(self, sources: Collection[Readers] = ()) -> Iterator[tuple[Path, int]]:
        old_mode, allowed = _mode_to_keep(self._target), _allowed_mode(self._target, sources)
        path = self._target.with_name(f".opprof-{secrets.token_hex(4)}.tmp")
        mode = (0o666 if old_mode is None else old_mode) & allowed
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        try:
            if old_mode is not None:
                with log.suppress(OSError):  # some file systems have no modes
                    os.fchmod(descriptor, mode)
            yield path, descriptor
        finally:
            with log.suppress(OSError):
                path.unlink(missing_ok=True)
            os.close(descriptor)

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except path_lock.InUse:
            raise OpprofError(
                f"another opprof is recording to {self.path}. Give each recorder a path of its "
                "own, such as one with the node's rank in it."
            ) from None
        except BrokenPipeError:
            raise OpprofError(
                f"cannot write {self.path}: its reader has gone. Write to a file instead."
            ) from None
        except OSError as error:
            raise OpprofError(
                f"cannot write {self.path}: {error.strerror}. "
                "Choose a file in a folder that exists, is writable and has room."
            ) from error


def require_unshared(path: PathLike, streams: Iterable[int]) -> None:
    """Raises OpprofError if the path leads to one of these standard streams, which get text too."""
    for stream in streams:
        with contextlib.suppress(OSError):
            status = os.stat(path)
            if os.path.samestat(status, os.fstat(stream)) and not stat.S_ISCHR(status.st_mode):
                raise OpprofError(
                    f"cannot write {path}: it is also the {_STREAM_NAMES[stream]}, and whatever is "
                    "printed there would damage the snapshot. Name another file, or a descriptor "
                    "of its own, as in `-o /dev/fd/3 3>FILE`."
                )


def _version_of(file: Path | int) -> _Version | None:
    try:
        status = os.stat(file)
    except FileNotFoundError:
        return None
    return _Version(status.st_ino, status.st_size, status.st_mtime_ns)


def _job_is_writing(pid: int, path: Path) -> bool:
    import psutil  # slow to import, and the commands that only read files never need it

    processes = []
    with log.suppress(psutil.Error):
        root = psutil.Process(pid)
        processes = [root, *root.children(recursive=True)]
    for process in processes:
        with contextlib.suppress(psutil.Error):
            files = [] if process.pid == os.getpid() else process.open_files()
            if any(file.path == str(path) and file.mode != "r" for file in files):
                return True
    return False


def _open_stream(path: PathLike) -> int | None:
    """Opens a pipe or a descriptor. Returns None for a plain file, or one that does not exist."""
    if os.fspath(path).endswith(os.sep):
        raise OSError(errno.EISDIR, "It names a folder")
    is_null = os.path.realpath(path) == os.devnull
    if not (is_null or Path(path).is_fifo() or _DESCRIPTOR.fullmatch(os.path.abspath(path))):
        return None
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError as error:
        if error.errno == errno.ENXIO:
            raise OSError(error.errno, "It is not a file, nor a pipe that is being read") from None
        raise
    if os.isatty(descriptor):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "It is a terminal")
    os.set_blocking(descriptor, True)
    return descriptor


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


def _allowed_mode(target: Path, sources: Collection[Readers]) -> int:
    folder = target.parent.stat()
    group = folder.st_gid if folder.st_mode & stat.S_ISGID else os.getegid()
    allowed = 0o777
    for source in sources:
        if not source.mode & stat.S_IROTH:
            allowed &= ~stat.S_IRWXO
        if not source.mode & (stat.S_IRGRP if source.group == group else stat.S_IROTH):
            allowed &= ~stat.S_IRWXG
    return allowed

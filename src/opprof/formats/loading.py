"""Opens snapshots, traces and folders of them, telling them apart by their content."""

from __future__ import annotations

import gzip
import itertools
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from io import BufferedReader
from pathlib import Path

from opprof.analysis.profile import Profile, Readers, merge
from opprof.errors import OpprofError
from opprof.formats.output_file import PathLike
from opprof.formats.snapshot.file import OPENING, read
from opprof.formats.traces.document import NotATrace, read_trace
from opprof.formats.traces.events import TooManyThreads
from opprof.formats.traces.json_stream import CutOff, Malformed
from opprof.formats.traces.tools import others
from opprof.model.timeline import MAX_OPENED_EVENTS
from opprof.model.warnings import Warn

# Called with a file's name, the bytes read so far, and its size, which is 0 for a pipe.
Progress = Callable[[str, int, int], None]

_CHUNK_BYTES = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_MAKE_ONE = (
    "Make one with `opprof record -o FILE -- COMMAND`, or with the profiler of torch, Paddle or "
    "ONNX Runtime."
)


class _OtherFile(OpprofError):
    """Neither a snapshot nor a trace, rather than a damaged one."""


class _OtherToolsFile(_OtherFile):
    """One whose message names the tool that wrote it."""


def load(
    paths: Sequence[PathLike], *, nested: bool = False, progress: Progress | None = None
) -> Profile:
    """Opens and merges files. `nested` gives a trace's inner ops rows; a snapshot must match."""
    profiles: list[Profile] = []
    unmerged_events = 0
    for path in paths:
        for profile in _profiles(path, nested=nested, progress=progress):
            if nested and not profile.nested:
                raise OpprofError(f"{path} has outermost ops only. Record it again with --nested.")
            profiles.append(profile)
            unmerged_events += sum(process.event_count for process in profile.processes)
            del profile
            # Merging drops old events, which bounds the memory. Doing so for every file would take
            # quadratic time.
            if unmerged_events > MAX_OPENED_EVENTS // 2:
                profiles = [merge(profiles)]
                unmerged_events = 0
    return merge(profiles)


def _files_in(folder: PathLike) -> list[Path]:
    """Lists a folder, with rank2 before rank10. Hidden files may be half-written snapshots."""

    def natural(path: Path) -> list[str]:
        return [part.zfill(20) for part in re.split(r"(\d+)", path.name)]

    entries = (each for each in Path(folder).iterdir() if not each.name.startswith("."))
    return sorted(filter(Path.is_file, entries), key=natural)


def _profiles(path: PathLike, *, nested: bool, progress: Progress | None) -> Iterator[Profile]:
    try:
        if not os.path.isdir(path):
            yield _load_file(path, nested=nested, progress=progress)
            return
        files, skipped, last_nested, remedy = _files_in(path), [], nested, _MAKE_ONE
        for file in files:
            try:
                profile = _load_file(file, nested=nested, progress=progress)
            except _OtherFile as error:
                skipped.append(file.name)
                remedy = str(error) if isinstance(error, _OtherToolsFile) else remedy
            else:
                last_nested = profile.nested
                yield profile
    except OSError as error:
        raise OpprofError(
            f"cannot read {error.filename or path}: {error.strerror}. "
            "Name a snapshot, a trace or a folder of them."
        ) from error
    if len(skipped) == len(files):
        raise OpprofError(f"the directory {path} has no snapshot or trace in it. {remedy}")
    if skipped:
        names = ", ".join(skipped[:5]) + (f" and {len(skipped) - 5} more" if skipped[5:] else "")
        warning = Warn.FILES_SKIPPED.of(names=_encodable(names))
        yield Profile(nested=last_nested, run_warnings=(warning,))


def _load_file(path: PathLike, *, nested: bool, progress: Progress | None) -> Profile:
    name = _encodable(os.path.basename(path))
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            pieces = _content(file, name, progress)
            opening = b""
            while len(opening) < len(OPENING) and (piece := next(pieces, b"")):
                opening += piece
            if not opening:
                raise _OtherFile(f"{path} is empty. Copy it again, or record a new one.")
            pieces = itertools.chain([opening], pieces)
            if OPENING.startswith(opening[: len(OPENING)]):
                profile = read(pieces, path, status.st_size)
            else:
                profile = read_trace(pieces, name, nested=nested)
            return replace(profile, sources=frozenset([Readers(status.st_mode, status.st_gid)]))
    except NotATrace as error:
        if other := error.other or others.by_opening(opening):
            raise _OtherToolsFile(
                f"{path} is {other.what}, which opprof does not read. {other.remedy}"
            ) from None
        raise _OtherFile(
            f"{path} is not an opprof snapshot or a trace that it reads: {error}. {_MAKE_ONE}"
        ) from None
    except CutOff:
        raise OpprofError(
            f"{path} is truncated before its first op. Copy it again, or make a new trace."
        ) from None
    except TooManyThreads as error:
        raise OpprofError(f"{path} has {error}, which is too many. Trace a shorter run.") from None
    except MemoryError:
        raise OpprofError(
            f"{path} does not fit in memory. Open it on a larger machine, or record less."
        ) from None
    except (Malformed, gzip.BadGzipFile, zlib.error) as error:
        raise OpprofError(
            f"{path} is damaged: {error}. Copy it again, or make a new trace."
        ) from None


def _content(file: BufferedReader, name: str, progress: Progress | None) -> Iterator[bytes]:
    """Yields a file's bytes, decompressed. A truncated gzip file yields all that it has."""
    size = os.fstat(file.fileno()).st_size if file.seekable() else 0
    source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
    try:
        while piece := source.read1(_CHUNK_BYTES):
            if progress is not None:
                progress(name, file.tell() if size else 0, size)
            yield piece
    except EOFError:
        return


def _encodable(file_name: str) -> str:
    return os.fsencode(file_name).decode(errors="backslashreplace")

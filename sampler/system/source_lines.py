"""Reads lines of a profiled program's source. The paths come from it, and are not trusted."""

from __future__ import annotations

import inspect
import os
import stat
import sys
import time
from collections.abc import Collection, Iterator
from importlib.util import cache_from_source, decode_source

from opprof import log, procfs
from opprof.model.masking import masked_source
from opprof.sampler.cells import cell_lines

_MAX_FILE_BYTES = 4 << 20
_MAX_LINE_LENGTH = 200
_CLOCK_ERROR_S = 0.5


def read_source_lines(
    pid: int, sites: Collection[str], *, even_if_edited: bool = False
) -> Iterator[tuple[str, str]]:
    """Yields each site whose line can be read, with the line's text."""
    by_path: dict[str, list[str]] = {}
    for site in sites:
        by_path.setdefault(site.rpartition(":")[0], []).append(site)
    for path, within in by_path.items():
        lines = lines_of(pid, path, even_if_edited=even_if_edited)
        for site in within:
            number = site.rpartition(":")[2]
            if number.isdecimal() and len(number) < 10 and 0 < int(number) <= len(lines):
                # A secret that the cut goes through is masked only if its end is seen.
                text = lines[int(number) - 1].strip()[: 5 * _MAX_LINE_LENGTH]
                yield site, masked_source(text)[:_MAX_LINE_LENGTH]


def lines_of(pid: int, path: str, *, even_if_edited: bool = False) -> list[str]:
    """Returns no lines of a file that may have been edited since the process loaded it."""
    if not path or path.startswith("<"):
        return cell_lines(path)
    folder = procfs.path(f"{pid}/root" if path.startswith("/") else f"{pid}/cwd")
    try:
        if os.path.exists(folder):
            if not even_if_edited and _is_edited(pid, folder, path):
                return []
            return _read(f"{folder}/{path}", os.stat(procfs.path(str(pid))).st_uid)
        return _read(path, os.geteuid()) if path.startswith("/") else []  # the process has ended
    except (OSError, ValueError, SyntaxError, LookupError) as error:
        log.exception(error)
        return []


def _is_edited(pid: int, folder: str, path: str) -> bool:
    modified_s = os.stat(f"{folder}/{path}").st_mtime
    process_age_s = time.clock_gettime(time.CLOCK_BOOTTIME) - procfs.stat(pid).started_s
    # A time in the future is that of a file server with another clock, and says nothing.
    is_newer = -_CLOCK_ERROR_S < time.time() - modified_s < process_age_s - _CLOCK_ERROR_S
    return is_newer and not (pid == os.getpid() and _was_loaded_since(path, modified_s))


def _was_loaded_since(path: str, modified_s: float) -> bool:
    """Returns whether this process runs the file's present text, as a notebook does on a reload."""
    # A plain getattr would make a lazy module load.
    files = (inspect.getattr_static(each, "__file__", None) for each in list(sys.modules.values()))
    if path not in files:
        return True  # %run and runpy read a file each time
    bytecode = cache_from_source(path)  # an import rewrites it if the source has changed
    return os.path.exists(bytecode) and os.stat(bytecode).st_mtime >= modified_s


def _read(path: str, owner: int) -> list[str]:
    # Opening a device or a pipe can block or have effects; O_PATH opens nothing yet.
    handle = os.open(path, os.O_PATH)
    try:
        status = os.fstat(handle)
        if not stat.S_ISREG(status.st_mode) or not 0 < status.st_size <= _MAX_FILE_BYTES:
            return []
        # A viewer with more rights than the program must not copy other users' private files.
        if owner not in (os.geteuid(), status.st_uid) and not status.st_mode & stat.S_IROTH:
            return []
        with open(procfs.path(f"self/fd/{handle}"), "rb") as file:
            return decode_source(file.read(status.st_size)).split("\n")
    finally:
        os.close(handle)

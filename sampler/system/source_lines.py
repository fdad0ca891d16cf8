"""Reads lines of a profiled program's source. The paths come from it, and are not trusted."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterator
from importlib.util import decode_source

from opprof import log, procfs
from opprof.model.masking import masked_source
from opprof.sampler.cells import cell_lines

_MAX_FILE_BYTES = 4 << 20
_MAX_LINE_LENGTH = 200


def read_source_lines(pid: int, sites: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yields each site whose line can be read, with the line's text."""
    by_path: dict[str, list[str]] = {}
    for site in sites:
        by_path.setdefault(site.rpartition(":")[0], []).append(site)
    for path, within in by_path.items():
        lines = lines_of(pid, path)
        for site in within:
            number = site.rpartition(":")[2]
            if number.isdecimal() and len(number) < 10 and 0 < int(number) <= len(lines):
                # A secret that the cut goes through is masked only if its end is seen.
                text = lines[int(number) - 1].strip()[: 5 * _MAX_LINE_LENGTH]
                yield site, masked_source(text)[:_MAX_LINE_LENGTH]


def lines_of(pid: int, path: str) -> list[str]:
    if not path or path.startswith("<"):
        return cell_lines(path)
    folder = procfs.path(f"{pid}/root" if path.startswith("/") else f"{pid}/cwd")
    try:
        if os.path.exists(folder):
            return _read(f"{folder}/{path}", os.stat(procfs.path(str(pid))).st_uid)
        return _read(path, os.geteuid()) if path.startswith("/") else []  # the process has ended
    except (OSError, ValueError, SyntaxError, LookupError) as error:
        log.exception(error)
        return []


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

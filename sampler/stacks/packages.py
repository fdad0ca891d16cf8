"""Finds the library that a frame belongs to, where its path does not show that it is installed."""

from __future__ import annotations

import os
from functools import lru_cache

from opprof import log, procfs
from opprof.analysis.stacks.files import is_own
from opprof.instrument.installed import installed_by
from opprof.model.stacks import Frame


def with_package(frame: Frame, pid: int) -> Frame:
    return frame._replace(package=_package_of(frame.path, pid))


@lru_cache(maxsize=1 << 14)
def _package_of(path: str, pid: int) -> str:
    if not path.startswith("/") or not is_own(Frame("", path, 0)):
        return ""
    root, parts = _root_of(pid), path.split("/")
    for depth in range(len(parts) - 1, 1, -1):
        folder, rest = "/".join(parts[:depth]), parts[depth:]
        if not _installed_in(root + folder).isdisjoint((f"{rest[0]}/", "/".join(rest))):
            return f"{folder}/{rest[0]}"
    return ""


def _root_of(pid: int) -> str:
    """Returns what to put before the process's paths, which may be in a container."""
    root = procfs.path(f"{pid}/root")
    with log.suppress(OSError):  # the process may have ended
        if not os.path.samefile(root, "/"):
            return root
    return ""


@lru_cache(maxsize=1 << 10)
def _installed_in(folder: str) -> frozenset[str]:
    with log.suppress(OSError, ValueError):
        names = (each for each in os.listdir(folder) if each.endswith(".dist-info"))
        return frozenset().union(*(installed_by(f"{folder}/{each}") for each in names))
    return frozenset()

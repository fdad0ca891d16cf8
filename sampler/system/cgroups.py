"""Finds a process's cgroups, in version 1 and version 2, and reads their CPU quota."""

from __future__ import annotations

import math
import re
from pathlib import Path, PurePosixPath

from opprof import procfs


def cpu_folders(pid: int) -> list[Path]:
    return cgroup_folders(pid, "cpu")


def cgroup_folders(pid: int, controller: str) -> list[Path]:
    """Returns the folder of the process's cgroup, then those above it that are mounted here."""
    entries = (line.split(":", 2) for line in procfs.read(f"{pid}/cgroup").splitlines())
    paths = {name: path for _, names, path in entries for name in names.split(",")}
    # A machine may mount both versions. Only version 1 names its controllers.
    is_version_1 = controller in paths
    path = PurePosixPath(paths.get(controller if is_version_1 else "", "/"))
    for line in procfs.read("self/mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        has_controller = kind == "cgroup" and controller in options.split(",")
        root, mount_point = map(_unescaped, mount.split(" ")[3:5])
        if (has_controller if is_version_1 else kind == "cgroup2") and path.is_relative_to(root):
            inner = path.relative_to(root)
            if ".." not in inner.parts:
                return [Path(mount_point, each) for each in (inner, *inner.parents)]
    return []


def cpu_quota(folders: list[Path]) -> float | None:
    """Returns the tightest quota in CPUs: infinity if there is none, or None if none is mounted."""
    return min(map(_quota_in, folders), default=None)


def _quota_in(folder: Path) -> float:
    if (limit := folder / "cpu.max").exists():
        quota, period = limit.read_text().split()
    elif (limit := folder / "cpu.cfs_quota_us").exists():
        quota, period = limit.read_text().strip(), (folder / "cpu.cfs_period_us").read_text()
    else:
        return math.inf
    return int(quota) / int(period) if quota.isdecimal() else math.inf


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), path)

"""Reads a process's resident memory from /proc, and keeps a bounded history of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from opprof import log, procfs
from opprof.model.memory import Level, Limit, Memory
from opprof.sampler.system.cgroups import cgroup_folders

_MAX_LEVELS = 128
_FIRST_INTERVAL_NS = 20_000_000
_HEADROOM_PERIOD_NS = 10_000_000_000
_FIELD = re.compile(
    r"^(VmRSS|VmHWM|RssAnon|RssShmem|VmSwap|VmData|MemAvailable):\s*(\d+) kB", re.MULTILINE
)
# A cgroup's limit, its use and its file cache, in version 2 and in version 1.
_CGROUP_FILES = (
    ("memory.max", "memory.current", re.compile(r"^(?:in)?active_file (\d+)", re.MULTILINE)),
    (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        re.compile(r"^total_(?:in)?active_file (\d+)", re.MULTILINE),
    ),
)
_NO_LIMIT = 2**60


class ResidentMemory:
    def __init__(self, pid: int) -> None:
        self.levels: list[Level] = []
        self._pid = pid
        self._interval_ns = _FIRST_INTERVAL_NS
        self._interval_end_ns = 0
        self._rss_bytes: int | None = None
        self._rss_bytes_at_last_op = 0
        self._peak_bytes = 0
        self._kernels_peak_bytes: int | None = None
        self._held_bytes = 0
        self._ceiling: tuple[int, Limit] | None = None  # the most that it could hold
        self._ceiling_due_ns = 0

    def poll(self, now_ns: int, step_index: int, segment_bytes: int, *, has_run_ops: bool) -> None:
        try:
            sizes = _sizes(f"{self._pid}/status")
        except OSError as error:
            return log.exception(error)
        if "VmRSS" not in sizes:  # it is exiting
            return
        self._rss_bytes = sizes["VmRSS"]
        self._note_peak(self._rss_bytes, sizes.get("VmHWM", 0))
        shared_bytes = max(sizes.get("RssShmem", 0) - segment_bytes, 0)
        held_bytes = sizes.get("RssAnon", self._rss_bytes) + sizes.get("VmSwap", 0) + shared_bytes
        if has_run_ops:
            self._rss_bytes_at_last_op = self._rss_bytes
            if now_ns >= self._ceiling_due_ns and (found := headroom(self._pid)):
                self._ceiling = held_bytes + found[0], found[1]
                self._ceiling_due_ns = now_ns + _HEADROOM_PERIOD_NS
        if has_run_ops or held_bytes > self._held_bytes:
            self._held_bytes = held_bytes
        if has_run_ops or self.levels:
            reserved_bytes = sizes.get("VmData", held_bytes) + shared_bytes
            self._add(Level(now_ns, step_index, held_bytes, held_bytes, reserved_bytes))

    def note_exit(self) -> None:
        """Forgets what the process gave back as it shut down."""
        if self._rss_bytes is not None:
            self._rss_bytes = max(self._rss_bytes, self._rss_bytes_at_last_op)

    def memory(self) -> Memory | None:
        if self._rss_bytes is None:
            return None
        if self._ceiling is None:
            return Memory(self._rss_bytes, self._peak_bytes, tuple(self.levels))
        most_bytes, limit = self._ceiling
        available_bytes = max(most_bytes - self._held_bytes, 0)
        return Memory(self._rss_bytes, self._peak_bytes, tuple(self.levels), available_bytes, limit)

    def _note_peak(self, rss_bytes: int, kernels_peak_bytes: int) -> None:
        # The kernel sees a peak between two polls, but its figure can date from before an attach.
        if self._kernels_peak_bytes is not None and kernels_peak_bytes > self._kernels_peak_bytes:
            self._peak_bytes = max(self._peak_bytes, kernels_peak_bytes)
        self._kernels_peak_bytes = kernels_peak_bytes
        self._peak_bytes = max(self._peak_bytes, rss_bytes)

    def _add(self, level: Level) -> None:
        levels = self.levels
        if level.time_ns < self._interval_end_ns:
            levels[-1] = _merged(levels[-1], level)
            return
        if len(levels) == _MAX_LEVELS:
            levels[:] = map(_merged, levels[::2], levels[1::2])
            self._interval_ns = (level.time_ns - levels[0].time_ns) // len(levels)
        levels.append(level)
        self._interval_end_ns = level.time_ns + self._interval_ns


def headroom(pid: int) -> tuple[int, Limit] | None:
    """Returns how many more bytes the process can take, and what limits that."""
    found: list[tuple[int, Limit]] = []
    with log.suppress(OSError, KeyError):
        found.append((_sizes("meminfo")["MemAvailable"], "machine"))
    with log.suppress(OSError, ValueError):
        for folder in cgroup_folders(pid, "memory"):
            found += ((size, "cgroup") for size in _cgroup_headroom(folder))
    return min(found, default=None)


def _cgroup_headroom(folder: Path) -> Iterator[int]:
    for limit_name, use_name, file_cache in _CGROUP_FILES:
        limit = (folder / limit_name).read_text().strip() if (folder / limit_name).exists() else ""
        if limit.isdecimal() and int(limit) < _NO_LIMIT:
            # The kernel drops the file cache before it kills a process.
            cache_bytes = sum(map(int, file_cache.findall((folder / "memory.stat").read_text())))
            yield max(int(limit) - int((folder / use_name).read_text()) + cache_bytes, 0)


def _sizes(entry: str) -> dict[str, int]:
    return {name: int(kilobytes) * 1024 for name, kilobytes in _FIELD.findall(procfs.read(entry))}


def _merged(one: Level, other: Level) -> Level:
    lower = one if one.low_bytes <= other.low_bytes else other
    return lower._replace(high_bytes=max(one.high_bytes, other.high_bytes))

"""A process's resident memory and its live tensors, with enough history to tell a leak."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Limit = Literal["cgroup", "machine"]


class Level(NamedTuple):
    """The lowest and the highest bytes of an interval. The time and step are the lowest one's."""

    time_ns: int
    step_index: int
    low_bytes: int
    high_bytes: int
    reserved_bytes: int = 0  # all that was allocated at that time, whether touched or not


class Period(NamedTuple):
    start_ns: int
    step_index: int


class TensorKey(NamedTuple):
    device: int | None  # None for the CPU
    line: str | None  # "PATH:LINE"
    layer: str | None


class TensorBytes(NamedTuple):
    live_bytes: int
    bytes_at_peak: int  # when the device's live bytes were highest


@dataclass(frozen=True, slots=True)
class Tensors:
    """The live tensors, by the line and layer that made them."""

    start_ns: int
    is_partial: bool = False  # whether there may be older tensors, which were not followed
    is_leak_check: bool = False  # whether opprof followed them by itself, for a short time
    end_ns: int = 0  # 0 while they are followed
    groups: Mapping[TensorKey, TensorBytes] = field(default_factory=dict)
    periods: tuple[Period, ...] = ()  # the last one is open, and has no floors
    # The fewest bytes that were live in each period. A group is absent if they are all 0.
    floors: Mapping[TensorKey, tuple[int, ...]] = field(default_factory=dict)
    source_lines: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Memory:
    """These are levels, not sums. A part of a run keeps them all, and uses those of its time."""

    rss_bytes: int | None = None
    peak_rss_bytes: int | None = None
    # The memory that the kernel cannot drop: all but mapped files and opprof's own segment.
    held: tuple[Level, ...] = ()
    available_bytes: int | None = None  # how much more it could take
    limit: Limit = "machine"  # what sets that
    tensors: Tensors | None = None

"""The keys of totals."""

from __future__ import annotations

from typing import NamedTuple


class OpName(NamedTuple):
    name: str
    framework: str


class OpKey(NamedTuple):
    op: OpName
    thread: int  # an index into Process.threads
    range: str | None = None  # the innermost range around the call


class RangeKey(NamedTuple):
    name: str
    thread: int

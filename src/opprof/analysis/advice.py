"""An item of advice. The rules that find it are in the package `opprof.advice`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

Setting = Mapping[str, str]  # environment variables


@dataclass(frozen=True, slots=True, kw_only=True)
class Advice:
    """One item of `Profile.advice`."""

    rule: str
    text: str  # the evidence and the action
    evidence: str
    action: str
    fix: str
    site: str | None  # such as "train.py:41"
    source: str | None  # that line's text
    cost_ns: int | None
    most_gain: float | None  # how many times faster; None if unknown, or too large to measure
    changes_results: bool
    settings: tuple[Setting, ...]

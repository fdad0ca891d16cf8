"""Samples of Python stacks."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Stacks:
    def since(self, earlier: Stacks | None) -> Stacks:
        return self

    def ending_after(self, time_ns: int) -> Stacks:
        """With all its sums, but without the single samples up to then."""
        return self

"""One line of results."""

import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    remark: str = ""
    at_most: float | None = None
    decimals: int = 1
    at_least: float | None = None

    @property
    def missed(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)

    def __str__(self) -> str:
        line = f"  {self.name:<34}{self.value:>9.{self.decimals}f}{self.unit:<4} {self.remark}"
        limits = [f"{limit:g}" for limit in (self.at_least, self.at_most) if limit is not None]
        if limits:
            outcome = "MISSED" if self.missed else "met"
            line += f"  target {' to '.join(limits)}{self.unit}: {outcome}"
        return line.rstrip()


def mean_ratio(name: str, ratios: Sequence[float], at_most: float | None = None) -> Figure:
    """Returns the mean of the ratios, with a bootstrapped 95% interval."""
    means = sorted(statistics.mean(random.choices(ratios, k=len(ratios))) for _ in range(2000))
    interval = f"95%: {means[50]:.3f} to {means[-51]:.3f}"
    return Figure(name, statistics.mean(ratios), "×", interval, at_most, decimals=3)

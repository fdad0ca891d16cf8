"""Confidence bounds from Student's t distribution."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

THREE_SIGMA = math.erf(3 / math.sqrt(2))  # 99.73%

_MAX_FREEDOM = 1000  # from here on, a quantile changes by under 0.5%


class Error(NamedTuple):
    """The standard error of an estimate, and the degrees of freedom with which it is known."""

    size: float
    freedom: float

    @classmethod
    def of_difference(cls, first: Sequence[float], second: Sequence[float]) -> Error:
        """Returns the error of the difference between the means of two samples of one size."""
        variance = statistics.variance(first) + statistics.variance(second)
        return cls(math.sqrt(variance / len(first)), 2 * len(first) - 2)


def bound(errors: Sequence[Error], confidence: float) -> float:
    """Returns half the confidence interval of a sum or difference of independent estimates."""
    variance = sum(error.size**2 for error in errors)
    if variance in (0, math.inf):
        return variance
    # This is the Welch-Satterthwaite equation.
    freedom = 1 / sum((error.size**2 / variance) ** 2 / error.freedom for error in errors)
    return math.sqrt(variance) * quantile(confidence, min(max(round(freedom), 1), _MAX_FREEDOM))


@cache
def quantile(confidence: float, freedom: int) -> float:
    """Returns the t for which the interval from -t to t has this probability."""
    low, high = 0.0, math.pi / 2
    for _ in range(40):
        angle = (low + high) / 2
        low, high = (angle, high) if _probability(angle, freedom) < confidence else (low, angle)
    return math.sqrt(freedom) * math.tan(high)


def _probability(angle: float, freedom: int) -> float:
    """Returns the probability that |t| is under sqrt(freedom) * tan(angle), as a finite series."""
    if freedom == 1:
        return 2 * angle / math.pi
    is_odd = freedom % 2
    numerators = np.arange(1 + is_odd, freedom - 1, 2)
    series = 1 + float(np.cumprod(numerators / (numerators + 1) * math.cos(angle) ** 2).sum())
    if is_odd:
        return 2 / math.pi * (angle + math.sin(angle) * math.cos(angle) * series)
    return math.sin(angle) * series

"""The dtypes and sizes of an op's inputs, as numbers.

A shape is kept as text, such as "float32[1,48], float32[48,144]". In a family of shapes, each size
that varies is a * in the row's key, and is shown with its bounds, such as "5..300".
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

_TENSOR = re.compile(r"([\w?]*)\[([\d,.?]*)\]")
_SIZE = re.compile(r"(\d{1,20})(?:\.\.(\d{1,20}))?")


class Size(NamedTuple):
    lowest: int
    highest: int  # the same, unless the size varies

    def __str__(self) -> str:
        return str(self.lowest) if self.lowest == self.highest else f"{self.lowest}..{self.highest}"


class TensorShape(NamedTuple):
    dtype: str  # empty where the framework does not tell it
    sizes: tuple[Size, ...] | None  # None for a nested or symbolic tensor


class SizeRange(NamedTuple):
    """What is known about a family of shapes."""

    bounds: tuple[Size, ...]  # one for each *
    has_one_variable: bool = False
    # How often the sum of the varying sizes was above and below that of the call read before.
    rises: int = 0
    falls: int = 0
    line: str | None = None  # the "PATH:LINE" of most of its calls

    def since(self, earlier: SizeRange | None) -> SizeRange:
        """Subtracts an earlier reading. The bounds remain those of the whole recording."""
        if earlier is None:
            return self
        return self._replace(rises=self.rises - earlier.rises, falls=self.falls - earlier.falls)


def parse_shape(text: str) -> tuple[TensorShape, ...]:
    """Returns the tensors in a row's shape, including the listed ones."""
    return tuple(
        TensorShape(dtype, None if "?" in sizes else tuple(map(_size, _SIZE.finditer(sizes))))
        for dtype, sizes in _TENSOR.findall(text)
    )


def _size(found: re.Match[str]) -> Size:
    return Size(int(found[1]), int(found[2] or found[1]))


def sizes_in_family(family: str, shape: str) -> tuple[int, ...] | None:
    """Returns what the shape has in place of each *, or None if it is not of the family."""
    found = re.fullmatch(re.escape(family).replace(r"\*", r"(\d{1,20})\b"), shape)
    return None if found is None else tuple(map(int, found.groups()))


def with_bounds(family: str, bounds: Iterable[Size]) -> str:
    remaining = iter(bounds)
    return re.sub(r"\*", lambda _: str(next(remaining, "*")), family)

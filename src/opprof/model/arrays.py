"""Comparison, grouping and look-up for columns of events."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_Item = TypeVar("_Item")
_ROWS_PER_CHUNK = 10_000


def have_equal_fields(record: Any, other: object) -> bool:  # noqa: ANN401
    """Serves as `__eq__` for a dataclass with arrays, whose own `==` gives no single answer."""
    pairs = ((getattr(record, each.name), getattr(other, each.name)) for each in fields(record))
    return type(other) is type(record) and all(
        np.array_equal(ours, theirs) if isinstance(ours, np.ndarray) else ours == theirs
        for ours, theirs in pairs
    )


def groups(columns: Sequence[NDArray[Any]]) -> Iterator[tuple[list[int], NDArray[np.intp]]]:
    """Yields each distinct row of the integer columns, in ascending order, with its indexes."""
    if not len(columns[0]):
        return
    order = np.lexsort(columns[::-1])
    changes = np.zeros(len(order) - 1, np.bool_)
    for column in columns:
        ordered = column[order]
        changes |= ordered[1:] != ordered[:-1]
    del ordered
    for members in np.split(order, np.flatnonzero(changes) + 1):
        yield [int(column[members[0]]) for column in columns], members


def indexes_in(known: NDArray[np.int64], wanted: NDArray[np.int64]) -> NDArray[np.intp]:
    """Returns the first index of each wanted value in `known`, or -1."""
    if not len(known):
        return np.full(len(wanted), -1)
    order = known.argsort(kind="stable")
    places = order[np.minimum(known[order].searchsorted(wanted), len(known) - 1)]
    places[known[places] != wanted] = -1
    return places


def joined(parts: Iterable[NDArray[np.void]], dtype: np.dtype[np.void]) -> NDArray[np.void]:
    """Concatenates records as bytes, because NumPy copies records field by field."""
    pieces = [np.ascontiguousarray(part).view(np.uint8) for part in parts]
    return np.concatenate([np.zeros(0, np.uint8), *pieces]).view(dtype)


def rows(*columns: NDArray[Any]) -> Iterator[tuple[Any, ...]]:
    """Yields rows as Python values, of which only a few are in memory at a time."""
    for first in range(0, len(columns[0]), _ROWS_PER_CHUNK):
        yield from zip(
            *(each[first : first + _ROWS_PER_CHUNK].tolist() for each in columns), strict=True
        )


def only_used(table: Sequence[_Item], events: NDArray[np.void], column: str) -> tuple[_Item, ...]:
    """Returns the items that the column refers to, and renumbers the column to match."""
    used, events[column] = np.unique(events[column], return_inverse=True)
    return tuple(table[index] for index in used.tolist())

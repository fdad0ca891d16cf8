"""The tensor memory that each op took from its framework's allocator, and gave back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from opprof.model.gpu import Allocations, summed_allocations
from opprof.model.keys import OpName

TensorMemory = Mapping[OpName | None, Allocations]  # None is for outside any op


def summed_memory(tables: Iterable[TensorMemory | None]) -> TensorMemory | None:
    """None if none of them was recorded."""
    recorded = [table for table in tables if table is not None]
    return (
        summed_allocations(row for each in recorded for row in each.items()) if recorded else None
    )

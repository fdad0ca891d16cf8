"""The tensor memory that each op took from its framework's allocator, and gave back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from opprof.model.gpu import Allocations
from opprof.model.keys import OpName

TensorMemory = Mapping[OpName | None, Allocations]  # None is for outside any op


def memory_since(now: TensorMemory, earlier: TensorMemory) -> TensorMemory:
    return {
        op: sums.plus(before, -1)
        for op, sums in now.items()
        if sums != (before := earlier.get(op, Allocations()))
    }


def summed_memory(tables: Iterable[TensorMemory | None]) -> TensorMemory | None:
    """None if none of them was recorded."""
    recorded = [table for table in tables if table is not None]
    sums: dict[OpName | None, Allocations] = {}
    for table in recorded:
        for op, each in table.items():
            sums[op] = sums.get(op, Allocations()).plus(each)
    return sums if recorded else None

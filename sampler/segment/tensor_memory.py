"""Reads what --memory has counted."""

from __future__ import annotations

import numpy as np

from opprof.instrument.options import MEMORY
from opprof.model.gpu import Allocations
from opprof.model.keys import OpName
from opprof.model.tensor_memory import TensorMemory
from opprof.sampler.segment.mapping import Segment


def read_tensor_memory(segment: Segment) -> TensorMemory | None:
    """None unless an allocator is being followed: no bytes then means that none were measured."""
    if not segment.header("options") & MEMORY:
        return None
    if not any(key == "memory" for key, _ in segment.notes()):
        return None
    names = segment.names()
    counters = segment.part("tensor_memory")[: len(names)].copy()
    memory: dict[OpName | None, Allocations] = {}
    for index in np.flatnonzero(counters["allocations"] | counters["frees"]).tolist():
        name = names[index]
        op = None if name.is_range else OpName(name.text, name.framework)
        memory[op] = memory.get(op, Allocations()).plus(Allocations(*counters[index].tolist()))
    return memory

"""Reads the additive per-op counters."""

from __future__ import annotations

from collections import Counter

import numpy as np

from opprof.instrument import layout
from opprof.model.keys import OpName
from opprof.model.op_counters import OpCounters
from opprof.sampler.segment.mapping import Segment


def read_op_counters(segment: Segment) -> OpCounters:
    """Returns the counters that the agent has started in the present epoch."""
    counters = {}
    for counter, sums in zip(layout.OpCounter, segment.part("op_counters"), strict=True):
        if sums["epoch"] == segment.header("epoch") != 0:
            names = segment.names()
            amounts: Counter[OpName | None] = Counter()
            for index in np.flatnonzero(sums["by_op"][: len(names)]).tolist():
                name = names[index]
                op = None if name.is_range else OpName(name.text, name.framework)
                amounts[op] += int(sums["by_op"][index])
            counters[counter.name.lower()] = amounts
    return counters

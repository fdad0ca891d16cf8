"""Additive per-op counters, such as the bytes of tensor memory that each op allocated."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

from opprof.model.keys import OpName

# Each counter's amount for each op, where None is outside any op. A counter that was not measured
# is absent. An op that is absent from a counter has the amount 0.
OpCounters = Mapping[str, Mapping[OpName | None, int]]


def summed_counters(parts: Iterable[OpCounters]) -> OpCounters:
    sums: dict[str, Counter[OpName | None]] = {}
    for part in parts:
        for name, amounts in part.items():
            sums.setdefault(name, Counter()).update(amounts)
    return sums


def counters_since(now: OpCounters, earlier: OpCounters) -> OpCounters:
    return {name: Counter(now[name]) - Counter(earlier.get(name, {})) for name in now}

"""Sums the ops' time over the tree of layers, forward and backward."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from opprof.analysis.layers.blocks import parts_of, rolled_up
from opprof.analysis.own_times import own_times_ns
from opprof.model.estimates import split_ops
from opprof.model.process import Process
from opprof.model.totals import combined_by_key


class Passes(NamedTuple):
    forward_ns: int
    backward_ns: int | None


@dataclass(frozen=True, slots=True)
class Layer:
    """The time in the ops of a layer and of all the layers within it."""

    path: str  # with a * for the number of a repeated block
    parent: str | None
    forward_ns: int
    backward_ns: int | None  # None where no layer's backward was seen
    own_ns: int  # the part that is in none of its sublayers
    ratio: float  # of the time in all ops
    flops: int | None
    sampled: bool  # whether these are estimates
    instances: Mapping[str, Passes]  # the layers that the path stands for

    @property
    def total_ns(self) -> int:
        return self.forward_ns + (self.backward_ns or 0)

    def __repr__(self) -> str:
        return f"<Layer {self.path!r}: {self.forward_ns} ns forward, {self.backward_ns} backward>"


@dataclass(slots=True)
class _Sums:
    forward_ns: int = 0
    backward_ns: int = 0
    flops: int = 0
    sampled: bool = False

    def add(self, other: _Sums) -> None:
        self.forward_ns += other.forward_ns
        self.backward_ns += other.backward_ns
        self.flops += other.flops
        self.sampled |= other.sampled


def layer_tree(processes: Iterable[Process], *, roll_up: bool = True) -> dict[str, Layer]:
    """Returns the layers by path. Each comes before its sublayers, and the longest come first."""
    own, all_ns = _own_sums(processes)
    has_backward = any(sums.backward_ns for sums in own.values())
    within: dict[str, _Sums] = defaultdict(_Sums)
    parents: dict[str, str | None] = {}
    for path, sums in own.items():
        lineage = list(accumulate(parts_of(path)))
        parents.update(zip(lineage, [None, *lineage], strict=False))
        for each in lineage:
            within[each].add(sums)
    names = rolled_up(own) if roll_up else {path: path for path in within}
    members: dict[str, list[str]] = defaultdict(list)
    for path in within:
        members[names[path]].append(path)

    def passes(sums: _Sums) -> Passes:
        return Passes(sums.forward_ns, sums.backward_ns if has_backward else None)

    def layer(name: str, paths: list[str]) -> Layer:
        sums, parent = _Sums(), parents[paths[0]]
        for path in paths:
            sums.add(within[path])
        return Layer(
            name,
            None if parent is None else names[parent],
            *passes(sums),
            own_ns=sum(own[path].forward_ns + own[path].backward_ns for path in own.keys() & paths),
            ratio=(sums.forward_ns + sums.backward_ns) / (all_ns or 1),
            flops=sums.flops or None,
            sampled=sums.sampled,
            instances={path: passes(within[path]) for path in paths},
        )

    return {each.path: each for each in _in_order(map(layer, members, members.values()))}


def _own_sums(processes: Iterable[Process]) -> tuple[dict[str, _Sums], int]:
    """Returns the sums of the ops directly in each layer, and the time in all ops."""
    own: dict[str, _Sums] = defaultdict(_Sums)
    all_ns = 0
    for process in processes:
        wholes = combined_by_key((key.op, totals) for key, totals in process.ops.items())
        all_ns += round(sum(own_times_ns(wholes.items())))
        for op, path, estimate in split_ops(process.breakdowns, "module", wholes):
            if path is not None:
                ns = estimate.totals.self_ns
                times_ns = (0, ns) if estimate.is_backward else (ns, 0)
                is_sampled = process.breakdowns.is_sampled(op, "module")
                own[path].add(_Sums(*times_ns, estimate.totals.flops, is_sampled))
    return dict(own), all_ns


def _in_order(layers: Iterable[Layer]) -> Iterator[Layer]:
    children: dict[str | None, list[Layer]] = defaultdict(list)
    for layer in sorted(layers, key=lambda each: (-each.total_ns, each.path)):
        children[layer.parent].append(layer)
    waiting = children[None][::-1]
    while waiting:
        yield (layer := waiting.pop())
        waiting += reversed(children[layer.path])

"""Estimates an op's totals by line, layer or shape from the calls that were sampled.

Each row has the calls that were seen. The op's other calls are known exactly in sum, and are shared
out by the rows' weights, so that the rows add up to the op. native/call_sites/sampling.h says how
calls are chosen.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

from opprof.model.breakdowns import (
    NO_VALUE,
    UNREAD,
    BreakdownKey,
    BreakdownKind,
    Breakdowns,
    Unseen,
    Weights,
)
from opprof.model.histogram import Histogram
from opprof.model.keys import OpName
from opprof.model.shapes import Size, SizeRange, sizes_in_family, with_bounds
from opprof.model.totals import PHASES, Timing, Totals

_Row = TypeVar("_Row")
# While calls are shared out, this begins the values of backward. No path has a NUL in it.
_BACKWARD = "\0backward "


class Estimate(NamedTuple):
    totals: Totals
    lead_ns: int = 0  # the time between ops that came just before these calls
    size_range: SizeRange | None = None
    is_backward: bool = False


def split_ops(
    breakdowns: Breakdowns, kind: BreakdownKind, wholes: Mapping[OpName, Totals]
) -> Iterator[tuple[OpName, str | None, Estimate]]:
    """Yields the totals of these ops for each value. Calls that have no value come under None.

    A line or a layer comes twice if the op ran there both forward and backward.
    """
    only = next(iter(wholes)) if len(wholes) == 1 else None
    seen, weights = _by_op(breakdowns.of_op(only), kind), _by_op(breakdowns.weights_of(only), kind)
    size_ranges = _by_op(breakdowns.size_ranges, kind)
    for op, whole in wholes.items():
        rows = _split(whole, seen[op], weights[op], is_sampled=breakdowns.is_sampled(op, kind))
        for value, row in _with_families(rows, size_ranges[op]).items():
            is_backward = value.startswith(_BACKWARD)
            yield op, value.removeprefix(_BACKWARD) or None, row._replace(is_backward=is_backward)


def _by_op(rows: Mapping[BreakdownKey, _Row], kind: BreakdownKind) -> dict[OpName, dict[str, _Row]]:
    by_op: dict[OpName, dict[str, _Row]] = defaultdict(dict)
    for key, row in rows.items():
        if key.kind == kind:
            by_op[key.op][_BACKWARD * key.is_backward + key.value] = row
    return by_op


def _split(
    whole: Totals, seen: dict[str, Totals], weights: Mapping[str, Weights], *, is_sampled: bool
) -> dict[str, Estimate]:
    rest = whole.since(Totals.combined(list(seen.values()))) if seen else whole
    unread = seen.pop(UNREAD, None)
    parts = {value: [totals] for value, totals in seen.items()}
    short = {value: each.short for value, each in weights.items() if each.short.millicalls}
    long = {value: each.long for value, each in weights.items() if each.long.millicalls}
    if is_sampled and not short:
        short = _weights_of_first_calls(seen, rest)
    if unread and not _can_stand_for(long, unread):
        parts[UNREAD], unread = [unread], None
    for unseen, by_value in ((rest, short), (unread, long)):
        for value, share in _shares(unseen, by_value, seen).items() if unseen else ():
            parts.setdefault(value, []).append(share)
    return {
        value: Estimate(_joined(each), weights.get(value, Weights()).lead_ns)
        for value, each in parts.items()
    }


def _can_stand_for(long: Mapping[str, Unseen], unread: Totals) -> bool:
    """Whether the long calls that were read predict about as many unread ones as there were."""
    predicted = sum(each.millicalls for each in long.values()) / 1000
    return unread.whole.calls / 2 <= predicted <= unread.whole.calls * 2


def _weights_of_first_calls(seen: Mapping[str, Totals], rest: Totals | None) -> dict[str, Unseen]:
    """Stands in for weights where too few calls were skipped for any of them to be sampled.

    The skipped calls were short, so rows of much longer calls get none of them.
    """
    longest_ns = 8 * rest.whole.ave_ns if rest else 0
    return {
        value: Unseen(each.whole.calls, each.whole.calls)
        for value, each in seen.items()
        if (each.whole.min_ns or 0) <= longest_ns
    }


def _shares(
    unseen: Totals, weights: Mapping[str, Unseen], seen: Mapping[str, Totals]
) -> dict[str, Totals]:
    """Shares out calls, and each phase's time, so that every figure adds up."""
    if not weights:
        return {NO_VALUE: unseen}
    rows = weights.values()
    by_calls = [each.millicalls for each in rows]
    by_time = [each.total_ns or 1 for each in rows]
    calls = _apportioned(unseen.whole.calls, by_calls)
    by_children = [max(each.total_ns - sum(each.phases_ns), 0) for each in rows]
    children_ns = max(unseen.whole.total_ns - unseen.self_ns, 0)
    times = _apportioned(children_ns, by_children if any(by_children) else by_time)
    by_flops = [
        seen[value].flops * each.millicalls // seen[value].whole.calls if value in seen else 0
        for value, each in weights.items()
    ]
    flops = _apportioned(unseen.flops, by_flops if any(by_flops) else by_time)
    phases = {}
    for phase, timing in unseen.phases.items():
        by_phase = [each.phases_ns[PHASES.index(phase)] for each in rows]
        phase_ns = _apportioned(max(timing.total_ns, 0), by_phase if any(by_phase) else by_time)
        phases[phase] = list(map(Timing, _apportioned(timing.calls, by_calls), phase_ns))
        times = [time + ns for time, ns in zip(times, phase_ns, strict=True)]
    return {
        value: Totals(
            Timing(calls[at], times[at]),
            {phase: each[at] for phase, each in phases.items() if each[at].total_ns},
            flops=flops[at],
        )
        for at, value in enumerate(weights)
    }


def _apportioned(amount: int, weights: Sequence[int]) -> list[int]:
    """Splits an amount into whole numbers that add up to it."""
    total = sum(weights)
    ends = ((amount * running + total // 2) // total for running in accumulate(weights, initial=0))
    return [end - start for start, end in pairwise(ends)]


def _joined(parts: Sequence[Totals]) -> Totals:
    """Adds shares to the calls that were seen, which alone have a minimum and a maximum."""
    totals, seen = Totals.combined(parts), parts[0].whole
    if totals.whole.min_ns is None:
        totals = replace(
            totals, whole=replace(totals.whole, min_ns=seen.min_ns, max_ns=seen.max_ns)
        )
    # The percentiles of some of the calls would pass for those of all.
    is_partial = totals.histogram.counts.sum() < totals.whole.calls
    return replace(totals, histogram=Histogram()) if is_partial else totals


def _with_families(
    rows: dict[str, Estimate], size_ranges: Mapping[str, SizeRange]
) -> dict[str, Estimate]:
    """Names each family by its bounds, and adds the shapes to it that came before it began."""
    rows = dict(rows)
    for family, size_range in size_ranges.items():
        if family not in rows:
            continue
        members = {
            shape: sizes
            for shape in (rows if size_range.has_one_variable else ())
            if (sizes := sizes_in_family(family, shape)) is not None
        }
        # A shape that has most of the calls, as decoding has among prompts, is one of its own.
        all_calls = sum(rows[shape].totals.whole.calls for shape in (family, *members))
        members = {
            shape: sizes
            for shape, sizes in members.items()
            if 2 * rows[shape].totals.whole.calls <= all_calls
        }
        bounds = tuple(
            Size(min([size.lowest, *others]), max([size.highest, *others]))
            for size, *others in zip(size_range.bounds, *members.values(), strict=False)
        )
        parts = [rows.pop(shape) for shape in (family, *members)]
        name = with_bounds(family, bounds)
        parts += [rows[name]] if name in rows else []
        rows[name] = Estimate(
            _joined([each.totals for each in parts]),
            sum(each.lead_ns for each in parts),
            size_range._replace(bounds=bounds),
        )
    return rows
